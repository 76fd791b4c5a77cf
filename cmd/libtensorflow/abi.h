// The parts of TensorFlow's C ABI that both halves of this library need. Programs use TensorFlow's own headers.
//
// Statuses, buffers, tensors and threads are plain C objects, so using one never enters Go. Every other opaque pointer
// is a `runnel_ref`: a number that stands for a Go object, and is never dereferenced.
#ifndef RUNNEL_ABI_H
#define RUNNEL_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef uintptr_t runnel_ref;

// The values of TF_Code and TF_DataType that the C half names.
enum { TF_OK, TF_UNKNOWN = 2, TF_INVALID_ARGUMENT };
enum { TF_STRING = 7, TF_RESOURCE = 20, TF_VARIANT };

enum { RUNNEL_ALIGNMENT = 64 };

typedef struct {
  int code;
  char* message;
  struct runnel_payload* payloads;
} TF_Status;

typedef struct {
  void* data;
  size_t length;
  void (*deallocator)(void* data, size_t length);
} TF_Buffer;

// The two lowest bits of the first byte say which member holds, and the size is stored above them.
typedef union {
  struct { uint8_t size; char text[23]; } small;
  struct { size_t size, capacity; char* text; } large;
  struct { uint32_t size, offset, count; } offset;
  struct { size_t size; const char* text; } view;
} TF_TString;

typedef void (*runnel_deallocator)(void* data, size_t length, void* arg);

// The memory of any number of tensors.
typedef struct {
  int references;
  void* data;
  size_t length;
  runnel_deallocator deallocator;
  void* arg;
  runnel_ref owner;  // the Go tensor that is lent to C, if any
} runnel_storage;

typedef struct {
  int dtype, rank;
  int64_t* dims;
  runnel_storage* storage;
} TF_Tensor;

typedef struct { runnel_ref oper; int index; } TF_Output, TF_Input;

typedef struct {
  unsigned char is_list;
  int64_t list_size;
  int kind;
  int64_t total_size;
} TF_AttrMetadata;

typedef struct {
  int count;
  runnel_ref cond_graph;
  TF_Output* cond_inputs;
  TF_Output cond_output;
  runnel_ref body_graph;
  TF_Output *body_inputs, *body_outputs;
  char* name;
} TF_WhileParams;

typedef struct { int rank; int64_t* dims; } TF_Shape;

typedef struct {
  int version;
  runnel_ref (*copy_in)(runnel_ref context, runnel_ref handle, TF_Status*, void* info);
  runnel_ref (*copy_out)(runnel_ref context, runnel_ref handle, const char* device, TF_Status*, void* info);
  void (*execute)(runnel_ref op, int* count, runnel_ref* outputs, TF_Status*, void* info);
  void (*destroy)(void* info);
  runnel_ref (*pack)(runnel_ref context, runnel_ref* handles, int count, TF_Status*, void* info);
  bool (*claims)(runnel_ref op, TF_Status*);
} TFE_CustomDevice;

typedef struct {
  int version;
  int (*rank)(void* data, TF_Status*);
  int64_t (*dim)(void* data, int axis, TF_Status*);
  void (*destroy)(void* data);
  TF_Buffer* (*summarize)(void* data, TF_Status*);
} TFE_CustomDeviceTensorHandle;

TF_Status* TF_NewStatus(void);
void TF_DeleteStatus(TF_Status*);
void TF_SetStatus(TF_Status*, int code, const char* message);
const char* TF_Message(const TF_Status*);

TF_Buffer* TF_NewBuffer(void);
void runnel_fill_buffer(TF_Buffer*, const void* data, size_t length);

void TF_StringCopy(TF_TString*, const char* text, size_t size);
void TF_StringDealloc(TF_TString*);
const char* TF_StringGetDataPointer(const TF_TString*);
size_t TF_StringGetSize(const TF_TString*);

size_t TF_DataTypeSize(int dtype);
TF_Tensor* TF_AllocateTensor(int dtype, const int64_t* dims, int rank, size_t length);
void TF_DeleteTensor(TF_Tensor*);
// Like TF_NewTensor, but it copies only what cannot be read in place.
TF_Tensor* runnel_tensor_over(int dtype, const int64_t* dims, int rank, void* data, size_t length, runnel_deallocator,
                              void* arg);
// A tensor over memory that a Go tensor keeps.
TF_Tensor* runnel_tensor_lent(int dtype, const int64_t* dims, int rank, void* data, size_t length, runnel_ref owner);
// A tensor of empty strings, which frees whatever they hold when it goes.
TF_Tensor* runnel_tensor_of_strings(const int64_t* dims, int rank, size_t count);
void runnel_release(runnel_storage*);

// A number for the calling thread, which no other thread ever has.
uint64_t runnel_thread(void);

// Go cannot call through a pointer to a C function, so these do. The program's own data may be any bits.
static inline runnel_ref runnel_copy_in(TFE_CustomDevice d, uintptr_t info, runnel_ref context, runnel_ref h,
                                        TF_Status* s) {
  return d.copy_in(context, h, s, (void*)info);
}
static inline runnel_ref runnel_copy_out(TFE_CustomDevice d, uintptr_t info, runnel_ref context, runnel_ref h,
                                         const char* device, TF_Status* s) {
  return d.copy_out(context, h, device, s, (void*)info);
}
static inline void runnel_execute(TFE_CustomDevice d, uintptr_t info, runnel_ref op, int* count, runnel_ref* outputs,
                                  TF_Status* s) {
  d.execute(op, count, outputs, s, (void*)info);
}
static inline bool runnel_claims(TFE_CustomDevice d, runnel_ref op, TF_Status* s) {
  return !d.claims || d.claims(op, s);
}
static inline void runnel_destroy(void (*destroy)(void*), uintptr_t data) {
  if (destroy) destroy((void*)data);
}
static inline int runnel_rank(TFE_CustomDeviceTensorHandle m, uintptr_t data, TF_Status* s) {
  return m.rank((void*)data, s);
}
static inline int64_t runnel_dim(TFE_CustomDeviceTensorHandle m, uintptr_t data, int axis, TF_Status* s) {
  return m.dim((void*)data, axis, s);
}

#endif
