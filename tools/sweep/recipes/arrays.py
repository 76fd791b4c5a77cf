"""Ops that move, index, search and count."""

import numpy as np
from recipe import Call, recipe
from values import IMAGE, MATRIX, VOLUME, ascending, distinct, exactly, indices, longs, numbers, positive

M, I = MATRIX, exactly
ROWS = (6000, 64)
BORDER, NO_BORDER = I([[0, 0], [2, 2], [2, 2], [0, 0]]), I([[0, 0], [0, 0]])
EVERY_OTHER = (I([0, 0]), I(M), I([1, 2]))
STACK = (10, 200, 200)


def one(t: str) -> np.ndarray:
    return exactly(1, t)


def parts(t: str) -> list[np.ndarray]:
    return [numbers(t, 2, 48, 48, 24, draw=i) for i in range(4)]


def cells(count: int) -> np.ndarray:
    return I(np.stack(np.divmod(distinct(M[0] * M[1], count), M[1]), -1))


recipe("DeepCopy Snapshot", lambda t: Call(numbers(t, *M)))
recipe("Fill", lambda t: Call(I(M), one(t)))
recipe("Empty", lambda t: Call(I(M), dtype=t, init=True))
recipe("Range", lambda t: Call(I(0, t), I(30000, t), one(t)))
recipe("LinSpace", lambda t: Call(I(0, t), one(t), I(400000)))
recipe("OneHot", lambda t: Call(indices(M[1], M[0]), I(M[1]), one(t), I(0, t)))
recipe("BroadcastTo", lambda t: Call(numbers(t, M[1]), I(M)))
recipe("Tile", lambda t: Call(numbers(t, 64, 1, 96), I([1, 60, 1])))
recipe("Concat", lambda t: Call(I(3), parts(t)))
recipe("ConcatV2", lambda t: Call(parts(t), I(3)))
recipe("Pack", lambda t: Call(parts(t), axis=3))
recipe("Unpack", lambda t: Call(numbers(t, 4000, 4, 24), num=4, axis=1))
recipe("Split", lambda t: Call(I(3), numbers(t, *IMAGE), num_split=2))
recipe("SplitV", lambda t: Call(numbers(t, *IMAGE), I([16, 64]), I(3), num_split=2))
recipe("Slice", lambda t: Call(numbers(t, *M), I([10, 10]), I([380, 900])))
recipe("StridedSlice", lambda t: Call(numbers(t, *M), *EVERY_OTHER))
recipe("StridedSliceGrad", lambda t: Call(I(M), *EVERY_OTHER, numbers(t, M[0], M[1] // 2)))
recipe("TensorStridedSliceUpdate", lambda t: Call(numbers(t, *M), *EVERY_OTHER, numbers(t, M[0], M[1] // 2)))
recipe("Pad", lambda t: Call(numbers(t, *IMAGE), BORDER))
recipe("PadV2", lambda t: Call(numbers(t, *IMAGE), BORDER, one(t)))
recipe("MirrorPad MirrorPadGrad", lambda t: Call(numbers(t, *IMAGE), BORDER, mode="REFLECT"))
recipe("Transpose ConjugateTranspose", lambda t: Call(numbers(t, *M), I([1, 0])))
recipe("Reverse", lambda t: Call(numbers(t, *M), np.array([False, True])))
recipe("ReverseV2", lambda t: Call(numbers(t, *M), I([1])))
recipe("ReverseSequence", lambda t: Call(numbers(t, 60, 100, 64), indices(100, 60), seq_dim=1))
recipe("Roll", lambda t: Call(numbers(t, *M), I(7), I(1)))
recipe("DepthToSpace SpaceToDepth", lambda t: Call(numbers(t, *IMAGE), block_size=2))
recipe("SpaceToBatch", lambda t: Call(numbers(t, *IMAGE), NO_BORDER, block_size=2))
recipe("BatchToSpace", lambda t: Call(numbers(t, 8, 24, 24, 80), NO_BORDER, block_size=2))
recipe("SpaceToBatchND", lambda t: Call(numbers(t, *IMAGE), I([2, 2]), NO_BORDER))
recipe("BatchToSpaceND", lambda t: Call(numbers(t, 8, 24, 24, 80), I([2, 2]), NO_BORDER))
recipe(
    "ExtractImagePatches",
    lambda t: Call(numbers(t, 2, 48, 48, 16), ksizes=[1, 3, 3, 1], strides=[1] * 4, rates=[1] * 4, padding="SAME"),
)
recipe(
    "ExtractVolumePatches",
    lambda t: Call(numbers(t, *VOLUME), ksizes=[1, 2, 2, 2, 1], strides=[1, 2, 2, 2, 1], padding="VALID"),
)

recipe("Diag", lambda t: Call(numbers(t, 600)))
recipe("DiagPart", lambda t: Call(numbers(t, 1000, 1000)))
recipe("MatrixDiag", lambda t: Call(numbers(t, *STACK[:2])))
recipe("MatrixDiagV2 MatrixDiagV3", lambda t: Call(numbers(t, *STACK[:2]), I(0), I(-1), I(-1), I(0, t)))
recipe("MatrixDiagPart", lambda t: Call(numbers(t, 6000, 8, 8)))
recipe("MatrixDiagPartV2 MatrixDiagPartV3", lambda t: Call(numbers(t, *STACK), I([-20, 20]), I(0, t)))
recipe("MatrixSetDiag", lambda t: Call(numbers(t, *STACK), numbers(t, *STACK[:2])))
recipe("MatrixSetDiagV2 MatrixSetDiagV3", lambda t: Call(numbers(t, *STACK), numbers(t, *STACK[:2]), I(0)))
recipe("MatrixBandPart", lambda t: Call(numbers(t, *STACK), I(-1), I(0)))

recipe("Gather", lambda t: Call(numbers(t, *ROWS), indices(ROWS[0], 5000)), over="Tparams")
recipe("GatherV2", lambda t: Call(numbers(t, *M), indices(M[1], 500), I(1)), over="Tparams")
recipe("GatherNd", lambda t: Call(numbers(t, *M), cells(50000)), over="Tparams")
recipe("ScatterNd", lambda t: Call(cells(50000), numbers(t, 50000), I(M)))
recipe(
    "ScatterNdNonAliasingAdd TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate",
    lambda t: Call(numbers(t, *ROWS), distinct(ROWS[0], 3000)[:, None], numbers(t, 3000, ROWS[1])),
)
recipe(
    "InplaceAdd InplaceSub InplaceUpdate",
    lambda t: Call(numbers(t, *ROWS), distinct(ROWS[0], 3000), numbers(t, 3000, ROWS[1])),
    checked=0,  # TensorFlow writes to its input
)
recipe("DynamicPartition", lambda t: Call(numbers(t, 25000, 16), indices(4, 25000), num_partitions=4))
recipe(
    "DynamicStitch ParallelDynamicStitch",
    lambda t: Call(np.split(distinct(24000, 24000), 2), [numbers(t, 12000, 16, draw=i) for i in (0, 1)]),
)
recipe("InvertPermutation", lambda t: Call(I(distinct(200000, 200000), t)))
recipe("UnravelIndex", lambda t: Call(indices(400000, 100000, dtype=t), I([40, 100, 100], t)))
recipe("Where", lambda t: Call(I(numbers("bool", *M), t)))

recipe("TopKV2", lambda t: Call(numbers(t, 8, 50000), I(10)), checked=1)
recipe("NthElement", lambda t: Call(numbers(t, *M), I(500)))
recipe("InTopK", lambda t: Call(numbers("float32", *M), indices(M[1], M[0], dtype=t), k=500))
recipe("InTopKV2", lambda t: Call(numbers("float32", *M), indices(M[1], M[0], dtype=t), I(500, t)))
recipe("LowerBound UpperBound", lambda t: Call(np.sort(numbers(t, 1, 4000)), numbers(t, 1, 50000)))
recipe("Unique UniqueWithCounts", lambda t: Call(numbers(t, 10000)[indices(10000, 50000)]))
recipe("UniqueV2 UniqueWithCountsV2", lambda t: Call(numbers(t, 2000, 4)[indices(2000, 10000)], I([0])))
recipe("ListDiff", lambda t: Call(numbers(t, 50000), numbers(t, 50)))
recipe("HistogramFixedWidth", lambda t: Call(numbers(t, *M, low=0, high=100), I([0, 128], t), I(32)))
recipe("Bincount DenseBincount", lambda t: Call(indices(1000, 200000), I(1000), positive(t, 200000)))
recipe(
    "DenseCountSparseOutput",
    lambda t: Call(indices(1000, 100, 500, dtype=t), longs([]), binary_output=False),
)

recipe(
    "SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum",
    lambda t: Call(positive(t, *ROWS), ascending(1000, ROWS[0])),
)
recipe(
    "SegmentMaxV2 SegmentMinV2 SegmentProdV2 SegmentSumV2",
    lambda t: Call(positive(t, *ROWS), ascending(1000, ROWS[0]), I(1000)),
)
recipe(
    "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum",
    lambda t: Call(positive(t, *ROWS), np.random.default_rng(1).permutation(ascending(1000, ROWS[0])), I(1000)),
)
BAGS = (indices(ROWS[0], 8000), ascending(500, 8000))
for kind in "Mean", "SqrtN", "Sum":
    recipe(f"SparseSegment{kind}", lambda t: Call(positive(t, *ROWS), *BAGS))
    recipe(f"SparseSegment{kind}WithNumSegments", lambda t: Call(positive(t, *ROWS), *BAGS, I(500)))
    recipe(
        f"SparseSegment{kind}Grad SparseSegment{kind}GradV2", lambda t: Call(positive(t, 500, 64), *BAGS, I(ROWS[0]))
    )
