//go:build cgo && linux

// Threads of the C library's own, so that the work sees the thread-local state that C expects.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>

#include "abi.h"

typedef struct {
  size_t stack_size, guard_size;  // zero for the system's default
  int numa_node;                  // ignored, as in TensorFlow's default build
} TF_ThreadOptions;

typedef struct {
  pthread_t id;
  char name[16];  // the most that Linux keeps
  void (*work)(void*);
  void* arg;
} TF_Thread;

void TF_DefaultThreadOptions(TF_ThreadOptions* options) { *options = (TF_ThreadOptions){.numa_node = -1}; }

static void* run(void* arg) {
  TF_Thread* t = arg;
  pthread_setname_np(pthread_self(), t->name);
  t->work(t->arg);
  return NULL;
}

TF_Thread* TF_StartThread(const TF_ThreadOptions* options, const char* name, void (*work)(void*), void* arg) {
  TF_Thread* t = malloc(sizeof *t);
  if (!t) return NULL;
  *t = (TF_Thread){.work = work, .arg = arg};
  snprintf(t->name, sizeof t->name, "%s", name ? name : "");
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (options && options->stack_size) pthread_attr_setstacksize(&attributes, options->stack_size);
  if (options && options->guard_size) pthread_attr_setguardsize(&attributes, options->guard_size);
  int failed = pthread_create(&t->id, &attributes, run, t);
  pthread_attr_destroy(&attributes);
  if (!failed) return t;
  free(t);
  return NULL;
}

void TF_JoinThread(TF_Thread* t) {
  if (t) pthread_join(t->id, NULL);
  free(t);
}

uint64_t runnel_thread(void) {
  static uint64_t last;
  static __thread uint64_t own;
  if (!own) own = __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
  return own;
}
