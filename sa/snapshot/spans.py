"""Sets of addresses, as sorted lists of spans that do not touch."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from sa.target.memory import PAGE, Span


def merged(spans: Iterable[Span], gap: int = 0) -> list[Span]:
    """Spans that lie at most `gap` apart become one."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1] + gap:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        elif start < end:
            result.append((start, end))
    return result


def without(spans: Iterable[Span], holes: list[Span]) -> Iterator[Span]:
    for start, end in spans:
        index = bisect_right(holes, start, key=lambda hole: hole[1])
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
