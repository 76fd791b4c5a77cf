// Times a scalar TFE_Execute and a model's TF_SessionRun on whichever libtensorflow the loader finds.
//
//     speed SAVED_MODEL INPUT_NODE OUTPUT_NODE      # the input is float32[1,224,224,3]
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

static TF_Status* s;
static TFE_Context* ctx;
static TFE_TensorHandle* one;
static TF_Session* session;
static TF_Output input, output;
static TF_Tensor* picture;

static void check(void) {
  if (TF_GetCode(s) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(s));
  exit(1);
}

static void add(void) {
  TFE_Op* op = TFE_NewOp(ctx, "AddV2", s);
  TFE_TensorHandle* sum;
  int n = 1;
  TFE_OpAddInput(op, one, s);
  TFE_OpAddInput(op, one, s);
  TFE_Execute(op, &sum, &n, s);
  check();
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(sum);
}

static void predict(void) {
  TF_Tensor* result;
  TF_SessionRun(session, NULL, &input, &picture, 1, &output, &result, 1, NULL, 0, NULL, s);
  check();
  TF_DeleteTensor(result);
}

static int ascending(const void* a, const void* b) { return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b); }

// The seconds of one call, in the median of some batches.
static double median(void (*f)(void), int batch) {
  enum { BATCHES = 31 };
  double times[BATCHES];
  for (int i = 0; i < BATCHES; i++) {
    struct timespec from, to;
    clock_gettime(CLOCK_MONOTONIC, &from);
    for (int j = 0; j < batch; j++) f();
    clock_gettime(CLOCK_MONOTONIC, &to);
    times[i] = (to.tv_sec - from.tv_sec + 1e-9 * (to.tv_nsec - from.tv_nsec)) / batch;
  }
  qsort(times, BATCHES, sizeof *times, ascending);
  return times[BATCHES / 2];
}

int main(int argc, char** argv) {
  if (argc != 4) return fprintf(stderr, "usage: %s SAVED_MODEL INPUT_NODE OUTPUT_NODE\n", argv[0]), 2;
  s = TF_NewStatus();
  ctx = TFE_NewContext(TFE_NewContextOptions(), s);
  TF_Tensor* scalar = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float));
  *(float*)TF_TensorData(scalar) = 1;
  one = TFE_NewTensorHandle(scalar, s);
  printf("TFE_Execute: %.2f us\n", 1e6 * median(add, 2000));

  enum { VALUES = 224 * 224 * 3 };
  const char* tag = "serve";
  TF_Graph* g = TF_NewGraph();
  session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, argv[1], &tag, 1, g, NULL, s);
  check();
  input.oper = TF_GraphOperationByName(g, argv[2]);
  output.oper = TF_GraphOperationByName(g, argv[3]);
  picture = TF_AllocateTensor(TF_FLOAT, (int64_t[]){1, 224, 224, 3}, 4, VALUES * sizeof(float));
  for (int i = 0; i < VALUES; i++) ((float*)TF_TensorData(picture))[i] = i % 255 / 255.0f;
  printf("TF_SessionRun: %.2f ms\n", 1e3 * median(predict, 1));
}
