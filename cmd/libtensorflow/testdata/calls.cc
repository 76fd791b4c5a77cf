// Tests of the C library, compiled against TensorFlow's headers. Run it with the names of tests, or with none for all.
#include <arpa/inet.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/eager/c_api_experimental.h"

// TensorFlow exports the unified API, but does not ship its header.
extern "C" {
struct TF_ExecutionContext;
struct TF_AbstractTensor;
struct TF_AbstractOp;
struct TF_AbstractFunction;
struct TF_OutputList;
struct TF_Shape { int rank; int64_t* dims; };
void TF_SetTracingImplementation(const char*, TF_Status*);
TF_ExecutionContext* TF_CreateFunction(const char*, TF_Status*);
TF_ExecutionContext* TF_NewEagerExecutionContext(TFE_ContextOptions*, TF_Status*);
void TF_DeleteExecutionContext(TF_ExecutionContext*);
TF_AbstractTensor* TF_AddFunctionParameter(TF_ExecutionContext*, TF_DataType, TF_Shape, TF_Status*);
TF_AbstractOp* TF_NewAbstractOp(TF_ExecutionContext*);
void TF_DeleteAbstractOp(TF_AbstractOp*);
void TF_AbstractOpSetOpType(TF_AbstractOp*, const char*, TF_Status*);
void TF_AbstractOpSetOpName(TF_AbstractOp*, const char*, TF_Status*);
void TF_AbstractOpSetAttrType(TF_AbstractOp*, const char*, TF_DataType, TF_Status*);
void TF_DeleteAbstractTensor(TF_AbstractTensor*);
TF_OutputList* TF_NewOutputList();
void TF_DeleteOutputList(TF_OutputList*);
void TF_OutputListSetNumOutputs(TF_OutputList*, int, TF_Status*);
TF_AbstractTensor* TF_OutputListGet(TF_OutputList*, int);
void TF_OutputListPushBack(TF_OutputList*, TF_AbstractTensor*, TF_Status*);
void TF_ExecuteOperation(TF_AbstractOp*, int, TF_AbstractTensor* const*, TF_OutputList*, TF_Status*);
TF_AbstractFunction* TF_FinalizeFunction(TF_ExecutionContext*, TF_OutputList*, TF_Status*);
void TF_DeleteAbstractFunction(TF_AbstractFunction*);
void TF_ExecutionContextRegisterFunction(TF_ExecutionContext*, TF_AbstractFunction*, TF_Status*);
TF_AbstractTensor* TF_CreateAbstractTensorFromEagerTensor(TFE_TensorHandle*, TF_Status*);
TFE_TensorHandle* TF_AbstractTensorGetEagerTensor(TF_AbstractTensor*, TF_Status*);
}

static thread_local TF_Status* s = TF_NewStatus();
static std::map<std::string, void (*)()> tests;

#define TEST(name)                                      \
  static void name();                                   \
  static bool has_##name = (tests[#name] = name, true); \
  static void name()
