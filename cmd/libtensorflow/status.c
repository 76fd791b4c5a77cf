//go:build cgo && linux

// TF_Status and TF_Buffer.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "abi.h"

struct runnel_payload {
  char *key, *value;
  struct runnel_payload* next;
};

const char* TF_Version(void) { return "2.19.1"; }

TF_Status* TF_NewStatus(void) { return calloc(1, sizeof(TF_Status)); }

void TF_DeleteStatus(TF_Status* s) {
  if (!s) return;
  TF_SetStatus(s, TF_OK, NULL);
  free(s);
}

void TF_SetStatus(TF_Status* s, int code, const char* message) {
  char* copy = code != TF_OK && message ? strdup(message) : NULL;  // first, since it may be the old message
  free(s->message);
  while (s->payloads) {
    struct runnel_payload* p = s->payloads;
    s->payloads = p->next;
    free(p->key);
    free(p->value);
    free(p);
  }
  s->code = code;
  s->message = copy;
}

int TF_GetCode(const TF_Status* s) { return s->code; }

const char* TF_Message(const TF_Status* s) { return s->message ? s->message : ""; }

void TF_SetPayload(TF_Status* s, const char* key, const char* value) {
  if (s->code == TF_OK) return;
  struct runnel_payload** at = &s->payloads;
  while (*at && strcmp((*at)->key, key)) at = &(*at)->next;
  if (!*at) {
    if (!(*at = calloc(1, sizeof **at))) return;
    (*at)->key = strdup(key);
  }
  char* old = (*at)->value;
  (*at)->value = strdup(value);
  free(old);
}

void TF_ForEachPayload(const TF_Status* s, void (*visit)(const char*, const char*, void*), void* arg) {
  for (const struct runnel_payload* p = s->payloads; p; p = p->next) visit(p->key, p->value, arg);
}

// For each TF_Code, the values of errno that stand for it.
static const int errnos[][17] = {
    [1] = {ECANCELED},
    [3] = {EINVAL, ENAMETOOLONG, E2BIG, EDESTADDRREQ, EDOM, EFAULT, EILSEQ, ENOPROTOOPT, ENOSTR, ENOTSOCK, ENOTTY,
           EPROTOTYPE, ESPIPE},
    [4] = {ETIMEDOUT, ETIME},
    [5] = {ENODEV, ENOENT, ENXIO, ESRCH},
    [6] = {EEXIST, EADDRNOTAVAIL, EALREADY},
    [7] = {EPERM, EACCES, EROFS},
    [8] = {ENOSPC, EDQUOT, EMFILE, EMLINK, ENFILE, ENOBUFS, ENODATA, ENOMEM, ENOSR, EUSERS},
    [9] = {ENOTEMPTY, EISDIR, ENOTDIR, EADDRINUSE, EBADF, EBUSY, ECHILD, EISCONN, ENOTBLK, ENOTCONN, EPIPE, ESHUTDOWN,
           ETXTBSY},
    [10] = {EDEADLK, ESTALE},
    [11] = {EFBIG, EOVERFLOW, ERANGE},
    [12] = {ENOSYS, ENOTSUP, EAFNOSUPPORT, EPFNOSUPPORT, EPROTONOSUPPORT, ESOCKTNOSUPPORT, EXDEV},
    [14] = {EAGAIN, ECONNREFUSED, ECONNABORTED, ECONNRESET, EINTR, EHOSTDOWN, EHOSTUNREACH, ENETDOWN, ENETRESET,
            ENETUNREACH, ENOLCK, ENOLINK, ENONET},
};

void TF_SetStatusFromIOError(TF_Status* s, int number, const char* context) {
  int code = number ? TF_UNKNOWN : TF_OK;
  for (size_t i = 0; i < sizeof errnos / sizeof *errnos; i++) {
    for (const int* e = errnos[i]; *e; e++) {
      if (*e == number) code = i;
    }
  }
  char reason[128], *message;
  if (asprintf(&message, "%s; %s", context, strerror_r(number, reason, sizeof reason)) < 0) message = NULL;
  TF_SetStatus(s, code, message);
  free(message);
}

TF_Buffer* TF_NewBuffer(void) { return calloc(1, sizeof(TF_Buffer)); }

static void free_contents(void* data, size_t length) { free(data); }

void runnel_fill_buffer(TF_Buffer* b, const void* data, size_t length) {
  void* copy = malloc(length);
  if (copy && length) memcpy(copy, data, length);
  *b = (TF_Buffer){copy, copy ? length : 0, free_contents};
}

TF_Buffer* TF_NewBufferFromString(const void* data, size_t length) {
  TF_Buffer* b = TF_NewBuffer();
  if (b) runnel_fill_buffer(b, data, length);
  return b;
}

void TF_DeleteBuffer(TF_Buffer* b) {
  if (b && b->deallocator) b->deallocator(b->data, b->length);
  free(b);
}

TF_Buffer TF_GetBuffer(TF_Buffer* b) { return *b; }
