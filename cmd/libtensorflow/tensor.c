//go:build cgo && linux

// TF_Tensor.
#include <string.h>

#include "_cgo_export.h"

// TensorFlow copies any buffer that lacks its alignment, and programs can tell. Past this size that is not worth it.
enum { MAX_REALIGNED = 64 << 10 };

size_t TF_DataTypeSize(int dtype) {
  static const uint8_t sizes[] = {0, 4, 8, 4, 1, 2, 1, 0, 8, 8, 1, 1, 1, 4, 2, 2, 2, 2, 16, 2, 0, 0, 4, 8};
  return dtype > 0 && dtype < (int)sizeof sizes ? sizes[dtype] : 0;
}

size_t TF_TensorDefaultAlignment(void) { return RUNNEL_ALIGNMENT; }

// The bytes that a tensor needs, or SIZE_MAX if there can be no such tensor.
static size_t bytes_for(int dtype, const int64_t* dims, int rank) {
  size_t bytes = dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(dtype);
  for (int i = 0; i < rank; i++) {
    if (dims[i] < 0 || __builtin_mul_overflow(bytes, dims[i], &bytes)) return SIZE_MAX;
  }
  return rank < 0 ? SIZE_MAX : bytes;
}

static bool set_shape(TF_Tensor* t, const int64_t* dims, int rank) {
  int64_t* copy = NULL;
  if (rank) {
    if (!(copy = malloc(rank * sizeof *dims))) return false;
    memcpy(copy, dims, rank * sizeof *dims);
  }
  free(t->dims);
  t->dims = copy;
  t->rank = rank;
  return true;
}

static void dispose(const runnel_storage* s) {
  if (s->deallocator) s->deallocator(s->data, s->length, s->arg);
  if (s->owner) runnel_end_loan(s->owner);
}

static void retain(runnel_storage* s) { __atomic_add_fetch(&s->references, 1, __ATOMIC_RELAXED); }

void runnel_release(runnel_storage* s) {
  if (__atomic_sub_fetch(&s->references, 1, __ATOMIC_ACQ_REL)) return;
  dispose(s);
  free(s);
}

// Takes over the memory, even if it fails. If it has no data yet, room is the number of bytes to allocate with it.
static TF_Tensor* new_tensor(int dtype, const int64_t* dims, int rank, runnel_storage memory, size_t room) {
  TF_Tensor* t = malloc(sizeof *t);
  runnel_storage* s = malloc(sizeof *s + room);
  if (t) *t = (TF_Tensor){.dtype = dtype, .storage = s};
  if (!t || !s || bytes_for(dtype, dims, rank) > memory.length || !set_shape(t, dims, rank)) {
    dispose(&memory);
    free(t);
    free(s);
    return NULL;
  }
  *s = memory;
  if (room) s->data = (char*)(s + 1) + -(uintptr_t)(s + 1) % RUNNEL_ALIGNMENT;
  return t;
}

TF_Tensor* TF_AllocateTensor(int dtype, const int64_t* dims, int rank, size_t length) {
  if (length > PTRDIFF_MAX) return NULL;
  TF_Tensor* t = new_tensor(dtype, dims, rank, (runnel_storage){1, .length = length}, length + RUNNEL_ALIGNMENT);
  if (t && dtype == TF_STRING) memset(t->storage->data, 0, length);
  return t;
}

static TF_Tensor* adopt(int dtype, const int64_t* dims, int rank, runnel_storage memory, size_t alignment) {
  bool usable = !TF_DataTypeSize(dtype) || (uintptr_t)memory.data % alignment == 0;
  if (usable) return new_tensor(dtype, dims, rank, memory, 0);
  TF_Tensor* t = TF_AllocateTensor(dtype, dims, rank, memory.length);
  if (t) memcpy(t->storage->data, memory.data, memory.length);
  dispose(&memory);
  return t;
}

TF_Tensor* runnel_tensor_over(int dtype, const int64_t* dims, int rank, void* data, size_t length,
                              runnel_deallocator deallocator, void* arg) {
  return adopt(dtype, dims, rank, (runnel_storage){1, data, length, deallocator, arg}, TF_DataTypeSize(dtype));
}

TF_Tensor* TF_NewTensor(int dtype, const int64_t* dims, int rank, void* data, size_t length,
                        runnel_deallocator deallocator, void* arg) {
  size_t alignment = length <= MAX_REALIGNED ? RUNNEL_ALIGNMENT : TF_DataTypeSize(dtype);
  return adopt(dtype, dims, rank, (runnel_storage){1, data, length, deallocator, arg}, alignment);
}

TF_Tensor* runnel_tensor_lent(int dtype, const int64_t* dims, int rank, void* data, size_t length, runnel_ref owner) {
  return new_tensor(dtype, dims, rank, (runnel_storage){1, data, length, .owner = owner}, 0);
}

static void free_strings(void* data, size_t length, void* arg) {
  for (size_t i = 0; i < length / sizeof(TF_TString); i++) TF_StringDealloc((TF_TString*)data + i);
}

TF_Tensor* runnel_tensor_of_strings(const int64_t* dims, int rank, size_t count) {
  TF_Tensor* t = TF_AllocateTensor(TF_STRING, dims, rank, count * sizeof(TF_TString));
  if (t) t->storage->deallocator = free_strings;
  return t;
}

void TF_DeleteTensor(TF_Tensor* t) {
  if (!t) return;
  runnel_release(t->storage);
  free(t->dims);
  free(t);
}

int TF_TensorType(const TF_Tensor* t) { return t->dtype; }
int TF_NumDims(const TF_Tensor* t) { return t->rank; }
int64_t TF_Dim(const TF_Tensor* t, int axis) { return axis >= 0 && axis < t->rank ? t->dims[axis] : -1; }
size_t TF_TensorByteSize(const TF_Tensor* t) { return t->storage->length; }
void* TF_TensorData(const TF_Tensor* t) { return t->storage->data; }
bool TF_TensorIsAligned(const TF_Tensor* t) { return (uintptr_t)t->storage->data % RUNNEL_ALIGNMENT == 0; }

int64_t TF_TensorElementCount(const TF_Tensor* t) {
  int64_t count = 1;
  for (int i = 0; i < t->rank; i++) count *= t->dims[i];
  return count;
}

void TF_TensorBitcastFrom(const TF_Tensor* from, int dtype, TF_Tensor* to, const int64_t* dims, int rank,
                          TF_Status* s) {
  if (!TF_DataTypeSize(from->dtype) || !TF_DataTypeSize(dtype) ||
      bytes_for(dtype, dims, rank) != bytes_for(from->dtype, from->dims, from->rank) || !set_shape(to, dims, rank)) {
    TF_SetStatus(s, TF_INVALID_ARGUMENT, "a bitcast needs dtypes of fixed size, and must keep the number of bytes");
    return;
  }
  runnel_storage* old = to->storage;
  retain(to->storage = from->storage);
  runnel_release(old);
  to->dtype = dtype;
  TF_SetStatus(s, TF_OK, NULL);
}
