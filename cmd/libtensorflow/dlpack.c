//go:build cgo && linux

// DLPack's unversioned managed tensor, in host memory. TensorFlow declares these calls in a C++ namespace.
#include "_cgo_export.h"

typedef struct Managed {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t kind, bits;
  uint16_t lanes;
  int64_t *dims, *strides;
  uint64_t byte_offset;
  void* owner;
  void (*deleter)(struct Managed*);
} Managed;

enum { CPU = 1 };
enum { INT, UINT, FLOAT, BFLOAT = 4, COMPLEX, BOOL };

static const struct { uint8_t dtype, kind; } dtypes[] = {
    {1, FLOAT}, {2, FLOAT}, {19, FLOAT}, {14, BFLOAT}, {6, INT},     {5, INT},      {3, INT},   {9, INT},
    {4, UINT},  {17, UINT}, {22, UINT},  {23, UINT},   {8, COMPLEX}, {18, COMPLEX}, {10, BOOL},
};
enum { DTYPES = sizeof dtypes / sizeof *dtypes };

Managed* to_dlpack(runnel_ref, TF_Status*) __asm__(
    "_ZN10tensorflow18TFE_HandleToDLPackEP16TFE_TensorHandleP10TSL_Status");
runnel_ref from_dlpack(Managed*, TF_Status*, runnel_ref context) __asm__(
    "_ZN10tensorflow20TFE_HandleFromDLPackEPvP10TSL_StatusP11TFE_Context");
void call_deleter(Managed*) __asm__("_ZN10tensorflow30TFE_CallDLManagedTensorDeleterEPv");

void call_deleter(Managed* m) {
  if (m && m->deleter) m->deleter(m);
}

static void delete_export(Managed* m) {
  TF_DeleteTensor(m->owner);
  free(m);
}

Managed* to_dlpack(runnel_ref handle, TF_Status* s) {
  TF_Tensor* t = TFE_TensorHandleResolve(handle, s);
  if (!t) return NULL;
  for (int i = 0; i < DTYPES; i++) {
    Managed* m;
    if (dtypes[i].dtype != t->dtype || !(m = malloc(sizeof *m))) continue;
    *m = (Managed){t->storage->data, CPU, 0, t->rank, dtypes[i].kind, 8 * TF_DataTypeSize(t->dtype), 1, t->dims,
                   .owner = t, .deleter = delete_export};
    return m;
  }
  TF_DeleteTensor(t);
  TF_SetStatus(s, TF_INVALID_ARGUMENT, "DLPack has no type for the tensor's dtype");
  return NULL;
}

static runnel_ref refuse(TF_Status* s, const char* reason) {
  TF_SetStatus(s, TF_INVALID_ARGUMENT, reason);
  return 0;
}

static void release_import(void* data, size_t length, void* managed) { call_deleter(managed); }

runnel_ref from_dlpack(Managed* m, TF_Status* s, runnel_ref context) {
  if (!m || m->device_type != CPU) return refuse(s, "the DLPack tensor is not in host memory");
  int dtype = 0;
  for (int i = 0; i < DTYPES; i++) {
    if (dtypes[i].kind == m->kind && 8 * TF_DataTypeSize(dtypes[i].dtype) == m->bits) dtype = dtypes[i].dtype;
  }
  if (!dtype || m->lanes != 1) return refuse(s, "no dtype stands for the DLPack tensor's type");
  uint64_t count = 1;
  bool compact = true;
  for (int i = m->rank - 1; i >= 0; count *= m->dims[i--]) {
    compact = compact && (!m->strides || m->dims[i] == 1 || (uint64_t)m->strides[i] == count);
  }
  if (!compact && count) return refuse(s, "the DLPack tensor is not compact and in row-major order");
  return TFE_NewTensorHandleFromDeviceMemory(context, "CPU:0", dtype, (GoInt*)m->dims, m->rank,
                                             (char*)m->data + m->byte_offset, count * TF_DataTypeSize(dtype),
                                             release_import, m, s);
}
