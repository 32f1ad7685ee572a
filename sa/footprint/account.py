"""The account of a process's memory, which starts with the owners that are best known."""

from collections import defaultdict
from contextlib import suppress

from sa.code.cache import code_heaps
from sa.errors import Damaged, Unsupported, incomplete, notice
from sa.footprint import residency
from sa.footprint.anonymous import share_out_the_rest
from sa.footprint.findings import what_stands_out
from sa.footprint.ledger import Ledger
from sa.footprint.nmt import is_tracking, nmt_summary
from sa.footprint.results import ContainerMemory, Footprint, NmtRow, ResidentFile
from sa.footprint.spans import Spans
from sa.footprint.stacks import StackRanges, thread_stacks
from sa.footprint.written import written_pages
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.oops.metaspace import metaspace_spans
from sa.target import elf
from sa.target.base import Target
from sa.target.core import Core
from sa.target.limits import container_limit
from sa.target.memory import Mapping
from sa.target.process import Process

# The kernel's names for anonymous memory that is shared, or in huge pages.
_NO_FILES = ("/anon_hugepage", "/dev/zero", "/SYSV")
_NO_LIMIT = 1 << 60
_ONLY_LIVE = (
    "heap_views",
    "mapped_files",
    "swapped",
    "peak",
    "unmapped_heap",
    "container",
    "files",
)


def footprint(vm: HotSpot) -> Footprint:
    vm.target.refresh()
    with vm.target.leaving_absent_pages():
        found = _account(vm)
    return found._replace(findings=what_stands_out(found))


def _account(vm: HotSpot) -> Footprint:
    target, ledger, stacks = vm.target, _open_ledger(vm), StackRanges([], [])
    with ledger.or_unknown("heap", "heap_views", "unmapped_heap"):
        _heap(vm, ledger)
    with ledger.or_unknown("metaspace"):
        maximum = vm.flags.number("MaxMetaspaceSize")
        size = ledger.take(Spans.of(metaspace_spans(vm)))
        ledger.give("metaspace", size, maximum if 0 < maximum < _NO_LIMIT else None)
    with ledger.or_unknown("code"):
        spaces = [space for heap in code_heaps(vm) for space in (heap.memory, heap.segment_map)]
        size = ledger.take(Spans.of(range(space.low, space.high_boundary) for space in spaces))
        ledger.give("code", size, vm.flags.number("ReservedCodeCacheSize"))
    with ledger.or_unknown("stacks"):
        stacks = thread_stacks(vm)
        size = ledger.take(Spans.of(stacks.every + stacks.java))
        ledger.give("stacks", size, instances=len(stacks.every))
    files = _mapped_files(target, ledger)
    allocated = share_out_the_rest(vm, ledger, stacks.every)
    swapped = peak = unmapped_heap = container = None
    if isinstance(target, Process):
        swapped, peak = residency.totals(target)
        unmapped_heap, container = _unmapped_heap(vm, target, ledger), _container(target, ledger)
    owners = list(ledger.owners.values())
    return Footprint(
        resident=sum(owner.resident or 0 for owner in owners),
        is_estimate=not target.is_live,
        owners=owners,
        swapped=swapped,
        peak=peak,
        unmapped_heap=unmapped_heap,
        container=container,
        allocator=allocated.allocator,
        arenas=allocated.arenas,
        files=files,
        nmt=_nmt(vm, ledger, stacks, unmapped_heap or 0),
        reasons=ledger.reasons,
        findings=[],
    )


def _open_ledger(vm: HotSpot) -> Ledger:
    target = vm.target
    if isinstance(target, Process):
        return Ledger(_spans(target.mappings), residency.resident_pages(target))
    if not isinstance(target, Core) or target.manifest:
        raise Unsupported(
            f"{target.name} is a snapshot, which keeps too little memory to tell who owned it",
            "Ask the process itself, or a whole core.",
        )
    notice(
        "a core does not record which pages were resident, so the footprint counts the pages that "
        "had been written to, without mapped files"
    )
    if target.truncation:
        incomplete("the memory that was cut off the core is not counted")
    anonymous = [each for each in target.mappings if not _is_file(each)]
    if not target.core_notes(elf.NT_FILE):  # as from qemu; what is read-only is then a file
        anonymous = [each for each in anonymous if "w" in each.permissions]
    wanted = _spans(anonymous)
    with suppress(Damaged, Unsupported):
        wanted |= _heap_spans(vm)
    ledger = Ledger(_spans(target.mappings), *written_pages(target, wanted))
    ledger.explain("a core does not record it", *_ONLY_LIVE)
    return ledger


