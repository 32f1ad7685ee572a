"""What unoptimized code records: edge counters, and an inline cache at each call.

Code from an app-JIT snapshot goes on counting from what its training run had reached, and the VM
keeps no copy of that start. Such sums are given only under the name `with_training`.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

from sa.dart.code import code_bodies, increments
from sa.dart.functions import ABOUT_FUNCTION, DartFunction, Found, FunctionTable
from sa.dart.heap import Heap
from sa.dart.positions import decode_calls, descriptor_tables
from sa.dart.records import Array, ICData
from sa.dart.snapshots import from_snapshot
from sa.schema import SHOWN, Key, json_form
from sa.types import TypeDatabase


@json_form(calls="count")
class DartReceiver(NamedTuple):
    """A class that came to a call."""

    class_name: str | None
    calls: int
    arguments: dict[str | None, int]  # for an operator, the calls by the class of its argument


@json_form(
    calls="count",
    is_static=Key("kind", via=lambda is_static: "static_call" if is_static else "instance_call"),
)
class DartCallSite(NamedTuple):
    """A call in unoptimized code, with what its inline cache has counted."""

    deopt_id: int
    line: int | None
    selector: str | None  # the name that is called
    is_static: bool
    is_megamorphic: bool  # the call has left its inline cache, so its counts are lower bounds
    calls: int | None  # None if unreadable, or if mixed with a training run's
    receivers: list[DartReceiver]  # most frequent first; none for a static call


class DartCounts(NamedTuple):
    """The counts of a snapshot's training run and of this run together."""

    edges: list[int] | None
    blocks: list[int | None] | None
    sites: list[DartCallSite]


@json_form(**ABOUT_FUNCTION, edges=SHOWN, blocks=SHOWN, sites=SHOWN, with_training=SHOWN)
class DartProfile:
    """What a function's unoptimized code has counted in this run."""

    def __init__(
        self,
        function: DartFunction,
        blocks: list[int | None] | None,
        sites: Callable[[], list[DartCallSite]],
        is_trained: bool,
    ) -> None:
        self.function = function
        # The runs of each basic block, or None for one that has no counter. The list is empty if
        # the VM counts no block, and None if it is unknown.
        self.blocks = None if is_trained and blocks else blocks
        self._blocks, self._decode_sites, self._is_trained = blocks, sites, is_trained

    def __repr__(self) -> str:
        return f"<Profile of {self.function}>"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        sites: Callable[[], list[DartCallSite]] = partial(list, self._decode_sites())
        return DartProfile, (self.function, self._blocks, sites, self._is_trained)

    @property
    def edges(self) -> list[int] | None:
        """The VM's own array: `blocks`, with 0 for a block that has no counter."""
        return _as_stored(self.blocks)

    @cached_property
    def sites(self) -> list[DartCallSite]:
        """They were copied with the edges, so this does not read the VM."""
        if sums := self.with_training:
            return [site._replace(calls=None, receivers=[]) for site in sums.sites]
        return self._decode_sites()

    @cached_property
    def with_training(self) -> DartCounts | None:
        """For code from an app-JIT snapshot, which has no counts of this run alone."""
        if not self._is_trained:
            return None
        return DartCounts(_as_stored(self._blocks), self._blocks, self._decode_sites())


class DartTrap(NamedTuple):
    """A call at which optimized code gave up."""

    deopt_id: int
    line: int | None
    selector: str | None
    reason: str


@json_form(**ABOUT_FUNCTION, decompiles=Key(of="function.deoptimizations"))
class DartDeoptHistory(NamedTuple):
    """The deoptimizations of one function."""

    function: DartFunction  # has the count
    traps: list[DartTrap]
    with_training: list[DartTrap]  # those that may stem from a snapshot's training run instead


class _Cache(NamedTuple):
    selector: int
    entries: int
    deopt_id: int
    state: int


class _Recorded(NamedTuple):
    found: Found
    edge_array: int
    caches: list[_Cache]
    descriptors: bytes
    is_trained: bool

    def lines(self) -> dict[int, int | None]:
        """The source line of each cache, by deopt id."""
        calls = decode_calls(self.descriptors) if self.caches else []
        return {call.deopt_id: self.found.source.line_of(call.position) for call in calls}


class _StateBits:
    """The parts of ICData::state_bits_."""

    def __init__(self, types: TypeDatabase) -> None:
        self.classes_tested = types.constant("ICData::kNumArgsMask")
        self.tracks_exactness = 1 << types.constant("ICData::kExactnessBit")
        self.static = types.constant("ICData::kRebindRuleMask")
        self.megamorphic = 1 << self.static.bit_length()
        self.first_reason = 1 << types.constant("ICData::kDeoptReasonShift")

    def checks(self, state: int, entries: list[int]) -> Iterator[tuple[list[int], int]]:
        """The class ids and the count of each entry. The last entry only marks the end."""
        tested = state & self.classes_tested
        stride = tested + 2 + bool(state & self.tracks_exactness)
        for at in range(0, len(entries) - 2 * stride + 1, stride):
            yield _integers(entries[at : at + tested]), entries[at + tested] >> 1


