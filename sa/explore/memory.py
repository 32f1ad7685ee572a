"""Raw memory: its map, its words, and where a value occurs."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from sa.code.blob import CodeBlob
from sa.code.cache import code_heaps
from sa.errors import SaError, Unreadable, incomplete, salvage
from sa.explore.places import Namer, Place, places_of
from sa.gc.moving import undisturbed, while_held
from sa.hotspot.vm import HotSpot
from sa.progress import report_progress
from sa.schema import Key, json_form, only
from sa.target.guards import readable_part, readable_runs
from sa.target.memory import Mapping

if TYPE_CHECKING:
    from sa.target.disassembler import MachineInstruction

T = TypeVar("T")
MAX_WORDS = 1 << 16
_LONGEST_INSTRUCTION = 15
_CHUNK = 4 << 20


@json_form(mapping=Key(is_spread=True, via=only("start", "end", "permissions", "offset", "path")))
class Area(NamedTuple):
    """One mapping of the process, and what the VM uses it for."""

    mapping: Mapping
    use: str | None  # "Java heap", "code cache" or a thread's stack


class Blob(NamedTuple):
    """One piece of generated code in the code cache."""

    address: int
    name: str  # "nmethod" for compiled Java code
    code_begin: int
    code_size: int


class Word(NamedTuple):
    """Eight bytes of memory."""

    address: int
    value: int
    target: Place | None  # what the value points to, if it is an address


def memory_map(vm: HotSpot) -> list[Area]:
    namer = Namer(vm)
    uses = {"Java heap": [namer.heap], "code cache": []}
    with salvage("the place of the code cache"):
        uses["code cache"] = [range(h.memory.low, h.memory.high_boundary) for h in code_heaps(vm)]

    def use_of(mapping: Mapping) -> str | None:
        for use, spans in uses.items():
            if any(mapping.start in span for span in spans):
                return use
        return namer.stacks_in(mapping.start, mapping.end) if "w" in mapping.permissions else None

    return [Area(mapping, use_of(mapping)) for mapping in vm.target.mappings]


def code_blobs(vm: HotSpot) -> list[Blob]:
    def walk() -> list[Blob]:
        blobs = []
        for address in (each for heap in code_heaps(vm) for each in heap.blob_addresses()):
            with salvage(f"the blob at {address:#x}"):
                blob = CodeBlob(vm, address)
                blobs.append(Blob(address, blob.name or "", blob.code_begin, blob.code_size))
        return blobs

    return sorted(while_held(vm, walk))  # so that none is freed under the walk


def read_words(vm: HotSpot, address: int, count: int) -> list[Word]:
    return undisturbed(vm, lambda: _words(vm, address, count))


def _words(vm: HotSpot, address: int, count: int) -> list[Word]:
    data = readable_part(vm.target, address, address + 8 * _checked(count))
    values = memoryview(data[: len(data) & ~7] or vm.target.read(address, 8)).cast("Q").tolist()
    places = places_of(vm, _all_of(values, count))
    return [
        Word(address + 8 * index, place.address, None if place.kind == "unmapped" else place)
        for index, place in enumerate(places)
    ]


def read_instructions(vm: HotSpot, address: int, count: int) -> "list[MachineInstruction]":
    from sa.target.disassembler import disassemble

    code = readable_part(vm.target, address, address + _LONGEST_INSTRUCTION * _checked(count))
    return _all_of(list(islice(disassemble(vm.target.arch, code, address), count)), count)


def find_word(vm: HotSpot, value: int) -> list[Place]:
    """Each place in writable memory that holds these eight bytes. Only code need not be aligned."""
    needle, found = value.to_bytes(8, "little"), []
    for mapping, start, data in _writable_chunks(vm):
        at = data.find(needle)
        while at >= 0:
            if at % 8 == 0 or "x" in mapping.permissions:
                found.append(start + at)
            if len(found) == MAX_WORDS:
                incomplete(f"the search stopped at its limit of {MAX_WORDS:,} places")
                return places_of(vm, found)
            at = data.find(needle, at + 1)
    return places_of(vm, found)


def _checked(count: int) -> int:
    if not 0 < count <= MAX_WORDS:
        raise SaError(f"{count} is outside the limit of 1 to {MAX_WORDS:,}", "Read it in parts.")
    return count


def _all_of(found: list[T], count: int) -> list[T]:
    if len(found) < count:
        incomplete(f"the memory that can be read ends after {len(found):,} of {count:,}")
    return found


def _writable_chunks(vm: HotSpot) -> Iterator[tuple[Mapping, int, bytes]]:
    """Each overlaps the next by seven bytes, so that every word lies whole in just one."""
    vm.target.refresh(modules=False)
    spans = [
        (mapping, start, end)
        for mapping in vm.target.mappings
        if mapping.permissions.startswith("rw")
        for start, end in vm.target.held(mapping.start, mapping.end)
    ]
    done, total = 0, sum(end - start for _, start, end in spans)
    for mapping, start, end in spans:
        for at in range(start, end, _CHUNK):
            stop = min(at + _CHUNK + 7, end)
            try:
                yield mapping, at, bytes(vm.target.view(at, stop - at))
            except Unreadable as error:
                if vm.target.is_live and not mapping.path.startswith("/"):
                    # A guard page holds nothing, nor does memory that was given back meanwhile.
                    yield from ((mapping, *run) for run in readable_runs(vm.target, at, stop))
                else:
                    incomplete(f"part of the memory was not searched: {error.cause}")
            done += min(_CHUNK, end - at)
            report_progress("Searching", done, total)
