"""Products, convolutions, pooling, normalization, losses and recurrent cells."""

import numpy as np
from recipe import Call, recipe
from values import IMAGE, MATRIX, VOLUME, exactly, indices, longs, numbers, positive, result

M, I = MATRIX, exactly
SAME, SAME_3D = {"strides": [1] * 4, "padding": "SAME"}, {"strides": [1] * 5, "padding": "SAME"}
MAPS, FILTER = (2, 28, 28, 32), (3, 3, 32, 32)
CUBE, FILTER_3D = (1, 8, 14, 14, 16), (3, 3, 3, 16, 16)
DEPTHWISE = (3, 3, IMAGE[-1], 1)
BORDER = I([[0, 0], [1, 1], [1, 1], [0, 0]])

recipe("MatMul", lambda t: Call(numbers(t, 150, 256), numbers(t, 256, 300)))
recipe("SparseMatMul", lambda t: Call(numbers(t, 150, 256), numbers(t, 256, 300)), over="Ta")
recipe("BatchMatMul BatchMatMulV2", lambda t: Call(numbers(t, 24, 100, 48), numbers(t, 24, 48, 100)))
recipe("BatchMatMulV3", lambda t: Call(numbers(t, 24, 100, 48), numbers(t, 24, 48, 100), Tout=t), over="Ta")
recipe("Einsum", lambda t: Call([numbers(t, 2, 96, 8, 48), numbers(t, 8, 48, 64)], equation="bthd,hde->bte"))
recipe("Conv2D", lambda t: Call(numbers(t, *MAPS), numbers(t, *FILTER), **SAME))
recipe("Conv2DBackpropInput", lambda t: Call(I(MAPS), numbers(t, *FILTER), numbers(t, *MAPS), **SAME))
recipe("Conv2DBackpropFilter", lambda t: Call(numbers(t, *MAPS), I(FILTER), numbers(t, *MAPS, draw=1), **SAME))
recipe("Conv3D", lambda t: Call(numbers(t, *CUBE), numbers(t, *FILTER_3D), **SAME_3D))
recipe("Conv3DBackpropInputV2", lambda t: Call(I(CUBE), numbers(t, *FILTER_3D), numbers(t, *CUBE), **SAME_3D))
recipe("Conv3DBackpropFilterV2", lambda t: Call(numbers(t, *CUBE), I(FILTER_3D), numbers(t, *CUBE, draw=1), **SAME_3D))
recipe("DepthwiseConv2dNative", lambda t: Call(numbers(t, *IMAGE), numbers(t, *DEPTHWISE), **SAME))
recipe(
    "DepthwiseConv2dNativeBackpropInput", lambda t: Call(I(IMAGE), numbers(t, *DEPTHWISE), numbers(t, *IMAGE), **SAME)
)
recipe(
    "DepthwiseConv2dNativeBackpropFilter",
    lambda t: Call(numbers(t, *IMAGE), I(DEPTHWISE), numbers(t, *IMAGE, draw=1), **SAME),
)
MAP = (1, 40, 40, 32)  # TensorFlow's fused kernels get the later images of a batch wrong
recipe("FusedPadConv2D", lambda t: Call(numbers(t, *MAP), BORDER, numbers(t, *FILTER), mode="REFLECT", **SAME))
recipe(
    "FusedResizeAndPadConv2D",
    lambda t: Call(numbers(t, *MAP), I([48, 48]), BORDER, numbers(t, *FILTER), mode="REFLECT", **SAME),
)
recipe("Dilation2D", lambda t: Call(numbers(t, *MAPS), numbers(t, *FILTER[:3]), rates=[1] * 4, **SAME))
recipe(
    "Dilation2DBackpropFilter Dilation2DBackpropInput",
    lambda t: Call(numbers(t, *MAPS), numbers(t, *FILTER[:3]), numbers(t, *MAPS, draw=1), rates=[1] * 4, **SAME),
)

KSIZE, STRIDES, POOLED = [1, 3, 3, 1], [1, 2, 2, 1], (2, 24, 24, 80)
POOL = {"ksize": KSIZE, "strides": STRIDES, "padding": "SAME"}
POOL_3D, POOLED_3D = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}, (1, 6, 14, 14, 32)


def pooled(t: str, *gradient: int) -> list[np.ndarray]:
    """A max pool's input, its output, and a gradient of the given shape."""
    op, x, attrs = (
        ("MaxPool", numbers(t, *IMAGE), POOL) if len(gradient) == 4 else ("MaxPool3D", numbers(t, *VOLUME), POOL_3D)
    )
    return [x, result(op, x, **attrs)[0], numbers(t, *gradient, draw=1)]


