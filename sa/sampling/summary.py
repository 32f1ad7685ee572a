"""A recording's time by method."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from sa.oops.method_names import MethodName
from sa.sampling.results import SampledFrame, SampledStack

T = TypeVar("T")
_JDK = ("java.", "jdk.", "sun.")


class MethodTime(NamedTuple):
    """The samples of one Java method, or of one function or stub."""

    method: MethodName | None
    symbol: str | None  # where it is no Java method
    library: str | None
    own: int  # with it as the newest frame
    total: int  # with it anywhere on the stack
    line: int | None  # that has most of its own samples or, if it has none, of the others
    tier: int | None  # likewise
    is_inlined: bool  # likewise


def method_times(stacks: Iterable[SampledStack]) -> list[MethodTime]:
    """The most `own` samples first. Time in the kernel is that of the function that called it."""
    # A recording shares its frames among its stacks, and to hash one takes long.
    frames: dict[int, SampledFrame] = {}
    owner_of: dict[int, int] = {}
    owners: dict[object, int] = {}
    own, anywhere, totals = Counter[int](), Counter[int](), Counter[int]()
    for stack in stacks:
        present = dict(zip(map(id, stack.frames), stack.frames, strict=True))
        for key in set(present).difference(frames):
            frame = frames[key] = present[key]
            owner_of[key] = owners.setdefault(frame.method or frame[-2:], len(owners))
        if (
            newest := [frame for frame in stack.frames[:2] if frame.kind != "kernel"]
            or stack.frames
        ):
            own[id(newest[0])] += stack.hits
        _add(anywhere, present.keys(), stack.hits)
        _add(totals, set(map(owner_of.__getitem__, present)), stack.hits)
    by_owner: dict[int, list[int]] = defaultdict(list)
    for key, owner in owner_of.items():
        by_owner[owner].append(key)
    times = []
    for owner, keys in by_owner.items():
        hits = sum(own[key] for key in keys)
        weighted = [(frames[key], (own if hits else anywhere)[key]) for key in keys]
        first = weighted[0][0]
        if first.kind != "gap" or hits:
            line = _commonest((frame.line, weight) for frame, weight in weighted)
            tier, kind = _commonest(((it.tier, it.kind), weight) for it, weight in weighted)
            symbol = None if first.method else first.name
            place = line, tier, kind == "inlined"
            times.append(
                MethodTime(first.method, symbol, first.library, hits, totals[owner], *place)
            )
    return sorted(times, key=lambda each: (-each.own, -each.total))


def outside_jdk(frames: tuple[SampledFrame, ...]) -> tuple[SampledFrame, ...]:
    """From the newest frame that is not the JDK's, if there is one."""
    for index, frame in enumerate(frames):
        if frame.method and not frame.method.class_name.startswith(_JDK):
            return frames[index:]
    return frames


def _add(counter: Counter[int], keys: Iterable[int], hits: int) -> None:
    counter.update(keys if hits == 1 else dict.fromkeys(keys, hits))  # the first is much faster


def _commonest(weighted: Iterable[tuple[T, int]]) -> T:
    sums: Counter[T] = Counter()
    for value, weight in weighted:
        sums[value] += weight
    return sums.most_common(1)[0][0]
