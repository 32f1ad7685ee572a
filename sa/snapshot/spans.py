"""Sets of addresses, as arrays with a row for each span: its start and its end."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sa.target.memory import Span

Numbers = NDArray[np.int64]
Spans = NDArray[np.int64]
_LIMIT = 1 << 62  # no user address is as high, and sums of two do not overflow


def numbers(values: Iterable[int]) -> Numbers:
    """Words of the target. Those with the top bit set are negative, and so in no span."""
    return np.fromiter(values, np.uint64).view(np.int64)


def spans_of(pairs: Iterable[Span]) -> Spans:
    sound = [pair for pair in pairs if 0 < pair[0] < pair[1] < _LIMIT]
    return np.array(sound, np.int64).reshape(-1, 2)


def sized(starts: Numbers, sizes: ArrayLike) -> Spans:
    """The spans at these addresses, less those at null."""
    spans = np.column_stack((starts, starts + np.asarray(sizes)))
    return spans[(starts > 0) & (starts < _LIMIT)]


def merged(*parts: Spans, gap: int = 0) -> Spans:
    """The union in order, in which spans that lie at most `gap` apart are one."""
    spans = np.concatenate([spans_of(()), *parts])
    spans = spans[spans[:, 0] < spans[:, 1]]
    if not len(spans):
        return spans
    starts, ends = np.sort(spans[:, 0]), np.sort(spans[:, 1])
    is_break = starts[1:] > ends[:-1] + gap
    return np.column_stack((starts[np.append(True, is_break)], ends[np.append(is_break, True)]))


def aligned(spans: Spans, unit: int) -> Spans:
    """Widened to whole units."""
    return merged(spans + np.array([0, unit - 1]) & -unit)


def steps(firsts: Numbers, counts: Numbers, stride: int = 1) -> Numbers:
    """Each first value and those that follow it, such as the addresses of arrays' elements."""
    before = np.cumsum(counts) - counts
    values: Numbers = np.repeat(firsts - stride * before, counts)
    values += stride * np.arange(len(values))
    return values


def within(spans: Spans, bounds: Spans) -> Spans:
    """The parts of spans that lie inside the bounds, which are in order and do not overlap."""
    first = np.searchsorted(bounds[:, 1], spans[:, 0], "right")
    counts = np.maximum(np.searchsorted(bounds[:, 0], spans[:, 1]) - first, 0)
    ours, theirs = np.repeat(spans, counts, axis=0), bounds[steps(first, counts)]
    return np.column_stack(
        (np.maximum(ours[:, 0], theirs[:, 0]), np.minimum(ours[:, 1], theirs[:, 1]))
    )


def without(spans: Spans, holes: Spans) -> Spans:
    """The holes are merged."""
    return within(spans, np.concatenate(([0], holes.ravel(), [_LIMIT])).reshape(-1, 2))


def index_in(spans: Spans, addresses: Numbers, size: int = 1) -> Numbers:
    """For each address, which of these merged spans holds `size` bytes there, or -1."""
    if not len(spans):
        return np.full(len(addresses), -1)
    index = np.searchsorted(np.ascontiguousarray(spans[:, 0]), addresses, "right") - 1
    return np.where(addresses <= spans[index, 1] - size, index, -1)


def inside(spans: Spans, addresses: Numbers) -> Numbers:
    return addresses[index_in(spans, addresses) >= 0]


def distinct(values: Numbers) -> Numbers:
    """In order, and without null."""
    ordered = np.sort(values[values != 0])
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


def in_parts(spans: Spans, size: int) -> list[Spans]:
    """Merged spans, cut into groups of less than twice `size` bytes. It is a power of two."""
    parts = cut(spans, size)
    ends = np.cumsum(parts[:, 1] - parts[:, 0])
    groups = np.split(parts, np.flatnonzero(np.diff(ends // size)) + 1)
    return [merged(group) for group in groups if len(group)]


def cut(spans: Spans, size: int) -> Spans:
    """Merged spans, cut at every multiple of `size`."""
    blocks = aligned(spans, size)
    starts = steps(blocks[:, 0], (blocks[:, 1] - blocks[:, 0]) // size, size)
    return within(spans, np.column_stack((starts, starts + size)))


def total(spans: Spans) -> int:
    return int((spans[:, 1] - spans[:, 0]).sum())
