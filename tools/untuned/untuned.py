"""Ten models and forty ops that the benchmark lacks, to show whether speed carries over. Nothing is tuned on them.

Usage: BENCH_WORKLOADS=$PWD/tools/untuned/untuned.py ../shared/bench/compare --testee TESTEE
"""

from values import (
    ascending,
    boxes,
    const,
    ints,
    normal,
    picture_file,
    positive_definite,
    sentences,
    texts,
    uniform,
    word,
)
from work import Model, Workload, wide

ONE, TWO = [1, 1, 1, 1], [1, 2, 2, 1]
HALF = 2e-2


def model(name: str, batch: int = 1, without: str = "") -> Workload:
    return Workload(f"zoo/{name}", Model(f"untuned_models.{name}", batch), without=without.split())


MODELS = [
    model("xception"),
    model("efficientnet_v2"),
    model("resnet_v2"),
    model("mobilenet_v1", batch=2),
    model("super_resolution"),
    model("generator", batch=4),
    model("mixer"),
    model("causal_transformer", batch=2),
    model("speech", batch=2, without="lite"),
    model("deep_and_cross", batch=128),
]

OPS = [
    wide("asinh", "Asinh", normal(613, 977)),
    wide("tan_float64", "Tan", normal(300, 1111, dtype="float64")),
    wide("sigmoid_float16", "Sigmoid", normal(90, 7001, dtype="float16"), loose=HALF),
    wide("maximum_int16", "Maximum", ints(999, 1200, 700, dtype="int16"), ints(999, 700, dtype="int16")),
    wide("xor_uint32", "BitwiseXor", ints(10**9, 333, 1001, dtype="uint32"), ints(10**9, 333, 1, dtype="uint32")),
    wide("greater_float64", "Greater", normal(450, 900, dtype="float64"), normal(dtype="float64")),
    wide("div_middle_axis", "RealDiv", normal(40, 300, 50), uniform(40, 1, 50)),
    wide("cast_int16_bfloat16", "Cast", ints(200, 900, 900, dtype="int16"), DstT="bfloat16"),
    wide("floormod_int64", "FloorMod", ints(10**12, 200000, dtype="int64"), const(1009, "int64")),
    wide("min_middle_axis", "Min", normal(30, 500, 37), const([1])),
    wide("sum_int32_ends", "Sum", ints(99, 70, 90, 110), const([0, 2])),
    wide("argmin_first_axis", "ArgMin", normal(700, 900), const(0)),
    wide("cumsum_first_axis", "Cumsum", uniform(500, 640, dtype="float64"), const(0)),
    wide("softmax_37", "Softmax", normal(20, 700, 37)),
    wide("transpose_uint8", "Transpose", ints(256, 3, 480, 640, dtype="uint8"), const([1, 2, 0])),
    wide("transpose_5d", "Transpose", normal(4, 14, 7, 14, 96), const([0, 2, 1, 3, 4])),
    wide("concat_int64", "ConcatV2", [ints(99, 9000, 5, dtype="int64")] * 6, const(1)),
    wide("roll", "Roll", normal(2, 56, 56, 96), const([3, 3]), const([1, 2])),
    wide("gather_batched", "GatherV2", normal(32, 900, 20), ints(900, 32, 300), const(1), batch_dims=1),
    wide("segment_max", "SegmentMax", normal(30000, 19), ascending(900, 30000)),
    wide("top_200", "TopKV2", normal(40, 9000), const(200), checked=1),
    wide("unique_strings", "Unique", texts(40000, word)),
    wide("matmul_thin", "MatMul", normal(3000, 77), normal(77, 21)),
    wide("matmul_float64_transposed", "MatMul", normal(333, 211, dtype="float64"), normal(190, 211, dtype="float64"), transpose_b=True),
    wide("matmul_broadcast", "BatchMatMulV2", normal(6, 9, 50, 40), normal(9, 40, 70)),
    wide("conv_1x7", "Conv2D", normal(2, 17, 17, 160), normal(1, 7, 160, 192), strides=ONE, padding="SAME"),
    wide("conv_strided", "Conv2D", normal(1, 75, 75, 40), normal(3, 3, 40, 72), strides=TWO, padding="VALID"),
    wide("depthwise_5x5_strided", "DepthwiseConv2dNative", normal(2, 57, 57, 120), normal(5, 5, 120, 1), strides=TWO, padding="SAME"),
    wide("depthwise_input_grad", "DepthwiseConv2dNativeBackpropInput", const([4, 30, 30, 144]), normal(3, 3, 144, 1), normal(4, 15, 15, 144), strides=TWO, padding="SAME"),
    wide("avg_pool_5x5", "AvgPool", normal(3, 47, 47, 72), ksize=[1, 5, 5, 1], strides=[1, 3, 3, 1], padding="VALID"),
    wide("decode_small_jpeg", "DecodeJpeg", picture_file("jpeg", 333, 500, quality=70, chroma_downsampling=False), channels=3),
    wide("resize_grey", "ResizeBilinear", normal(3, 301, 417, 1), const([128, 200])),
    wide("adjust_saturation", "AdjustSaturation", uniform(2, 300, 300, 3), const(1.4, "float32"), loose=1e-3),
    wide("suppress_many", "NonMaxSuppressionV3", boxes(20000), uniform(20000), const(1000), const(0.6, "float32"), const(0.05, "float32")),
    wide("fft_1500", "FFT", normal(120, 1500, dtype="complex64")),
    wide("rfft_2d", "RFFT2D", normal(6, 96, 200), const([96, 200])),
    wide("inverse_150", "MatrixInverse", positive_definite(3, side=150)),
    wide("random_integers", "StatelessRandomUniformInt", const([700, 700]), const([5, 6]), const(0), const(50000)),
    wide("regex_words", "StaticRegexReplace", sentences(1500, 25), pattern=r"\b(t\w+)", rewrite=r"<\1>"),
    wide("strong_hash", "StringToHashBucketStrong", sentences(9000, 4), num_buckets=9973, key=[3, 4]),
]  # fmt: skip

WORKLOADS = MODELS + OPS
