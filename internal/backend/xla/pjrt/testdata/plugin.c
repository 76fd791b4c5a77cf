// A PJRT plugin that only pretends, for testing the binding. It counts live objects, and aborts if a struct is too
// small or an object is used after its end. Its two devices share 1 MiB, times the memory fraction.
//
// Every module returns copies of its arguments. Words in its text change that: "malformed" does not compile, "aliasing"
// consumes the first argument, and "faulty" is launched and then fails, which only its event and its results show.
// After FailLaunches(1) every module is faulty.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "pjrt_c_api.h"

enum { ALIVE = 0x600d };

struct PJRT_Error { int mark; PJRT_Error_Code code; char* message; };
struct PJRT_Event { int mark; int faulty; void* dst; void* data; size_t size; };
struct PJRT_Buffer { int mark; int faulty, consumed; size_t size, rank; void* data; };
struct PJRT_LoadedExecutable { int mark; int aliasing, faulty; };
struct PJRT_DeviceDescription { int id; };
struct PJRT_Device { PJRT_DeviceDescription description; };
struct PJRT_Client { size_t limit; };

static PJRT_Client client;
static PJRT_Device devices[] = {{{0}}, {{1}}};
static PJRT_Device* const device_list[] = {&devices[0], &devices[1]};
static _Atomic long live;
static _Atomic size_t used;
static _Atomic int failing;

long LiveObjects(void) { return live; }
void FailLaunches(int fail) { failing = fail; }

// Objects are never freed, so that a second end is seen.
static void* begin(size_t size) {
  int* object = calloc(1, size);
  *object = ALIVE;
  live++;
  return object;
}

static void end(int* mark) {
  assert(*mark == ALIVE);
  *mark = 0;
  live--;
}

static PJRT_Error* fail(PJRT_Error_Code code, const char* message) {
  PJRT_Error* error = begin(sizeof *error);
  error->code = code;
  error->message = strdup(message);
  return error;
}

static void* copy(const void* data, size_t size) { return size ? memcpy(malloc(size), data, size) : NULL; }

static PJRT_Error* allocate(const void* data, size_t size, size_t rank, PJRT_Buffer** out) {
  if (used + size > client.limit) return fail(PJRT_Error_Code_RESOURCE_EXHAUSTED, "out of pretended memory");
  used += size;
  *out = begin(sizeof **out);
  (*out)->size = size;
  (*out)->rank = rank;
  (*out)->data = copy(data, size);
  return NULL;
}

#define SIZED(pointer, type) assert((pointer)->struct_size >= type##_STRUCT_SIZE && !(pointer)->extension_start)
#define ENTRY(result, name)                \
  static result name##_body(name##_Args*); \
  static result name##_entry(name##_Args* a) { SIZED(a, name##_Args); return name##_body(a); } \
  static result name##_body(name##_Args* a)

ENTRY(void, PJRT_Error_Destroy) {
  memset(a->error->message, '?', strlen(a->error->message));
  end(&a->error->mark);
}

ENTRY(void, PJRT_Error_Message) {
  a->message = a->error->message;
  a->message_size = strlen(a->message);
}

ENTRY(PJRT_Error*, PJRT_Error_GetCode) { a->code = a->error->code; return NULL; }
ENTRY(PJRT_Error*, PJRT_Plugin_Initialize) { (void)a; return NULL; }
ENTRY(PJRT_Error*, PJRT_Event_Destroy) { end(&a->event->mark); return NULL; }

// A download happens only here, so one that is not awaited is seen.
ENTRY(PJRT_Error*, PJRT_Event_Await) {
  assert(a->event->mark == ALIVE);
  if (a->event->faulty) return fail(PJRT_Error_Code_INTERNAL, "the pretended kernel failed");
  if (a->event->dst) memcpy(a->event->dst, a->event->data, a->event->size);
  return NULL;
}

static int named(const PJRT_NamedValue* v, const char* name, PJRT_NamedValue_Type type) {
  SIZED(v, PJRT_NamedValue);
  return v->type == type && v->name_size == strlen(name) && !memcmp(v->name, name, v->name_size);
}

ENTRY(PJRT_Error*, PJRT_Client_Create) {
  const PJRT_NamedValue* options = a->create_options;
  assert(a->num_options == 2 && named(&options[0], "preallocate", PJRT_NamedValue_kBool) && !options[0].bool_value);
  assert(named(&options[1], "memory_fraction", PJRT_NamedValue_kFloat));
  client.limit = options[1].float_value * (1 << 20);
  a->client = &client;
  return NULL;
}

ENTRY(PJRT_Error*, PJRT_Client_AddressableDevices) {
  a->addressable_devices = device_list;
  a->num_addressable_devices = 2;
  return NULL;
}

ENTRY(PJRT_Error*, PJRT_Device_GetDescription) { a->device_description = &a->device->description; return NULL; }
ENTRY(PJRT_Error*, PJRT_DeviceDescription_Id) { a->id = a->device_description->id; return NULL; }

ENTRY(PJRT_Error*, PJRT_DeviceDescription_Kind) {
  a->device_kind = "Pretender, and text past its end";
  a->device_kind_size = 9;
  return NULL;
}