#define CHECK(x) \
  ((x) ? void() : (printf("line %d: %s is false (%s)\n", __LINE__, #x, TF_Message(s)), fflush(0), _exit(1)))
#define CODE(code) (CHECK(TF_GetCode(s) == code), TF_SetStatus(s, TF_OK, ""))
#define OK() CODE(TF_OK)

static TF_Tensor* filled(float value, int64_t count = 0) {  // a scalar, unless count is given
  TF_Tensor* t = TF_AllocateTensor(TF_FLOAT, &count, count > 0, 4 * (count ? count : 1));
  std::fill_n((float*)TF_TensorData(t), TF_TensorElementCount(t), value);
  return t;
}

static float first(TF_Tensor* t) {
  OK();
  float value = *(float*)TF_TensorData(t);
  TF_DeleteTensor(t);
  return value;
}

static float first(TFE_TensorHandle* h) { return first(TFE_TensorHandleResolve(h, s)); }

static TFE_TensorHandle* handle(TF_Tensor* t) {
  TFE_TensorHandle* h = TFE_NewTensorHandle(t, s);
  TF_DeleteTensor(t);
  return h;
}

static TFE_Context* context() {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* ctx = TFE_NewContext(options, s);
  TFE_DeleteContextOptions(options);
  return ctx;
}

static TFE_Op* op_on(TFE_Context* ctx, const char* name, TFE_TensorHandle* x) {
  TFE_Op* op = TFE_NewOp(ctx, name, s);
  OK();
  TFE_OpAddInput(op, x, s);
  return op;
}

static TFE_TensorHandle* run(TFE_Op* op) {
  TFE_TensorHandle* y;
  int n = 1;
  TFE_Execute(op, &y, &n, s);
  OK();
  TFE_DeleteOp(op);
  return y;
}

static TF_Output finish(TF_OperationDescription* d) {
  TF_Output y = {TF_FinishOperation(d, s), 0};
  OK();
  return y;
}

static TF_Output node(TF_Graph* g, const char* type, const char* name, std::vector<TF_Output> inputs = {}) {
  TF_OperationDescription* d = TF_NewOperation(g, type, name);
  for (TF_Output x : inputs) TF_AddInput(d, x);
  if (inputs.empty() || !strcmp(type, "RandomUniform")) TF_SetAttrType(d, "dtype", TF_FLOAT);
  return finish(d);
}

static TF_Output constant(TF_Graph* g, const char* name, TF_Tensor* t) {
  TF_OperationDescription* d = TF_NewOperation(g, "Const", name);
  TF_SetAttrType(d, "dtype", TF_TensorType(t));
  TF_SetAttrTensor(d, "value", t, s);
  TF_DeleteTensor(t);
  return finish(d);
}

static TF_Session* session(TF_Graph* g) { return TF_NewSession(g, TF_NewSessionOptions(), s); }

static float fetch(TF_Session* sess, TF_Output y, TF_Output x, TF_Tensor* value) {
  TF_Tensor* result;
  TF_SessionRun(sess, nullptr, &x, &value, 1, &y, &result, 1, nullptr, 0, nullptr, s);
  TF_DeleteTensor(value);
  return first(result);
}

TEST(unified) {
  TF_SetTracingImplementation("graphdef", s);
  TF_ExecutionContext* trace = TF_CreateFunction("twice", s);
  TF_AbstractTensor *x = TF_AddFunctionParameter(trace, TF_FLOAT, {-1, nullptr}, s), *pair[] = {x, x};
  TF_AbstractOp* op = TF_NewAbstractOp(trace);
  TF_AbstractOpSetOpType(op, "AddV2", s);
  TF_AbstractOpSetAttrType(op, "T", TF_FLOAT, s);
  CODE(TF_FAILED_PRECONDITION);
  TF_AbstractOpSetOpName(op, "sum", s);
  TF_OutputList *list = TF_NewOutputList(), *results = TF_NewOutputList();
  TF_OutputListSetNumOutputs(list, 1, s);
  TF_ExecuteOperation(op, 2, pair, list, s);
  OK();
  TF_DeleteAbstractOp(op);
  TF_OutputListPushBack(results, TF_OutputListGet(list, 0), s);
  TF_AbstractFunction* f = TF_FinalizeFunction(trace, results, s);
  OK();

  TF_ExecutionContext* eager = TF_NewEagerExecutionContext(TFE_NewContextOptions(), s);
  TF_AddFunctionParameter(eager, TF_FLOAT, {-1, nullptr}, s);
  CODE(TF_INVALID_ARGUMENT);
  TF_ExecutionContextRegisterFunction(eager, f, s);
  TF_DeleteAbstractFunction(f);
  op = TF_NewAbstractOp(eager);
  TF_AbstractOpSetOpType(op, "twice", s);
  x = TF_CreateAbstractTensorFromEagerTensor(handle(filled(21)), s);
  TF_ExecuteOperation(op, 1, &x, list, s);
  OK();
  CHECK(first(TF_AbstractTensorGetEagerTensor(TF_OutputListGet(list, 0), s)) == 42);
  for (TF_AbstractTensor* t : {x, TF_OutputListGet(list, 0)}) TF_DeleteAbstractTensor(t);
  TF_DeleteAbstractOp(op);
  TF_DeleteOutputList(list);
  TF_DeleteExecutionContext(eager);
}

// Whether a step of the given op is left when a session computes x + Sqrt(4).
static bool runs(const char* step) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = node(g, "Placeholder", "x");
  TF_Output y = node(g, "AddV2", "y", {x, node(g, "Sqrt", "root", {constant(g, "four", filled(4))})});
  TF_Tensor *value = filled(1), *result;
  TF_Buffer* metadata = TF_NewBuffer();
  TF_SessionRun(session(g), TF_CreateRunOptions(1), &x, &value, 1, &y, &result, 1, nullptr, 0, metadata, s);
  CHECK(first(result) == 3);
  return memmem(metadata->data, metadata->length, step, strlen(step));
}

TEST(flags) {
  TF_SetXlaAutoJitMode("2");
  CHECK(TF_GetXlaAutoJitEnabled());
  TF_SetXlaAutoJitMode("-1");
  CHECK(!TF_GetXlaAutoJitEnabled() && !TF_GetXlaConstantFoldingDisabled() && !runs("Sqrt"));
  TF_SetXlaConstantFoldingDisabled(1);
  CHECK(TF_GetXlaConstantFoldingDisabled() && runs("Sqrt"));
  TF_SetXlaConstantFoldingDisabled(0);
  TF_SetXlaAutoJitMode("0");
  TF_Buffer* config = TF_CreateConfig(1, 0, 3);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, config->data, config->length, s);
  CHECK(TF_DeviceListCount(TF_SessionListDevices(TF_NewSession(TF_NewGraph(), options, s), s)) == 3);
}

TEST(while_loop) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = node(g, "Placeholder", "x"), y;
  TF_WhileParams unfinished = TF_NewWhile(g, &x, 1, s);
  TF_FinishWhile(&unfinished, s, &y);
  CODE(TF_INVALID_ARGUMENT);
  TF_WhileParams p = TF_NewWhile(g, &x, 1, s);
  p.cond_output = node(p.cond_graph, "Less", "less", {p.cond_inputs[0], constant(p.cond_graph, "most", filled(100))});
  p.body_outputs[0] = node(p.body_graph, "AddV2", "twice", {p.body_inputs[0], p.body_inputs[0]});
  p.name = "loop";
  TF_FinishWhile(&p, s, &y);
  OK();
  CHECK(fetch(session(g), y, x, filled(3)) == 192);
}

