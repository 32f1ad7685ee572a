"""What a replay file says, whether it comes from a compilation in flight or from its nmethod."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sa.hotspot.layouts.ci import replay_dialect
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass, Klass, klass_at
from sa.oops.method import Method
from sa.oops.method_data import TYPE_FLAGS, TYPE_UNKNOWN, Kind, MethodData, profile_layout

EMPTY, IMMATURE, MATURE = range(3)


class ClassEntry(NamedTuple):
    klass: InstanceKlass
    init_state: int
    subclasses: list[InstanceKlass]  # to be loaded, so that the hierarchy looks the same


class CiMethodEntry(NamedTuple):
    method: Method
    raw_counters: tuple[int, int]  # of calls and loops, from MethodCounters, flags and all
    invocation_count: int
    throwout_count: int
    instructions_size: int


class ProfileEntry(NamedTuple):
    method: Method
    state: int
    total: int  # the calls, or in older VMs the "mileage"
    header: bytes
    cells: Sequence[int]
    classes: list[tuple[int, Klass]]  # by cell
    methods: list[tuple[int, Method]]


class Inlinee(NamedTuple):
    depth: int
    bci: int  # in its caller
    method: Method
    is_late: bool = False
    is_inferred: bool = False  # it left no scope in the nmethod
    is_withheld: bool = False  # from the file, because a replay would trap in it


class ReplayData(NamedTuple):
    method: Method
    entry_bci: int
    tier: int
    entries: list[ClassEntry | CiMethodEntry | ProfileEntry]
    inlinees: list[Inlinee]  # depth first, from the compiled method itself
    comments: list[str]
    is_reconstruction: bool = False


def raw_counters(method: Method) -> tuple[int, int]:
    counters = method.counters
    return (counters.invocation_counter, counters.backedge_counter) if counters else (0, 0)


def profile_references(
    vm: HotSpot, profile: MethodData, cells: Sequence[int], metadata_of: Callable[[int], int]
) -> tuple[list[tuple[int, Klass]], list[tuple[int, Method]]]:
    """The classes and methods that the cells of a profile, or of a copy of it, point to."""
    layout, end = profile_layout(vm), profile.data_size // 8
    records = layout.records(cells, end)
    if not replay_dialect(vm).whole_profiles:
        places = [cell for record in records for cell in record.receivers]
        traps = []
    else:
        parameters = profile.parameters_offset // 8
        if parameters >= 0:
            records.append(layout.record_at(cells, parameters))
        places = [cell for record in records for cell in record.class_cells]
        extra = layout.extra_records(cells, end, parameters if parameters >= 0 else len(cells))
        traps = [record.start + 1 for record in extra if record.kind == Kind.SPECULATIVE_TRAP]
    classes: list[tuple[int, Klass]] = [
        (cell, klass_at(vm, metadata_of(cells[cell] & ~TYPE_FLAGS)))
        for cell in places
        if cells[cell] & ~TYPE_FLAGS and not cells[cell] & TYPE_UNKNOWN
    ]
    return classes, [(cell, Method(vm, metadata_of(cells[cell]))) for cell in traps if cells[cell]]