def read_profiles(heap: Heap, table: FunctionTable) -> list[DartProfile]:
    """The profiles of those that have run, and so have one."""
    return profiles_of(heap, table.with_pointers())


def profiles_of(heap: Heap, functions: list[Found]) -> list[DartProfile]:
    recorded = _recorded(heap, functions)
    bits = _StateBits(heap.vm.types)
    caches = [cache for each in recorded for cache in each.caches]
    arrays = heap.arrays(each.edge_array for each in recorded)
    edges = {heap.null: [], **{pointer: _integers(words) for pointer, words in arrays.items()}}
    bodies = code_bodies(heap, (each.found.unoptimized_code for each in recorded))
    entries = heap.arrays(cache.entries for cache in caches)
    class_names = heap.class_names()
    selectors = heap.names(cache.selector for cache in caches)

    def site(cache: _Cache, lines: dict[int, int | None]) -> DartCallSite:
        is_static = bool(cache.state & bits.static)
        checks = list(bits.checks(cache.state, entries.get(cache.entries, [])))
        return DartCallSite(
            cache.deopt_id,
            lines.get(cache.deopt_id),
            selectors.get(cache.selector),
            is_static,
            bool(cache.state & bits.megamorphic),
            sum(count for _, count in checks) if cache.entries in entries else None,
            [] if is_static else _receivers(checks, class_names),
        )

    def sites(each: _Recorded) -> list[DartCallSite]:
        lines = each.lines()
        return [site(cache, lines) for cache in each.caches]

    def blocks(each: _Recorded) -> list[int | None] | None:
        if (counts := edges.get(each.edge_array)) is None:
            return None
        body = bodies.get(each.found.unoptimized_code)
        counted = {it.edge for it in increments(heap.vm, body.code)} if body else set()
        return [count if count or edge in counted else None for edge, count in enumerate(counts)]

    return [
        DartProfile(each.found.function, blocks(each), partial(sites, each), each.is_trained)
        for each in recorded
    ]


def read_deopts(heap: Heap, table: FunctionTable, reasons: list[str]) -> list[DartDeoptHistory]:
    """The history of those that have one. `reasons` are those that an inline cache has bits for."""
    functions = table.with_pointers()
    first = _StateBits(heap.vm.types).first_reason
    bits = {first << number: reason for number, reason in enumerate(reasons)}
    any_reason = sum(bits)
    recorded = [
        each._replace(caches=marked)
        for each in _recorded(heap, functions)
        if (marked := [cache for cache in each.caches if cache.state & any_reason])
    ]
    selectors = heap.names(cache.selector for each in recorded for cache in each.caches)

    def traps_of(each: _Recorded) -> list[DartTrap]:
        lines = each.lines()
        return [
            DartTrap(
                cache.deopt_id, lines.get(cache.deopt_id), selectors.get(cache.selector), reason
            )
            for cache in each.caches
            for bit, reason in bits.items()
            if cache.state & bit
        ]

    traps = {each.found.pointer: traps_of(each) for each in recorded if not each.is_trained}
    mixed = {each.found.pointer: traps_of(each) for each in recorded if each.is_trained}
    return [
        DartDeoptHistory(each.function, traps.get(each.pointer, []), mixed.get(each.pointer, []))
        for each in functions
        if each.function.deoptimizations or each.pointer in traps or each.pointer in mixed
    ]


def _as_stored(blocks: list[int | None] | None) -> list[int] | None:
    return None if blocks is None else [count or 0 for count in blocks]


def _integers(words: list[int]) -> list[int]:
    """Small integers are stored shifted left by one."""
    return [word >> 1 for word in words]


def _recorded(heap: Heap, functions: list[Found]) -> list[_Recorded]:
    """A function's ic_data_array begins with its edge counters, and ends with its caches."""
    first_cache = heap.vm.types.constant("Function::kFirstICData")
    arrays = heap.arrays(heap.only(Array, (each.ic_data_array for each in functions)))
    pointers = (pointer for array in arrays.values() for pointer in array[first_cache:])
    fields = ICData.selector, ICData.entries, ICData.deopt_id, ICData.state_bits
    rows = heap.load(ICData, pointers, *fields)
    descriptors = descriptor_tables(heap, (each.unoptimized_code for each in functions))
    trained = from_snapshot(heap, (each.unoptimized_code for each in functions))
    return [
        _Recorded(
            each,
            array[0],
            [_Cache._make(rows[at]) for at in array[first_cache:] if at in rows],
            descriptors.get(each.unoptimized_code, b""),
            each.unoptimized_code in trained,
        )
        for each in functions
        if (array := arrays.get(each.ic_data_array))
    ]


def _receivers(checks: list[tuple[list[int], int]], names: dict[int, str]) -> list[DartReceiver]:
    receivers: dict[int, DartReceiver] = {}
    for class_ids, count in checks:
        for class_id in class_ids[:1]:
            _, calls, arguments = receivers.get(class_id) or (None, 0, {})
            for name in map(names.get, class_ids[1:]):
                arguments[name] = arguments.get(name, 0) + count
            receivers[class_id] = DartReceiver(names.get(class_id), calls + count, arguments)
    return sorted(receivers.values(), key=attrgetter("calls"), reverse=True)