TEST(partial_run) {
  TF_Graph* g = TF_NewGraph();
  int64_t none = 0;
  TF_Output in[] = {node(g, "Placeholder", "a"), node(g, "Placeholder", "b")};
  TF_Output noise = node(g, "RandomUniform", "noise", {constant(g, "shape", TF_AllocateTensor(TF_INT32, &none, 1, 0))});
  TF_Output out[] = {node(g, "Mul", "p", {in[0], noise}), node(g, "Mul", "q", {in[1], noise})};
  TF_Session* sess = session(g);
  const char* run;
  TF_SessionPRunSetup(sess, in, 2, out, 2, nullptr, 0, &run, s);
  TF_Tensor *values[] = {filled(1), filled(2)}, *results[3];
  TF_SessionPRun(sess, run, in, values, 1, out, results, 1, nullptr, 0, s);
  OK();
  TF_SessionPRun(sess, run, in, values, 1, out + 1, results + 2, 1, nullptr, 0, s);  // fed twice
  CODE(TF_INVALID_ARGUMENT);
  TF_SessionPRun(sess, run, in + 1, values + 1, 1, out + 1, results + 1, 1, nullptr, 0, s);
  CHECK(2 * first(results[0]) == first(results[1]));  // one random number
  TF_DeletePRunHandle(run);
}

TEST(inspection) {
  TF_Graph* g = TF_NewGraph();
  TF_Output x = node(g, "Placeholder", "x"), y = node(g, "Neg", "y", {constant(g, "c", filled(2))});
  TF_Tensor* value;
  CHECK(!TF_TryEvaluateConstant(g, x, &value, s) && TF_TryEvaluateConstant(g, y, &value, s) && first(value) == -2);
  TF_OperationDescription* d = TF_NewOperation(g, "IdentityN", "both");
  TF_Output pair[] = {x, y};
  TF_AddInputList(d, pair, 2);
  TF_AddControlInput(d, y.oper);
  const void* words[] = {"ab", "cde"};
  size_t sizes[] = {2, 3};
  int64_t dims[] = {4, -1}, *shapes[] = {dims, nullptr};
  int ranks[] = {2, -1};
  TF_SetAttrStringList(d, "_words", words, sizes, 2);
  TF_SetAttrShapeList(d, "_shapes", shapes, ranks, 2);
  TF_Operation* both = finish(d).oper;
  CHECK(TF_OperationOutputListLength(both, "output", s) == 2 && TF_OperationNumControlOutputs(y.oper) == 1);
  TF_AttrMetadata m = TF_OperationGetAttrMetadata(both, "_words", s);
  CHECK(m.is_list && m.list_size == 2 && m.type == TF_ATTR_STRING && m.total_size == 5);
  char text[5];
  void* starts[2];
  TF_OperationGetAttrStringList(both, "_words", starts, sizes, 2, text, 4, s);
  CODE(TF_INVALID_ARGUMENT);
  TF_OperationGetAttrStringList(both, "_words", starts, sizes, 2, text, 5, s);
  CHECK(!memcmp(text, "abcde", 5) && starts[1] == text + 2 && sizes[1] == 3);
  int64_t storage[2];
  TF_OperationGetAttrShapeList(both, "_shapes", shapes, ranks, 2, storage, 2, s);
  CHECK(shapes[0] == storage && storage[0] == 4 && storage[1] == -1 && ranks[1] == -1);

  TF_Buffer* def = TF_NewBuffer();
  TF_GraphToGraphDef(g, def, s);
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, "x");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 3, x);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "y");
  TF_ImportGraphDefResults* results = TF_GraphImportGraphDefWithResults(g, def, options, s);
  OK();
  int count, *indices;
  TF_Operation** returned;
  const char** names;
  TF_ImportGraphDefResultsReturnOperations(results, &count, &returned);
  CHECK(count == 1 && !strcmp(TF_OperationName(returned[0]), "x_1/y"));
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indices);
  CHECK(count == 1 && !strcmp(names[0], "absent") && indices[0] == 3);
  TF_DeleteImportGraphDefResults(results);
}

