"""Sparse and ragged tensors, and sets."""

import numpy as np
from recipe import Call, recipe
from values import (
    MATRIX,
    ascending,
    distinct,
    entries,
    exactly,
    indices,
    longs,
    numbers,
    positive,
    result,
    sparse,
    splits,
)

M, I = MATRIX, exactly
COUNT = 40000
AT, OTHERS, SHAPE = entries(COUNT, 0), entries(COUNT, 1), longs(M)
WINDOW = (longs([50, 50]), longs([300, 800]))
ROWS = splits(4000, COUNT)


def pair(t: str) -> list[np.ndarray]:
    return [*sparse(t), *sparse(t, draw=1)]


def add_gradient(t: str) -> Call:
    union = result("SparseAdd", *pair("float32"), I(0, "float32"))[0]
    return Call(numbers(t, len(union)), AT, OTHERS, union)


def slice_gradient(t: str) -> Call:
    inside = result("SparseSlice", *sparse("float32"), *WINDOW)[0]
    return Call(numbers(t, len(inside)), AT, WINDOW[0], inside)


def shuffled(t: str) -> Call:
    return Call(AT[distinct(COUNT, COUNT)], *sparse(t)[1:])


recipe("SparseAdd", lambda t: Call(*pair(t), I(0, {"complex64": "float32", "complex128": "float64"}.get(t, t))))
recipe("SparseAddGrad", add_gradient)
recipe("SparseSparseMaximum SparseSparseMinimum", lambda t: Call(*pair(t)))
recipe(
    "SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul SparseTensorDenseAdd",
    lambda t: Call(*sparse(t), positive(t, *M)),
)
recipe("SparseTensorDenseMatMul", lambda t: Call(*sparse(t, 10000), numbers(t, M[1], 64)))
recipe(
    "SparseReduceMax SparseReduceMaxSparse SparseReduceSum SparseReduceSumSparse", lambda t: Call(*sparse(t), I([1]))
)
recipe("SparseSoftmax SerializeManySparse SerializeSparse SetSize", lambda t: Call(*sparse(t)))
recipe(
    "DeserializeManySparse DeserializeSparse",
    lambda t: Call(*result("SerializeManySparse", *sparse(t)), dtype=t),
    "dtype",
)
recipe("SparseConcat", lambda t: Call(*map(list, zip(sparse(t), sparse(t, draw=1))), concat_dim=1))
recipe("SparseSplit", lambda t: Call(longs(1), *sparse(t), num_split=4))
recipe("SparseSlice", lambda t: Call(*sparse(t), *WINDOW))
recipe("SparseSliceGrad", slice_gradient)
recipe("SparseReorder", shuffled)
recipe("SparseReshape", lambda t: Call(AT, SHAPE, longs([40, 100, 100])))
recipe("SparseToDense", lambda t: Call(AT, SHAPE, numbers(t, COUNT), I(0, t)))
recipe("SparseFillEmptyRows", lambda t: Call(AT * [2, 1], numbers(t, COUNT), SHAPE * 2, I(0, t)))
recipe(
    "SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad", lambda t: Call(longs(np.arange(COUNT)), numbers(t, COUNT + 400))
)
recipe("SparseBincount", lambda t: Call(AT, indices(100, COUNT), SHAPE, I(100), positive(t, COUNT)))
recipe("SparseCountSparseOutput", lambda t: Call(*sparse(t), longs([]), binary_output=False))
recipe("EditDistance", lambda t: Call(*[v for i in (0, 1) for v in (AT, numbers(t, COUNT, draw=i), SHAPE)]))
UNION = {"set_operation": "union"}
recipe("DenseToDenseSetOperation", lambda t: Call(numbers(t, 400, 50), numbers(t, 400, 50, draw=1), **UNION))
recipe("DenseToSparseSetOperation", lambda t: Call(numbers(t, 400, 50), *sparse(t), **UNION))
recipe("SparseToSparseSetOperation", lambda t: Call(*pair(t), **UNION))

COLUMNS = (
    [entries(2000, 0)],
    [numbers("string", 2000)],
    [SHAPE],
    [numbers("string", 400, 4), numbers("string", 400, 3)],
)
HASHED = {"hashed_output": True, "num_buckets": 10000, "hash_key": 7}
recipe("SparseCross", lambda t: Call(*COLUMNS, **HASHED, out_type="int64", internal_type="string"), "none")
recipe("SparseCrossV2", lambda t: Call(*COLUMNS, I(b"_X_", "string")), "none")
recipe("SparseCrossHashed", lambda t: Call(*COLUMNS, longs(10000), np.array(False), longs([1, 2])), "none")
recipe(
    "RaggedCross",
    lambda t: Call(
        COLUMNS[1], [splits(400, 2000)], [], [], [], COLUMNS[3],
        input_order="RDD", out_values_type="int64", out_row_splits_type="int64", **HASHED,
    ),
    "none",
)  # fmt: skip

recipe("RaggedBincount", lambda t: Call(ROWS, indices(20, COUNT), I(20), positive(t, COUNT)))
recipe("RaggedCountSparseOutput", lambda t: Call(ROWS, numbers(t, COUNT), longs([]), binary_output=False))
recipe(
    "RaggedFillEmptyRows", lambda t: Call(ascending(4000, COUNT, "int64") * 2, numbers(t, COUNT), longs(8000), I(0, t))
)
recipe("RaggedGather", lambda t: Call([ROWS], numbers(t, COUNT), indices(4000, 8000), OUTPUT_RAGGED_RANK=1), "Tvalues")
recipe("RaggedRange", lambda t: Call(I(0, t), I(indices(40, 10000), t), I(1, t)))
recipe("RaggedTensorToSparse", lambda t: Call([ROWS], numbers(t, COUNT)))
recipe(
    "RaggedTensorToTensor",
    lambda t: Call(longs(-1), numbers(t, COUNT), I(0, t), [ROWS], row_partition_types=["ROW_SPLITS"]),
)
