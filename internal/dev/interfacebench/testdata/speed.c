// Prints the seconds that one use of the C API takes, on whichever libtensorflow the loader finds.
//
//     speed add|matmul|tensor SIDE     on float32 matrices of that side
//     speed session GRAPH PORTS SIZE   feeds x0, x1... with float32 vectors, and fetches y0, y1...
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

enum { MAX_PORTS = 1000 };

static TF_Status* s;
static TFE_Context* ctx;
static TF_Tensor* matrix;
static TFE_TensorHandle* handle;
static TF_Session* session;
static int ports;
static TF_Output inputs[MAX_PORTS], outputs[MAX_PORTS];
static TF_Tensor *feeds[MAX_PORTS], *results[MAX_PORTS];

static void check(void) {
  if (TF_GetCode(s) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(s));
  exit(1);
}

static TF_Tensor* ones(const int64_t* dims, int rank) {
  size_t count = 1;
  for (int i = 0; i < rank; i++) count *= dims[i];
  TF_Tensor* t = TF_AllocateTensor(TF_FLOAT, dims, rank, count * sizeof(float));
  for (size_t i = 0; i < count; i++) ((float*)TF_TensorData(t))[i] = 1;
  return t;
}

static void execute(TFE_Op* op) {
  TFE_TensorHandle* result;
  int n = 1;
  TFE_OpAddInput(op, handle, s);
  TFE_OpAddInput(op, handle, s);
  TFE_Execute(op, &result, &n, s);
  check();
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(result);
}

static void add(void) { execute(TFE_NewOp(ctx, "AddV2", s)); }

static void matmul(void) {
  TFE_Op* op = TFE_NewOp(ctx, "MatMul", s);
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  TFE_OpSetAttrBool(op, "transpose_b", 1);
  execute(op);
}

static void in_and_out(void) {
  TFE_TensorHandle* h = TFE_NewTensorHandle(matrix, s);
  TF_DeleteTensor(TFE_TensorHandleResolve(h, s));
  check();
  TFE_DeleteTensorHandle(h);
}

static void run(void) {
  TF_SessionRun(session, NULL, inputs, feeds, ports, outputs, results, ports, NULL, 0, NULL, s);
  check();
  for (int i = 0; i < ports; i++) TF_DeleteTensor(results[i]);
}

static TF_Output port(TF_Graph* g, char letter, int i) {
  char name[16];
  snprintf(name, sizeof name, "%c%d", letter, i);
  return (TF_Output){TF_GraphOperationByName(g, name), 0};
}

static void open_session(const char* path, int64_t size) {
  static char encoded[16 << 20];
  FILE* f = fopen(path, "rb");
  if (!f) perror(path), exit(1);
  TF_Graph* g = TF_NewGraph();
  TF_Buffer def = {encoded, fread(encoded, 1, sizeof encoded, f)};
  TF_GraphImportGraphDef(g, &def, TF_NewImportGraphDefOptions(), s);
  check();
  session = TF_NewSession(g, TF_NewSessionOptions(), s);
  for (int i = 0; i < ports; i++) inputs[i] = port(g, 'x', i), outputs[i] = port(g, 'y', i), feeds[i] = ones(&size, 1);
}

static double seconds(void (*f)(void), int calls) {
  struct timespec from, to;
  clock_gettime(CLOCK_MONOTONIC, &from);
  for (int i = 0; i < calls; i++) f();
  clock_gettime(CLOCK_MONOTONIC, &to);
  return to.tv_sec - from.tv_sec + 1e-9 * (to.tv_nsec - from.tv_nsec);
}

static int ascending(const void* a, const void* b) { return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b); }

static double median(void (*f)(void)) {
  enum { ROUNDS = 15 };
  double times[ROUNDS];
  int calls = 1;
  for (f(); seconds(f, calls) < 0.01;) calls *= 2;
  for (int i = 0; i < ROUNDS; i++) times[i] = seconds(f, calls) / calls;
  qsort(times, ROUNDS, sizeof *times, ascending);
  return times[ROUNDS / 2];
}

int main(int argc, char** argv) {
  void (*work)(void) = run;
  s = TF_NewStatus();
  if (argc == 5 && (ports = atoi(argv[3])) <= MAX_PORTS) {
    open_session(argv[2], atoi(argv[4]));
  } else if (argc == 3) {
    ctx = TFE_NewContext(TFE_NewContextOptions(), s);
    matrix = ones((int64_t[]){atoi(argv[2]), atoi(argv[2])}, 2);
    handle = TFE_NewTensorHandle(matrix, s);
    work = !strcmp(argv[1], "add") ? add : !strcmp(argv[1], "matmul") ? matmul : in_and_out;
  } else {
    return fprintf(stderr, "usage: %s add|matmul|tensor SIDE, or session GRAPH PORTS SIZE\n", argv[0]), 2;
  }
  printf("%g\n", median(work));
}
