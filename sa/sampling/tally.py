"""Counts by stack, in memory that has a limit however long the recording is.

Beyond the limit the rarest stacks are merged in pairs of neighbours, which mostly share their
thread and their newest frames. One of the two gets both counts, by a lot that is weighted with
them. So the total stays exact, and no method's share is biased.
"""

import random
import re
from array import array
from collections import Counter
from itertools import chain, groupby
from typing import NamedTuple

from sa.sampling.labels import BROKEN, CUT, IN_HEAP, Frames
from sa.sampling.results import Ending, SampledFrame, SampledStack, State, ThreadKind
from sa.sampling.threads import SampledThread

MAX_STACKS = 1 << 15
_COLLECTS = re.compile(r"VM_\w*(Collect|GC|G1|Shenandoah|CMS)\w*::doit")


class _Key(NamedTuple):
    thread: SampledThread
    state: State
    labels: bytes


class StackTally:
    def __init__(self, limit: int = MAX_STACKS) -> None:
        self.is_thinned = False
        self._limit = limit
        self._hits: dict[_Key, int] = {}
        self._random = random.Random(0)

    def add(self, thread: SampledThread, state: State, labels: bytes, hits: int) -> None:
        key = _Key(thread, state, labels)
        self._hits[key] = self._hits.get(key, 0) + hits
        if len(self._hits) > self._limit:
            self._thin()

    def stacks(self, frames_of: list[Frames]) -> list[SampledStack]:
        """The most frequent first. Threads of one name count as one."""
        merged: Counter[tuple[str, ThreadKind, State, bytes]] = Counter()
        for (thread, state, labels), hits in self._hits.items():
            merged[thread.name, thread.kind, state, labels] += hits
        stacks = []
        for (name, kind, state, packed), hits in merged.most_common():
            numbers = array("I", packed)
            frames = tuple(chain.from_iterable(map(frames_of.__getitem__, numbers)))
            if kind != "java":
                frames, kind = _without_repeated_unknowns(frames), _kind_of(kind, frames)
            stacks.append(SampledStack(name, kind, state, hits, _ending(numbers), frames))
        return stacks

    def _thin(self) -> None:
        self.is_thinned = True
        hits = self._hits
        rare = sorted(hits, key=hits.__getitem__)[: len(hits) // 2]
        rare.sort(key=lambda key: (key.state, key.thread.kind, key.thread.name, key.labels))
        for first, second in zip(rare[::2], rare[1::2], strict=False):
            own, both = hits[first], hits.pop(first) + hits.pop(second)
            hits[first if self._random.randrange(both) < own else second] = both


def pack(labels: list[int]) -> bytes:
    return array("I", labels).tobytes()


def _ending(labels: "array[int]") -> Ending:
    if not labels or labels[-1] == BROKEN:
        return "broken"
    return "cut" if labels[-1] == CUT or IN_HEAP in labels else "whole"


def _kind_of(kind: ThreadKind, frames: tuple[SampledFrame, ...]) -> ThreadKind:
    """The VM's thread may collect by itself, and a Java thread may have left the VM's list."""
    if kind == "vm" and any(_COLLECTS.match(frame.symbol or "") for frame in frames):
        return "collector"
    return "java" if kind in ("native", "vm") and any(frame.method for frame in frames) else kind


def _without_repeated_unknowns(frames: tuple[SampledFrame, ...]) -> tuple[SampledFrame, ...]:
    """A stripped library's frames all read the same."""
    if all(frame.symbol for frame in frames):
        return frames
    runs = ((frame, list(run)) for frame, run in groupby(frames))
    return tuple(each for it, run in runs for each in (run if it.symbol or it.method else [it]))