TEST(large_tensors_are_shared) {
  TFE_Context* ctx = context();
  TF_Tensor* t = filled(3, 1 << 20);
  TFE_TensorHandle *x = TFE_NewTensorHandle(t, s), *y = run(op_on(ctx, "Neg", x));
  TF_Tensor* result = TFE_TensorHandleResolve(y, s);
  CHECK(TFE_TensorHandleDevicePointer(x, s) == TF_TensorData(t));
  CHECK(TFE_TensorHandleDevicePointer(y, s) == TF_TensorData(result) && TF_TensorIsAligned(result));
  TFE_DeleteTensorHandle(y);
  for (int i = 0; i < 50; i++) TFE_DeleteTensorHandle(run(op_on(ctx, "Square", x)));  // would reuse a freed buffer
  CHECK(first(result) == -3);
}

TEST(stale_objects_are_errors) {
  TFE_TensorHandle* h = handle(filled(1));
  TFE_DeleteTensorHandle(h);
  CHECK(TFE_TensorHandleNumDims(h, s) == -1);
  CODE(TF_INVALID_ARGUMENT);
  CHECK(!TFE_NewOp((TFE_Context*)TF_NewGraph(), "Neg", s));
  CODE(TF_INVALID_ARGUMENT);
}

static long resident_kb() {
  long pages = 0;
  FILE* f = fopen("/proc/self/statm", "r");
  CHECK(fscanf(f, "%*s %ld", &pages) == 1);
  fclose(f);
  return pages * getpagesize() / 1024;
}

TEST(memory_is_flat) {
  TFE_Context* ctx = context();
  long early = 0;
  for (int i = 0; i < 1000000; i++) {
    TFE_TensorHandle *x = handle(filled(2, i % 64 ? 0 : 4096)), *y = run(op_on(ctx, "Square", x));
    CHECK(first(y) == 4);
    TFE_DeleteTensorHandle(x);
    TFE_DeleteTensorHandle(y);
    if (i == 100000) early = resident_kb();
  }
  printf("resident after 100,000 rounds: %ld KB; after 1,000,000: %ld KB\n", early, resident_kb());
  CHECK(resident_kb() < early + 12 * 1024);  // the smallest leak, of 16 bytes a round, is more
}

TEST(strings_outlive_their_tensor) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, s);
  for (const std::string& text : {std::string(), std::string(100, 'x'), std::string("a\0b", 3)}) {
    TF_Tensor* t = TF_AllocateTensor(TF_STRING, nullptr, 0, sizeof(TF_TString));
    TF_StringInit((TF_TString*)TF_TensorData(t));
    TF_StringCopy((TF_TString*)TF_TensorData(t), text.data(), text.size());
    TFE_TensorHandle *handle = TFE_NewTensorHandle(t, s), *twice[] = {handle, handle}, *packed;
    TF_DeleteTensor(t);
    TFE_Op* op = TFE_NewOp(context, "Pack", s);
    TFE_OpAddInputList(op, twice, 2, s);
    int outputs = 1;
    TFE_Execute(op, &packed, &outputs, s);
    OK();
    t = TFE_TensorHandleResolve(packed, s);
    CHECK(TF_TensorElementCount(t) == 2);
    for (int i = 0; i < 2; i++) {
      const TF_TString* got = (TF_TString*)TF_TensorData(t) + i;
      CHECK(std::string(TF_StringGetDataPointer(got), TF_StringGetSize(got)) == text);
    }
    TF_DeleteTensor(t);
    TFE_DeleteOp(op);
    TFE_DeleteTensorHandle(packed);
    TFE_DeleteTensorHandle(handle);
  }
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
}

