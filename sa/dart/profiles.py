"""What unoptimized code records: edge counters, and an inline cache at each call."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sa.dart.functions import DartFunction, Found
from sa.dart.heap import Heap, smi
from sa.dart.positions import decode_descriptors, descriptor_tables
from sa.dart.records import Array, ICData
from sa.target.memory import Row
from sa.types import TypeDatabase


class Receiver(NamedTuple):
    class_name: str | None
    calls: int
    arguments: dict[str | None, int]  # for an operator, the calls by the class of its argument


class CallSite(NamedTuple):
    deopt_id: int
    line: int | None
    selector: str | None  # the name that is called
    is_static: bool
    is_megamorphic: bool  # the call has left its inline cache, so its counts are lower bounds
    calls: int | None
    receivers: list[Receiver]  # most frequent first; none for a static call


class Profile(NamedTuple):
    function: DartFunction
    edges: list[int] | None  # one for each basic block; empty if the VM does not count them
    sites: list[CallSite]


class Trap(NamedTuple):
    deopt_id: int
    line: int | None
    selector: str | None
    reason: str


class DeoptHistory(NamedTuple):
    function: DartFunction  # has the count
    traps: list[Trap]


class _Cache(NamedTuple):
    selector: int
    entries: int
    deopt_id: int
    state: int


class _Recorded(NamedTuple):
    found: Found
    edge_array: int
    caches: list[_Cache]


class _StateBits:
    """The parts of ICData::state_bits_."""

    def __init__(self, types: TypeDatabase) -> None:
        self.classes_tested = types.constant("ICData::kNumArgsMask")
        self.tracks_exactness = 1 << types.constant("ICData::kExactnessBit")
        self.static = types.constant("ICData::kRebindRuleMask")
        self.megamorphic = 1 << self.static.bit_length()
        self.first_reason = 1 << types.constant("ICData::kDeoptReasonShift")

    def checks(self, state: int, entries: Row) -> Iterator[tuple[list[int], int]]:
        """The class ids and the count of each entry. The last entry only marks the end."""
        tested = state & self.classes_tested
        stride = tested + 2 + bool(state & self.tracks_exactness)
        for at in range(0, len(entries) - 2 * stride + 1, stride):
            yield [smi(word) for word in entries[at : at + tested]], smi(entries[at + tested])


def read_profiles(heap: Heap, functions: list[Found]) -> list[Profile]:
    """The profiles of those that have run, and so have one."""
    recorded = _recorded(heap, functions)
    bits = _StateBits(heap.vm.types)
    caches = [cache for each in recorded for cache in each.caches]
    edges = {heap.null: (), **heap.arrays(each.edge_array for each in recorded)}
    entries = heap.arrays(cache.entries for cache in caches)
    checks = {
        cache: list(bits.checks(cache.state, entries[cache.entries]))
        for cache in caches
        if cache.entries in entries
    }
    class_names = heap.class_names(c for rows in checks.values() for ids, _ in rows for c in ids)
    selectors = heap.names(cache.selector for cache in caches)

    def site(cache: _Cache, line: int | None) -> CallSite:
        rows, is_static = checks.get(cache), bool(cache.state & bits.static)
        return CallSite(
            cache.deopt_id,
            line,
            selectors.get(cache.selector),
            is_static,
            bool(cache.state & bits.megamorphic),
            None if rows is None else sum(count for _, count in rows),
            _receivers(rows, class_names) if rows and not is_static else [],
        )

    return [
        Profile(
            each.found.function,
            list(map(smi, edges[each.edge_array])) if each.edge_array in edges else None,
            [site(cache, lines.get(cache.deopt_id)) for cache in each.caches],
        )
        for each, lines in zip(recorded, _lines(heap, recorded), strict=True)
    ]


def read_deopts(heap: Heap, functions: list[Found], reasons: list[str]) -> list[DeoptHistory]:
    """The history of those that have one. `reasons` are those that an inline cache has bits for."""
    first = _StateBits(heap.vm.types).first_reason
    bits = {first << number: reason for number, reason in enumerate(reasons)}
    any_reason = sum(bits)
    recorded = [
        each._replace(caches=marked)
        for each in _recorded(heap, functions)
        if (marked := [cache for cache in each.caches if cache.state & any_reason])
    ]
    selectors = heap.names(cache.selector for each in recorded for cache in each.caches)
    traps = {
        id(each.found): [
            Trap(cache.deopt_id, lines.get(cache.deopt_id), selectors.get(cache.selector), reason)
            for cache in each.caches
            for bit, reason in bits.items()
            if cache.state & bit
        ]
        for each, lines in zip(recorded, _lines(heap, recorded), strict=True)
    }
    return [
        DeoptHistory(each.function, traps.get(id(each), []))
        for each in functions
        if each.function.deoptimizations or id(each) in traps
    ]


def _recorded(heap: Heap, functions: list[Found]) -> list[_Recorded]:
    """A function's ic_data_array begins with its edge counters, and ends with its caches."""
    first_cache = heap.vm.types.constant("Function::kFirstICData")
    arrays = heap.arrays(heap.only(Array, (each.ic_data_array for each in functions)))
    pointers = (pointer for array in arrays.values() for pointer in array[first_cache:])
    fields = ICData.selector, ICData.entries, ICData.deopt_id, ICData.state_bits
    rows = heap.load(ICData, pointers, *fields)
    return [
        _Recorded(
            each, array[0], [_Cache._make(rows[at]) for at in array[first_cache:] if at in rows]
        )
        for each in functions
        if (array := arrays.get(each.ic_data_array))
    ]


def _lines(heap: Heap, recorded: list[_Recorded]) -> Iterator[dict[int, int | None]]:
    """For each function, the source line of each deopt id."""
    tables = descriptor_tables(heap, (e.found.unoptimized_code for e in recorded if e.caches))
    for found, _, _ in recorded:
        yield {
            descriptor.deopt_id: found.source.line_of(descriptor.position)
            for descriptor in decode_descriptors(tables.get(found.unoptimized_code, b""))
            if descriptor.position >= 0
        }


def _receivers(checks: list[tuple[list[int], int]], names: dict[int, str]) -> list[Receiver]:
    calls: Counter[int] = Counter()
    arguments: dict[int, dict[str | None, int]] = {}
    for class_ids, count in checks:
        for receiver in class_ids[:1]:
            calls[receiver] += count
            seen = arguments.setdefault(receiver, {})
            for name in map(names.get, class_ids[1:]):
                seen[name] = seen.get(name, 0) + count
    return [
        Receiver(names.get(each), count, arguments[each]) for each, count in calls.most_common()
    ]
