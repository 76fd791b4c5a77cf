// A custom op that doubles its input.
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace {

struct Twice : tensorflow::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tensorflow::OpKernelContext* context) override {
    const tensorflow::Tensor& x = context->input(0);
    tensorflow::Tensor* y;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    for (int64_t i = 0; i < x.NumElements(); i++) y->flat<float>()(i) = 2 * x.flat<float>()(i);
  }
};

REGISTER_OP("Twice").Input("x: float").Output("y: float");
REGISTER_KERNEL_BUILDER(Name("Twice").Device(tensorflow::DEVICE_CPU), Twice);

}  // namespace
