"""How an op is called at a large size."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Variable:
    """An input that is the handle of a variable with this value."""

    value: np.ndarray


@dataclass
class Table:
    """An input that is the handle of a mutable table with these contents."""

    keys: np.ndarray
    values: np.ndarray


@dataclass
class Items:
    """An input that is a tensor list of these rows. Making it is timed too, and so is stacking a list that results."""

    rows: np.ndarray


class Call:
    """An op's inputs, one for each argument, and the attributes that do not follow from them."""

    def __init__(self, *inputs: Any, **attrs: Any) -> None:
        self.inputs, self.attrs = inputs, attrs


@dataclass
class Recipe:
    make: Callable[[str], Call]  # given a dtype
    over: str  # the type attribute that is swept; if empty, the op's first
    checked: int | None  # how many outputs have values that are determined


@dataclass
class Book:
    recipes: dict[str, list[Recipe]] = field(default_factory=dict)
    exempt: dict[str, str] = field(default_factory=dict)  # why an op is not timed


BOOK = Book()


def recipe(ops: str, make: Callable[[str], Call], over: str = "", checked: int | None = None) -> None:
    for op in ops.split():
        BOOK.recipes.setdefault(op, []).append(Recipe(make, over, checked))


def exempt(reason: str, ops: str) -> None:
    BOOK.exempt |= dict.fromkeys(ops.split(), reason)