static std::string field(int number, std::string value) {  // of fewer than 128 bytes
  return std::string{char(number << 3 | 2), char(value.size())} + value;
}

// The ServerDefs of two tasks of the job "worker", on free ports of this machine.
static std::vector<std::string> two_tasks() {
  std::string job = field(1, "worker");
  int sockets[2];
  for (char i = 0; i < 2; i++) {
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = sockets[int(i)] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(fd, (sockaddr*)&address, size) && !getsockname(fd, (sockaddr*)&address, &size));
    job += field(2, std::string{8, i} + field(2, "127.0.0.1:" + std::to_string(ntohs(address.sin_port))));
  }
  for (int fd : sockets) close(fd);
  std::string common = field(1, field(1, job)) + field(2, "worker") + field(5, "grpc");
  return {common, common + "\x18\x01"};
}

TEST(remote_op) {
  const char *task = "/job:worker/replica:0/task:1", *device = "/job:worker/replica:0/task:1/device:CPU:0";
  std::vector<std::string> defs = two_tasks();
  CHECK(!TF_NewServer("\x0a\x7f", 2, s));
  CODE(TF_INVALID_ARGUMENT);
  TF_Server* server = TF_NewServer(defs[1].data(), defs[1].size(), s);
  OK();
  TF_ServerStart(server, s);
  TFE_Context* ctx = context();
  TFE_ContextSetServerDef(ctx, 60, defs[0].data(), defs[0].size(), s);
  OK();
  TFE_Op* op = op_on(ctx, "Square", handle(filled(5)));
  TFE_OpSetDevice(op, device, s);
  TFE_TensorHandle* y = run(op);
  CHECK(!strcmp(TFE_TensorHandleDeviceName(y, s), device) && first(y) == 25 && TFE_ContextCheckAlive(ctx, task, s));
  TFE_DeleteTensorHandle(y);
  TFE_DeleteContext(ctx);
  TF_ServerStop(server, s);
  TF_ServerJoin(server, s);
  OK();
  TF_DeleteServer(server);
}

TEST(stopped_server) {
  std::string def = two_tasks()[0];
  TF_Server* server = TF_NewServer(def.data(), def.size(), s);
  OK();
  CHECK(!TF_NewServer(def.data(), def.size(), s));  // its port is taken
  CODE(TF_UNAVAILABLE);
  std::thread joiner([&] { TF_ServerJoin(server, s), OK(); });
  TF_ServerStop(server, s);
  OK();
  joiner.join();
  TF_ServerStart(server, s);
  CODE(TF_FAILED_PRECONDITION);
  TF_ServerJoin(server, s);
  OK();
  TF_DeleteServer(server);
}

// It expects a refusal only if it is run with RUNNEL_LIMITS=TensorBytes=1MiB.
TEST(limits) {
  int64_t count = 1 << 20;
  TFE_Context* ctx = context();
  TF_DeleteTensor(TFE_AllocateHostTensor(ctx, TF_FLOAT, &count, 1, s));
  CODE((getenv("RUNNEL_LIMITS") ? TF_RESOURCE_EXHAUSTED : TF_OK));
  TFE_DeleteContext(ctx);
}

TEST(collective) {
  std::vector<std::string> defs = two_tasks();
  TFE_Context* contexts[2];
  auto member = [&](int i) {
    TFE_EnableCollectiveOps(contexts[i] = context(), defs[i].data(), defs[i].size(), s);
    OK();
    TFE_Op* op = op_on(contexts[i], "CollectiveReduce", handle(filled(i + 1, 4)));
    for (const char* name : {"group_size", "group_key", "instance_key"}) TFE_OpSetAttrInt(op, name, 2);
    TFE_OpSetAttrString(op, "merge_op", "Add", 3);
    TFE_OpSetAttrString(op, "final_op", "Id", 2);
    TFE_OpSetAttrIntList(op, "subdiv_offsets", nullptr, 0);
    CHECK(first(run(op)) == 3);
  };
  std::thread other(member, 1);
  member(0);
  other.join();
  for (TFE_Context* ctx : contexts) TFE_DeleteContext(ctx);
}

int main(int argc, char** argv) {
  std::vector<std::string> names(argv + 1, argv + argc);
  for (auto& test : tests) {
    if (argc == 1) names.push_back(test.first);
  }
  for (auto& name : names) {
    tests.at(name)();
    printf("ok %s\n", name.c_str());
  }
}
