"""Folding a stack that repeats itself."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from sa.stacks.results import JavaFrame, NativeFrame

_LONGEST_CYCLE = 64
_LEAST_TIMES, _LEAST_FRAMES = 3, 8
_MAX_UNFOLDED = 2000  # frames; no reader gets further


class Recursion(NamedTuple):
    """A cycle of functions that follows itself in a stack."""

    start: int  # the index of its newest frame
    length: int  # of one cycle, in frames
    times: int

    @property
    def end(self) -> int:
        return self.start + self.length * self.times

    def __str__(self) -> str:
        what = "this frame" if self.length == 1 else f"these {self.length} frames"
        return f"... {what} {self.times:,} times in all"


def recursions_in(frames: Sequence[JavaFrame | NativeFrame]) -> list[Recursion]:
    functions = list(map(_function, frames))
    found, at = [], 0
    for _ in range(_MAX_UNFOLDED):
        cycles = (_repeats(functions, at, length) for length in range(1, _LONGEST_CYCLE + 1))
        worthwhile = (
            each for each in cycles if each.times >= _LEAST_TIMES and each.end - at >= _LEAST_FRAMES
        )
        if cycle := next(worthwhile, None):
            found.append(cycle)
        if (at := cycle.end if cycle else at + 1) >= len(frames):
            break
    return found


def folded(
    frames: Sequence[JavaFrame | NativeFrame], recursions: list[Recursion]
) -> Iterator[JavaFrame | NativeFrame | Recursion]:
    """Each recursion as one cycle of frames, followed by itself."""
    at = 0
    for each in recursions:
        yield from frames[at : each.start + each.length]
        yield each
        at = each.end
    yield from frames[at:]


def _function(frame: JavaFrame | NativeFrame) -> Hashable:
    if isinstance(frame, JavaFrame):
        return frame.method
    return frame.pc if frame.symbol_offset is None else frame.pc - frame.symbol_offset


def _repeats(functions: list[Hashable], start: int, length: int) -> Recursion:
    cycle, end = functions[start : start + length], start + length
    while end < len(functions) and functions[end : end + length] == cycle:
        end += length
    return Recursion(start, length, (end - start) // length)
