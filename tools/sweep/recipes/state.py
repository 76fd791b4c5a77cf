"""Variables, optimizers, tables and tensor lists."""

import numpy as np
from recipe import Call, Items, Table, Variable, recipe
from tensorflow.python.framework import op_def_registry
from values import MATRIX, distinct, exactly, longs, numbers, positive, vocabulary

M, I = MATRIX, exactly
ROWS, SOME = (6000, 64), distinct(6000, 3000)


def update(op: str, t: str) -> Call:
    """An optimizer's inputs, by their names."""
    named = {"indices": SOME, "global_step": longs(3), "lr_power": I(-0.5, t), "l1": I(0.01, t)}
    named["grad"] = named["delta"] = numbers(t, len(SOME) if "Sparse" in op else ROWS[0], ROWS[1])
    named["ms"] = Variable(I(np.ones(ROWS), t))

    def value(name: str, is_variable: bool) -> object:
        return named.get(name, Variable(positive(t, *ROWS)) if is_variable else I(0.1, t))

    return Call(*(value(a.name, not a.type_attr) for a in op_def_registry.get(op).input_arg))


BOTH = """Adadelta Adagrad AdagradDA AdagradV2 CenteredRMSProp Ftrl FtrlV2 KerasMomentum Momentum ProximalAdagrad
    ProximalGradientDescent RMSProp""".split()
for name in [*BOTH, *"AdaMax Adam AdamWithAmsgrad AddSign GradientDescent PowerSign".split()]:
    for op in [f"ResourceApply{name}", f"ResourceSparseApply{name}"][: 1 + (name in BOTH)]:
        recipe(op, lambda t, op=op: update(op, t))


def table(t: str) -> Variable:
    return Variable(positive(t, *ROWS))


def ones(t: str) -> np.ndarray:
    return I(np.ones((len(SOME), ROWS[1])), t)


recipe("AssignAddVariableOp AssignSubVariableOp", lambda t: Call(table(t), numbers(t, *ROWS)))
recipe("ResourceGather", lambda t: Call(table(t), SOME, dtype=t), "dtype")
recipe("ResourceGatherNd", lambda t: Call(table(t), SOME[:, None], dtype=t), "dtype")
for name in "Add", "Div", "Max", "Min", "Mul", "Sub", "Update":
    recipe(f"ResourceScatter{name}", lambda t: Call(table(t), SOME, ones(t)), "dtype")
for name in "Add", "Max", "Min", "Sub", "Update":
    recipe(f"ResourceScatterNd{name}", lambda t: Call(table(t), SOME[:, None], ones(t)))
recipe("ResourceStridedSliceAssign", lambda t: Call(table(t), I([0]), I([ROWS[0]]), I([2]), ones(t)))


def contents(t: str) -> Table:
    keys = np.unique(vocabulary()) if t == "string" else I(np.arange(20000) * 7, t)
    return Table(keys, I(np.arange(len(keys)), "int32" if t == "int32" else "int64"))


def lookup(t: str) -> Call:
    found = contents(t)
    return Call(found, np.random.default_rng(1).choice(found.keys, 50000), -np.ones((), found.values.dtype))


def removal(t: str) -> Call:
    """Half of the keys stay, or every run after the first would meet an empty table."""
    found = contents(t)
    return Call(found, found.keys[::2])


recipe("LookupTableFindV2", lookup, "Tin")
recipe(
    "LookupTableImportV2 LookupTableInsertV2", lambda t: Call(contents(t), contents(t).keys, contents(t).values), "Tin"
)
recipe("LookupTableRemoveV2", removal, "Tin")
recipe(
    "LookupTableExportV2",
    lambda t: Call(contents(t), Tkeys=t, Tvalues=contents(t).values.dtype.name),
    "Tkeys",
    checked=0,  # in any order
)

ORDER, ROW = distinct(M[0], M[0]), I([M[1]])
ELEMENT = "element_dtype"


def items(t: str) -> Items:
    return Items(numbers(t, *M))


recipe("TensorListFromTensor", lambda t: Call(numbers(t, *M), ROW), ELEMENT)
recipe("TensorListStack", lambda t: Call(items(t), ROW, element_dtype=t), ELEMENT)
recipe("TensorListConcat", lambda t: Call(items(t), element_dtype=t, element_shape=[M[1]]), ELEMENT)
recipe("TensorListConcatV2", lambda t: Call(items(t), ROW, longs([]), element_dtype=t), ELEMENT)
recipe("TensorListGather", lambda t: Call(items(t), ORDER, ROW, element_dtype=t), ELEMENT)
recipe("TensorListScatter", lambda t: Call(numbers(t, *M), ORDER, ROW), ELEMENT)
recipe("TensorListScatterV2", lambda t: Call(numbers(t, *M), ORDER, ROW, I(M[0])), ELEMENT)
recipe("TensorListScatterIntoExistingList", lambda t: Call(items(t), numbers(t, *M, draw=1), ORDER), ELEMENT)
recipe("TensorListSplit", lambda t: Call(numbers(t, M[0] * M[1]), ROW, longs([M[1]] * M[0])), ELEMENT)