def winners(t: str, *gradient: int) -> Call:
    x = numbers(t, *IMAGE)
    return Call(x, numbers(t, *gradient, draw=1), result("MaxPoolWithArgmax", x, **POOL)[1], **POOL)


recipe("AvgPool MaxPool MaxPoolWithArgmax", lambda t: Call(numbers(t, *IMAGE), **POOL))
recipe("MaxPoolV2", lambda t: Call(numbers(t, *IMAGE), I(KSIZE), I(STRIDES), padding="SAME"))
recipe("AvgPool3D MaxPool3D", lambda t: Call(numbers(t, *VOLUME), **POOL_3D))
recipe("AvgPoolGrad", lambda t: Call(I(IMAGE), numbers(t, *POOLED), **POOL))
recipe("AvgPool3DGrad", lambda t: Call(I(VOLUME), numbers(t, *POOLED_3D), **POOL_3D))
recipe("MaxPoolGrad", lambda t: Call(*pooled(t, *POOLED), **POOL))
recipe("MaxPoolGradV2", lambda t: Call(*pooled(t, *POOLED), I(KSIZE), I(STRIDES), padding="SAME"))
recipe("MaxPoolGradGrad", lambda t: Call(*pooled(t, *IMAGE), **POOL))
recipe("MaxPoolGradGradV2", lambda t: Call(*pooled(t, *IMAGE), I(KSIZE), I(STRIDES), padding="SAME"))
recipe("MaxPool3DGrad", lambda t: Call(*pooled(t, *POOLED_3D), **POOL_3D), checked=0)  # near ties count as ties
recipe("MaxPool3DGradGrad", lambda t: Call(*pooled(t, *VOLUME), **POOL_3D))
recipe("MaxPoolGradWithArgmax", lambda t: winners(t, *POOLED))
recipe("MaxPoolGradGradWithArgmax", lambda t: winners(t, *IMAGE))

CHANNELS = [positive("float32", IMAGE[-1], draw=i) for i in range(4)]
recipe("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", lambda t: Call(numbers(t, *IMAGE), *CHANNELS), checked=3)
for ops, saved in ("FusedBatchNormGrad FusedBatchNormGradV2", 3), ("FusedBatchNormGradV3", 4):
    recipe(ops, lambda t, n=saved: Call(numbers(t, *IMAGE, draw=1), numbers(t, *IMAGE), *CHANNELS[:n]), checked=3)
recipe("LRN", lambda t: Call(numbers(t, *IMAGE), depth_radius=2))
recipe(
    "LRNGrad",
    lambda t: Call(
        numbers(t, *MAPS, draw=1), numbers(t, *MAPS), *result("LRN", numbers(t, *MAPS), depth_radius=2), depth_radius=2
    ),
)
recipe("Softmax LogSoftmax", lambda t: Call(numbers(t, *M)))
recipe("SoftmaxCrossEntropyWithLogits", lambda t: Call(numbers(t, *M), numbers(t, *M, low=0, high=0.002)))
recipe("SparseSoftmaxCrossEntropyWithLogits", lambda t: Call(numbers(t, *M), indices(M[1], M[0])))

FRAMES, LENGTHS = (100, 16, 40), I([100] * 16)
LABELS = (longs(np.argwhere(np.ones((16, 20)))), indices(38, 320) + 1)
recipe("CTCLoss CTCLossV2", lambda t: Call(numbers(t or "float32", *FRAMES), *LABELS, LENGTHS))
recipe("CTCGreedyDecoder", lambda t: Call(numbers(t, *FRAMES), LENGTHS))
recipe("CTCBeamSearchDecoder", lambda t: Call(numbers(t, *FRAMES, high=9), LENGTHS, beam_width=8, top_paths=1))


def weights(t: str, *shape: int) -> np.ndarray:
    return numbers(t, *shape, low=-0.1, high=0.1)


def lstm(t: str, *steps: int) -> list[np.ndarray]:
    state = numbers(t, 32, 128)
    return [numbers(t, *steps, 32, 64), state, state, weights(t, 192, 512), *[weights(t, 128)] * 3, weights(t, 512)]


recipe("LSTMBlockCell", lambda t: Call(*lstm(t)))
recipe("BlockLSTM BlockLSTMV2", lambda t: Call(longs(10), *lstm(t, 10)))
recipe(
    "GRUBlockCell",
    lambda t: Call(*lstm(t)[:2], weights(t, 192, 256), weights(t, 192, 128), weights(t, 256), weights(t, 128)),
)
