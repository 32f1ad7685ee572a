"""Making results from columns, with no step in Python for each row."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sa.target.columns import Column, Mask

T = TypeVar("T", bound=tuple[Any, ...])
Objects = NDArray[np.object_]


def results(kind: type[T], /, **fields: object) -> Iterable[T]:
    """A NamedTuple for each row. A field is an array or a list, or else one value for all."""
    given = kind._field_defaults | fields  # type: ignore[attr-defined]
    values = [_each(given[name]) for name in kind._fields]  # type: ignore[attr-defined]
    return map(tuple.__new__, repeat(kind), zip(*values, strict=False))


def _each(value: object) -> Iterable[object]:
    if isinstance(value, np.ndarray):
        return value.tolist()  # type: ignore[no-any-return]
    return value if isinstance(value, list) else repeat(value)


def objects(values: Iterable[object]) -> Objects:
    """Unlike `np.array`, this does not look into tuples."""
    return np.fromiter(values, object)


def optional(values: Column, is_known: Mask) -> Objects:
    """With None for the others."""
    found = values.astype(object)
    found[~is_known] = None
    return found


def groups(items: Sequence[T], sizes: Column) -> list[tuple[T, ...]]:
    """The items in order, so many in each."""
    whole, ends = tuple(items), np.cumsum(sizes).tolist()
    return [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]
