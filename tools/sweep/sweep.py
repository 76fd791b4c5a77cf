"""Times every op of docs/reference/ops.md at one large size, in each of its dtypes, beside TensorFlow.

It prints a line for each op and dtype, whose ratio is TensorFlow's time over Runnel's, and then lists the slowest. It
also says where the answers differ. Run it with a Python that has TensorFlow, on a testee built from internal/testee.

TensorFlow's times include the call from Python, and Runnel's are taken inside the testee. So the summary is given again
with the time of an empty call taken from TensorFlow's.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import tensorflow as tf
from recipe import BOOK, Recipe
from work import Json, decode, prepare

OPS = Path(__file__).parents[2] / "docs/reference/ops.md"
SECONDS, FEWEST_RUNS, MOST_RUNS = 0.01, 3, 30  # for one engine on one row
TOLERANCES = {"float16": 0.05, "bfloat16": 0.3, "float64": 1e-6, "complex128": 1e-6}
TOLERANCE = 2e-3


@dataclass
class Row:
    name: str
    theirs: float  # seconds
    ours: float
    remark: str
    idle: float  # the part of theirs that an empty call takes

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def without_call(self) -> "Row":
        """A tenth stays, since for work that costs nothing the difference is only noise."""
        return replace(self, theirs=max(self.theirs - self.idle, self.theirs / 10), idle=0)

    def __str__(self) -> str:
        return f"{self.name:58}{self.theirs * 1e6:10.1f} us{self.ours * 1e6:10.1f} us{self.ratio:8.2f}x  {self.remark}"


def listed_ops() -> dict[str, dict[str, list[str]]]:
    """Returns the dtypes of each type attribute of each op."""
    head, table = OPS.read_text().split("\n## ")[:2]
    groups = {name: members.split() for name, members in re.findall(r"^\| (\w+) \| (.*) \|$", head, re.MULTILINE)}
    return {
        op: {
            attr: [dtype for word in words.split() for dtype in groups.get(word, [word])]
            for attr, words in re.findall(r"`(\w+)`: ([^;]*)", dtypes)
        }
        for op, dtypes in re.findall(r"^\| ([A-Z]\w*) \| (.*?) \|", table, re.MULTILINE)
    }


def swept(recipe: Recipe, attrs: dict[str, list[str]]) -> list[str]:
    """Quantized dtypes share the integers' kernels, so they count only where an op has no other."""
    attr = recipe.over or ("T" if "T" in attrs else next(iter(attrs), ""))
    dtypes = [d for d in attrs.get(attr, [""]) if d not in ("resource", "variant")]
    return [d for d in dtypes if not d.startswith("q")] or dtypes


def timed(run: Callable[[], object]) -> tuple[float, int]:
    """Returns TensorFlow's median time, and how many runs it took."""
    times: list[float] = []
    while len(times) < FEWEST_RUNS or (sum(times) < SECONDS and len(times) < MOST_RUNS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times), len(times)


def difference(got: np.ndarray, want: tf.Tensor) -> str:
    expected = np.asarray(want.numpy(), got.dtype if want.dtype == tf.string else None)
    if got.shape != expected.shape:
        return f"has the shape {got.shape}, not {expected.shape}"
    if got.tobytes() == expected.tobytes():
        return ""
    if not want.dtype.is_floating and not want.dtype.is_complex:
        wrong = got != expected.view(got.dtype) if want.dtype.is_quantized else got != expected
    else:
        a, b = (x.astype(np.complex128 if want.dtype.is_complex else np.float64) for x in (got, expected))
        tolerance = TOLERANCES.get(want.dtype.name, TOLERANCE)
        wrong = ~np.isclose(a, b, tolerance, tolerance * np.abs(np.nan_to_num(b, posinf=0, neginf=0)).mean(), True)
    return f"differs in {np.sum(wrong)} of {got.size} elements" if np.any(wrong) else ""


