"""Machine code, with the edge counters and calls in it marked."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from sa.dart.code import code_bodies, increments
from sa.dart.functions import ABOUT_FUNCTION, DartFunction, FunctionTable
from sa.dart.heap import Heap
from sa.dart.layout import HEAP_TAG
from sa.dart.positions import decode_calls, descriptor_tables
from sa.dart.profiles import DartCallSite, DartProfile, profiles_of
from sa.dart.records import Array, DartCode, ObjectPool
from sa.schema import Key, if_set, json_form, only
from sa.target.disassembler import MachineInstruction, disassemble
from sa.types import Image


class EdgeCounter(NamedTuple):
    """The counter that an instruction increments."""

    edge: int  # its index in the profile's `edges`
    value: int | None  # in this run; None for code from an app-JIT snapshot


@json_form(
    instruction=Key(is_spread=True, via=only("address", "text")),
    with_training=if_set("with_training"),
)
class ListedInstruction(NamedTuple):
    """One instruction, with what it counts or calls."""

    instruction: MachineInstruction
    counter: EdgeCounter | None = None  # the one that it increments
    call: DartCallSite | None = None
    with_training: int | None = None  # in code from an app-JIT snapshot, its counter for both runs


@json_form(**ABOUT_FUNCTION, is_optimized=None, code_kind="code", size="code_size")
class DartListing(NamedTuple):
    """The machine code of one function."""

    function: DartFunction
    is_optimized: bool
    address: int
    size: int
    instructions: list[ListedInstruction]

    @property
    def code_kind(self) -> Literal["optimized", "unoptimized"]:
        return "optimized" if self.is_optimized else "unoptimized"


class CopiedCode(NamedTuple):
    """All that a listing needs from the target, so that it can be made while the VM runs on."""

    function: DartFunction
    is_optimized: bool
    address: int
    code: bytes
    profile: DartProfile | None
    descriptors: bytes
    edge_slots: set[int]  # where the object pool holds the edge counters' array


def read_machine_code(heap: Heap, table: FunctionTable) -> list[CopiedCode]:
    """The unoptimized code of each function, then its optimized code if that is installed."""
    functions = table.with_pointers()
    profiles = {id(profile.function): profile for profile in profiles_of(heap, functions)}
    optimized = {each.code for each in functions if each.function.is_optimized}
    unoptimized = {each.unoptimized_code for each in functions}
    bodies = code_bodies(heap, optimized | unoptimized)
    pools = heap.follow(DartCode, unoptimized, DartCode.object_pool)
    descriptors = descriptor_tables(heap, unoptimized)
    arrays = heap.arrays(heap.only(Array, (each.ic_data_array for each in functions)))
    slots = _pool_slots(heap, pools.values())
    found = []
    for each in functions:
        for code in dict.fromkeys((each.unoptimized_code, each.code)):
            if code not in bodies:
                continue
            pool = pools.get(code, 0)
            edge_array = arrays.get(each.ic_data_array, [])[:1]
            found.append(
                CopiedCode(
                    each.function,
                    code in optimized,
                    bodies[code].address,
                    bodies[code].code,
                    None if code in optimized else profiles.get(id(each.function)),
                    descriptors.get(code, b""),
                    {slot for slot, word in slots.get(pool, {}).items() if word in edge_array},
                )
            )
    return found


def listing_of(vm: Image, code: CopiedCode) -> DartListing:
    instructions = list(disassemble(vm.target.arch, code.code, code.address))
    counters = _edge_counters(vm, code)
    sites = {site.deopt_id: site for site in code.profile.sites} if code.profile else {}
    returns = {
        code.address + each.pc_offset: sites[each.deopt_id]
        for each in decode_calls(code.descriptors)
        if each.deopt_id in sites
    }
    listed = [
        ListedInstruction(each, counters.get(each.address), returns.get(each.end))
        for each in instructions
    ]
    if code.profile and code.profile.with_training:
        listed = list(map(_set_apart, listed))
    return DartListing(code.function, code.is_optimized, code.address, len(code.code), listed)


def _set_apart(listed: ListedInstruction) -> ListedInstruction:
    if not (counter := listed.counter):
        return listed
    return listed._replace(counter=EdgeCounter(counter.edge, None), with_training=counter.value)


def _pool_slots(heap: Heap, pools: Iterable[int]) -> dict[int, dict[int, int]]:
    """The words of each object pool, by their distance from its tagged pointer."""
    first = ObjectPool.offset_of(heap.vm, ObjectPool.data) - HEAP_TAG
    widths = {heap.class_id(ObjectPool): 8}
    return {
        pool: {first + 8 * index: word for index, word in enumerate(memoryview(data).cast("q"))}
        for pool, _, data in heap.contents(ObjectPool, pools, widths, shift=0)
    }


def _edge_counters(vm: Image, code: CopiedCode) -> dict[int, EdgeCounter]:
    """By the address of the instruction that increments each."""
    counts = code.profile and (code.profile.with_training or code.profile)
    edges = (counts and counts.edges) or []
    return {
        code.address + each.offset: EdgeCounter(each.edge, edges[each.edge])
        for each in increments(vm, code.code)
        if each.pool_slot in code.edge_slots and 0 <= each.edge < len(edges)
    }