def _heap_spans(vm: HotSpot) -> Spans:
    collector = collector_of(vm)
    mappings = [each for each in vm.target.mappings if each.path or not collector.is_file_backed]
    return Spans.of([collector.reserved]) & _spans(mappings)


def _heap(vm: HotSpot, ledger: Ledger) -> None:
    collector, spans = collector_of(vm), _heap_spans(vm)
    if ledger.lacks_zeroed:  # objects were written, though they may be all zeros
        ledger.resident |= spans & Spans.of(range(it.start, it.top) for it in collector.regions())
    pages = ledger.resident & spans
    if collector.is_file_backed:
        starts = ((collector.canonical(run.start), len(run)) for run in pages)
        pages = Spans.of(range(start, start + size) for start, size in starts)
    in_all_views = ledger.take(spans)
    ledger.give("heap", pages.size, vm.flags.number("MaxHeapSize"))
    if vm.target.is_live:
        ledger.give("heap_views", in_all_views - pages.size)


def _unmapped_heap(vm: HotSpot, process: Process, ledger: Ledger) -> int | None:
    if (resident := ledger.owners["heap"].resident) is None:
        return None
    if not collector_of(vm).is_file_backed:
        return 0
    mappings = (process.mapping_at(span.start) for span in _heap_spans(vm))
    mapping = next(mappings, None)
    with ledger.or_unknown("unmapped_heap"):
        if not mapping or (allocated := residency.allocated_size(process, mapping)) is None:
            raise Damaged("the heap's file is not among the open ones")
        return max(allocated - resident, 0)
    return None


def _mapped_files(target: Target, ledger: Ledger) -> list[ResidentFile] | None:
    by_path = defaultdict(list)
    for mapping in filter(_is_file, target.mappings):
        by_path[mapping.path].append(range(mapping.start, mapping.end))
    for module in target.modules:
        if _is_file(module.mappings[0]):
            with suppress(Damaged):
                by_path[module.mappings[0].path] += module.variables()
    resident = ledger.resident & ledger.unowned
    taken = ledger.take(Spans.of(span for spans in by_path.values() for span in spans))
    if not target.is_live:
        return None
    sizes = ((path, resident.size_within(Spans.of(spans))) for path, spans in by_path.items())
    files = [ResidentFile(path, size) for path, size in sizes if size]
    ledger.give("mapped_files", taken, instances=len(files))
    return sorted(files, key=lambda file: -file.resident)


def _container(process: Process, ledger: Ledger) -> ContainerMemory | None:
    if limit := container_limit(process.pid):
        return ContainerMemory(limit.owner, limit.size, limit.size - limit.free)
    ledger.explain("no cgroup in sight limits the memory of the process", "container")
    return None


def _nmt(
    vm: HotSpot, ledger: Ledger, stacks: StackRanges, unmapped_heap: int
) -> list[NmtRow] | None:
    if not is_tracking(vm):
        ledger.explain("the VM was started without -XX:NativeMemoryTracking=summary", "nmt")
        return None
    with ledger.or_unknown("nmt"):
        heap = (ledger.owners["heap"].resident or 0) + unmapped_heap
        return nmt_summary(vm, ledger.resident, stacks, heap)
    return None


def _is_file(mapping: Mapping) -> bool:
    return mapping.path.startswith("/") and not mapping.path.startswith(_NO_FILES)


def _spans(mappings: list[Mapping]) -> Spans:
    return Spans.of(range(mapping.start, mapping.end) for mapping in mappings)