class Testee:
    def __init__(self, path: str, threads: int) -> None:
        env = os.environ | {"GOMAXPROCS": str(threads)}
        self.process = subprocess.Popen(
            [path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, pipesize=1 << 20
        )

    def ask(self, request: Json, runs: int) -> tuple[list[np.ndarray], float]:
        """Returns the outputs and the median time."""
        assert self.process.stdin and self.process.stdout
        head = {"id": "sweep", "mode": "default", "time": {"warmup": 1 + runs // 4, "runs": runs, "inner": 1}}
        self.process.stdin.write(json.dumps(head | request).encode() + b"\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        (result,) = answer.get("results", [answer])
        if result.get("error"):
            raise ValueError(result["error"]["message"])
        outputs = result["outputs"]
        tensors = [outputs[name] for name in sorted(outputs)] if isinstance(outputs, dict) else outputs
        return [decode(tensor) for tensor in tensors], statistics.median(answer["nanos"]) / 1e9


def measure(testee: Testee, op: str, recipe: Recipe, dtype: str, name: str) -> Row | str:
    """Returns why not, if TensorFlow cannot do the work."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            work = prepare(op, recipe.make(dtype), folder)
            wants = tf.nest.flatten(work.run())
        except (tf.errors.OpError, TypeError, ValueError) as error:
            return " ".join(re.sub(r"\{\{.*?\}\}", "", str(error)).split())[:120]
        theirs, runs = timed(work.run)
        idle, _ = timed(work.idle)
        gots, ours = testee.ask(work.request(), runs)
    remarks = [(i, difference(got, want)) for i, (got, want) in enumerate(zip(gots[: recipe.checked], wants))]
    remarks += [(i, "is missing") for i in range(len(gots), len(wants))]
    return Row(name, theirs, ours, "; ".join(f"output {i} {remark}" for i, remark in remarks if remark), idle)


def sweep(options: argparse.Namespace, failures: list[str]) -> Iterator[Row]:
    testee = Testee(options.testee, options.threads)
    for op, attrs in listed_ops().items():
        if op not in BOOK.recipes and op not in BOOK.exempt:
            failures.append(f"{op} has neither a recipe nor an exemption")
        for recipe in BOOK.recipes.get(op, []):
            for dtype in swept(recipe, attrs):
                name = "/".join(filter(None, [op, recipe.over if len(BOOK.recipes[op]) > 1 else "", dtype]))
                if not re.search(options.only, name):
                    continue
                try:
                    row = measure(testee, op, recipe, dtype, name)
                except ValueError as error:
                    failures.append(f"{name} FAILED: {error}")
                    continue
                print(row if isinstance(row, Row) else f"{name:58}not in TensorFlow: {row}", flush=True)
                if isinstance(row, Row):
                    yield row


def summary(rows: list[Row], floor: float) -> str:
    mean, behind = statistics.geometric_mean(row.ratio for row in rows), sum(row.ratio < floor for row in rows)
    return f"{len(rows)} rows, with a geometric mean of {mean:.2f}x; {behind} are under {floor}x"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("testee")
    parser.add_argument("--only", metavar="REGEXP", default="", help="searched for in names such as Add/int32")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--floor", type=float, default=0.5, help="the least ratio for exit status 0")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    tf.config.threading.set_intra_op_parallelism_threads(options.threads)
    tf.config.threading.set_inter_op_parallelism_threads(options.threads)
    tf.get_logger().setLevel("ERROR")
    import recipes  # noqa: F401  (it runs ops, so the threads are set first)

    failures: list[str] = []
    rows = sorted(sweep(options, failures), key=lambda row: row.ratio)
    behind = [row for row in rows if row.ratio < options.floor]
    print("\nslowest:", *(rows[: max(10, len(behind))]), *failures, sep="\n")
    if differing := [row for row in rows if row.remark]:
        print("\nwith other answers:", *differing, sep="\n")
    if rows:
        print(summary(rows, options.floor))
        print("without the call from Python:", summary([row.without_call() for row in rows], options.floor))
    return int(bool(failures or behind or not rows))


if __name__ == "__main__":
    sys.exit(main())
