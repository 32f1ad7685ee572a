"""Sets of addresses, as sorted lists of spans that do not touch."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter

from sa.target.memory import PAGE, Span

_START, _END = itemgetter(0), itemgetter(1)


def merged(spans: Iterable[Span], gap: int = 0) -> list[Span]:
    """Spans that lie at most `gap` apart become one."""
    result: list[Span] = []
    first, last = 0, -1 - gap
    for start, end in sorted(spans, key=_START):
        if start >= end:
            continue
        if start > last + gap:
            result.append((first, last))
            first = start
        if end > last:
            last = end
    return [*result, (first, last)][1:]


def without(spans: Iterable[Span], holes: list[Span]) -> Iterator[Span]:
    for start, end in spans:
        index = bisect_right(holes, start, key=_END)
        while index < len(holes) and holes[index][0] < end:
            if start < holes[index][0]:
                yield start, holes[index][0]
            start = holes[index][1]
            index += 1
        if start < end:
            yield start, end


def within(spans: Iterable[Span], bounds: list[Span]) -> Iterator[Span]:
    return without(spans, list(without([(0, 1 << 64)], bounds)))


def whole_pages(spans: Iterable[Span]) -> Iterator[Span]:
    return ((start & -PAGE, end + PAGE - 1 & -PAGE) for start, end in spans)
