//go:build cgo && linux

// TF_TString. TensorFlow's headers work on the same memory inline, with realloc and free.
#include <string.h>

#include "abi.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "this library is for 64-bit little-endian machines"
#endif

enum { SMALL, LARGE, OFFSET, VIEW, KIND_BITS = 2, SMALL_CAPACITY = 22 };

void TF_StringInit(TF_TString* s) { memset(s, 0, sizeof *s); }

int TF_StringGetType(const TF_TString* s) { return s->small.size & ((1 << KIND_BITS) - 1); }

void TF_StringDealloc(TF_TString* s) {
  if (TF_StringGetType(s) != LARGE) return;
  free(s->large.text);
  TF_StringInit(s);
}

void TF_StringCopy(TF_TString* s, const char* text, size_t size) {
  TF_TString copy = {0};  // apart from s, into which text may point
  char* room = copy.small.text;
  if (size <= SMALL_CAPACITY) {
    copy.small.size = size << KIND_BITS | SMALL;
  } else {
    copy.large.size = size << KIND_BITS | LARGE;
    copy.large.capacity = size | 15;
    if (!(room = copy.large.text = malloc(copy.large.capacity + 1))) abort();  // there is no way to report it
  }
  if (size) memcpy(room, text, size);
  room[size] = '\0';
  TF_StringDealloc(s);
  *s = copy;
}

void TF_StringAssignView(TF_TString* s, const char* text, size_t size) {
  TF_StringDealloc(s);
  s->view.size = size << KIND_BITS | VIEW;
  s->view.text = text;
}

const char* TF_StringGetDataPointer(const TF_TString* s) {
  switch (TF_StringGetType(s)) {
    case SMALL: return s->small.text;
    case LARGE: return s->large.text;
    case OFFSET: return (const char*)s + s->offset.offset;
    default: return s->view.text;
  }
}

size_t TF_StringGetSize(const TF_TString* s) {
  switch (TF_StringGetType(s)) {
    case SMALL: return s->small.size >> KIND_BITS;
    case OFFSET: return s->offset.size >> KIND_BITS;
    default: return s->large.size >> KIND_BITS;
  }
}

size_t TF_StringGetCapacity(const TF_TString* s) {
  switch (TF_StringGetType(s)) {
    case SMALL: return SMALL_CAPACITY;
    case LARGE: return s->large.capacity;
    default: return 0;
  }
}