ENTRY(PJRT_Error*, PJRT_Client_Compile) {
  const PJRT_Program* program = a->program;
  SIZED(program, PJRT_Program);
  assert(a->client == &client && a->compile_options_size > 0);
  assert(program->format_size == 4 && !memcmp(program->format, "mlir", 4));
  char* text = strndup(program->code, program->code_size);
  if (strstr(text, "malformed")) return fail(PJRT_Error_Code_INVALID_ARGUMENT, "the module is malformed");
  a->executable = begin(sizeof *a->executable);
  a->executable->aliasing = strstr(text, "aliasing") != NULL;
  a->executable->faulty = strstr(text, "faulty") != NULL;
  return NULL;
}

ENTRY(PJRT_Error*, PJRT_Client_BufferFromHostBuffer) {
  static const size_t widths[] = {
      [PJRT_Buffer_Type_PRED] = 1, [PJRT_Buffer_Type_BF16] = 2, [PJRT_Buffer_Type_F32] = 4,
      [PJRT_Buffer_Type_S64] = 8,  [PJRT_Buffer_Type_C128] = 16,
  };
  assert(a->client == &client && (a->device == &devices[0] || a->device == &devices[1]) && widths[a->type]);
  assert(a->host_buffer_semantics == PJRT_HostBufferSemantics_kImmutableOnlyDuringCall && !a->num_byte_strides);
  size_t size = widths[a->type];
  for (size_t i = 0; i < a->num_dims; i++) size *= a->dims[i];
  PJRT_Error* error = allocate(a->data, size, a->num_dims, &a->buffer);
  if (!error) a->done_with_host_buffer = begin(sizeof(PJRT_Event));
  return error;
}

ENTRY(PJRT_Error*, PJRT_LoadedExecutable_Destroy) { end(&a->executable->mark); return NULL; }

ENTRY(PJRT_Error*, PJRT_LoadedExecutable_Execute) {
  SIZED(a->options, PJRT_ExecuteOptions);
  assert(a->executable->mark == ALIVE && a->num_devices == 1);
  int faulty = a->executable->faulty || failing;
  for (size_t i = 0; i < a->num_args; i++) faulty |= a->argument_lists[0][i]->faulty;
  for (size_t i = 0; i < a->num_args; i++) {
    PJRT_Buffer* in = a->argument_lists[0][i];
    assert(in->mark == ALIVE);
    if (in->consumed) return fail(PJRT_Error_Code_INVALID_ARGUMENT, "the buffer was consumed");
    PJRT_Error* error = allocate(in->data, in->size, in->rank, &a->output_lists[0][i]);
    if (error) return error;
    a->output_lists[0][i]->faulty = faulty;
    in->consumed = i == 0 && a->executable->aliasing;
  }
  if (a->device_complete_events) {
    a->device_complete_events[0] = begin(sizeof(PJRT_Event));
    a->device_complete_events[0]->faulty = faulty;
  }
  return NULL;
}

ENTRY(PJRT_Error*, PJRT_Buffer_Destroy) {
  used -= a->buffer->size;
  end(&a->buffer->mark);
  return NULL;
}

ENTRY(PJRT_Error*, PJRT_Buffer_ToHostBuffer) {
  const PJRT_Buffer_MemoryLayout* layout = a->host_layout;
  SIZED(layout, PJRT_Buffer_MemoryLayout);
  SIZED(&layout->tiled, PJRT_Buffer_MemoryLayout_Tiled);
  assert(a->src->mark == ALIVE && a->dst && a->dst_size == a->src->size);
  assert(layout->type == PJRT_Buffer_MemoryLayout_Type_Tiled && layout->tiled.minor_to_major_size == a->src->rank);
  for (size_t i = 0; i < a->src->rank; i++) assert(layout->tiled.minor_to_major[i] == (int64_t)(a->src->rank - 1 - i));
  a->event = begin(sizeof *a->event);
  *a->event = (PJRT_Event){ALIVE, a->src->faulty, a->dst, a->src->data, a->dst_size};
  return NULL;
}

#define USE(name) .name = name##_entry

const PJRT_Api* GetPjrtApi(void) {
  static const PJRT_Api api = {
      .struct_size = PJRT_Api_STRUCT_SIZE,
      .pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, NULL, PJRT_API_MAJOR, PJRT_API_MINOR},
      USE(PJRT_Error_Destroy), USE(PJRT_Error_Message), USE(PJRT_Error_GetCode), USE(PJRT_Plugin_Initialize),
      USE(PJRT_Event_Destroy), USE(PJRT_Event_Await), USE(PJRT_Client_Create), USE(PJRT_Client_AddressableDevices),
      USE(PJRT_Device_GetDescription), USE(PJRT_DeviceDescription_Id), USE(PJRT_DeviceDescription_Kind),
      USE(PJRT_Client_Compile), USE(PJRT_Client_BufferFromHostBuffer), USE(PJRT_LoadedExecutable_Destroy),
      USE(PJRT_LoadedExecutable_Execute), USE(PJRT_Buffer_Destroy), USE(PJRT_Buffer_ToHostBuffer),
  };
  return &api;
}
