"""Taking a snapshot: ask every question through a recorder, then keep what was read."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sa.classfile.loaders import Loaders
from sa.errors import (
    Damaged,
    NoMatch,
    TargetGone,
    Unsupported,
    collect_notices,
    incomplete,
    salvage,
)
from sa.gc.registry import collector_of
from sa.heap.pause import Pauses
from sa.hotspot.tables import find_libjvm
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.loaders import all_classes
from sa.output import check_output, whole_file
from sa.progress import report_progress
from sa.runtime.counts import one_look_at_the_code
from sa.snapshot import native, secrets, structures
from sa.snapshot.objects import Constants
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import merged, whole_pages, within, without
from sa.snapshot.writer import write_core
from sa.target.compression import FORMATS
from sa.target.memory import Span

if TYPE_CHECKING:
    from sa.jvm import Jvm

_JOB = "Recording"
# Less than the smallest block that malloc maps by itself, so such a gap is metadata too.
_METADATA_GAP = 64 << 10
_MAX_HEAP_COPY = 512 << 20


class Snapshot(NamedTuple):
    path: Path
    size: int  # of the file
    memory: int  # how many bytes of the target it holds


def take_snapshot(vm: Jvm, path: Path, force: bool) -> Snapshot:
    check_output(path, force)
    recorder = Recorder(vm.target)
    rehearsed: set[tuple[int, int]] = set()
    if vm.target.is_live:
        # A rehearsal finds the pages that matter, so that the pause need only copy them.
        with collect_notices(), suppress(Damaged):
            rehearsal = Recording(type(vm), recorder)
            rehearsal.keep_structures(with_names=False)
            rehearsed = set(map(_identity, all_classes(rehearsal.vm)))
    with Pauses(vm).at_rest() if vm.target.is_live else nullcontext():
        recorder.begin_anew(_moving_objects(vm) if vm.target.is_live else ())
        recording = Recording(type(vm), recorder)
        recording.keep_the_moment()
        if vm.target.is_live:
            recording.keep_new_classes(rehearsed)
    recording.keep_structures()
    recording.keep_answers()
    return recording.write(path, force)


def _identity(klass: Klass) -> tuple[int, int]:
    return klass.address, klass.raw(Klass.symbol)


def _moving_objects(vm: Jvm) -> Iterator[Span]:
    """Collections go on after the pause, and move the loaders and statics that are read then.

    So the heap is copied in the pause, young objects first. It is not kept unless it is read.
    """
    room = _MAX_HEAP_COPY
    for region in sorted(
        collector_of(vm).regions(), key=lambda each: each.kind not in ("eden", "survivor")
    ):
        if (size := min(region.top - region.start, room)) > 0:
            room -= size
            yield region.start, region.start + size


class Recording:
    """Queries to `vm` are recorded. What they read falls into three classes:

    - Public: metadata, names, code and the constants of libraries. It is kept as it is.
    - Wanted: C strings, and fields and strings in the Java heap, which are read to the byte. The
      values of environment variables are masked in it.
    - The rest: stacks, malloc'd structs and static data. Only their numbers and pointers matter,
      and text between those is left over from something else, so it is blanked.
    """

    def __init__(self, kind: type[Jvm], recorder: Recorder) -> None:
        self._recorder = recorder
        self._public: list[Span] = []
        self._wanted: list[Span] = []
        self._masked: list[Span] = []
        self._wanted_texts: set[bytes] = set()
        self.vm = self.open_vm(kind)

    def open_vm(self, kind: type[Jvm]) -> Jvm:
        """One that has nothing cached, so that all that it needs is read through the recorder."""
        if not (libjvm := find_libjvm(self._recorder)):
            raise TargetGone(self._recorder.pid)
        with self._exactly():
            return kind(self._recorder, libjvm)

    def keep_the_moment(self) -> None:
        """What changes from one instant to the next."""
        vm = self.vm
        with self.part("a compilation in flight"):
            for compilation in vm.compilations():
                _ = compilation.replay(), compilation.methods, compilation.inline_tree
        with self.part("a thread"):
            vm.threads()
        with collect_notices(), suppress(Damaged, Unsupported):  # not all code can be unwound
            vm.threads(native=True)
        native.keep_stacks(self._recorder)
        with self.part("a benchmark counter"), suppress(Unsupported, NoMatch):
            vm.benchmark_counters()

    def keep_new_classes(self, known: set[tuple[int, int]]) -> None:
        """Those loaded since the rehearsal, which may be unloaded again right after the pause."""
        with self.part("a class"):
            new = [klass for klass in all_classes(self.vm) if _identity(klass) not in known]
            self._keep_metadata(new)
            loaders = Loaders(self.vm)
            self._each(new, loaders.of)

    def keep_identity(self) -> None:
        vm = self.vm
        with self.part("the VM's description"), self._exactly():
            _ = vm.version, vm.arguments, vm.command, vm.list_flags()
        with self.part("the VM's description"):
            vm.info()
        self._keep_events()
        native.keep_libraries(self._recorder)

    def keep_structures(self, with_names: bool = True) -> None:
        """The names of stubs and blobs never change, so a rehearsal can do without them."""
        vm = self.vm
        self.keep_identity()
        with self.part("a class"):
            self._keep_classes(all_classes(vm))
        with self.part("compiled code"):
            self._keep(structures.code_spans(vm))
            vm.code_heaps()
            if with_names:
                native.keep_code_names(vm)
        native.keep_statics(vm, self._recorder)

    def keep_answers(self) -> None:
        """Whatever else the queries read."""
        vm = self.vm
        queries = (
            vm.classes,
            vm.profiles,
            vm.deopts,
            vm.findings,
            partial(vm.nmethods, inlined=False),
        )
        with one_look_at_the_code(vm):
            for query in queries:
                with self.part("part of what the JIT knows"):
                    query()

    def write(self, path: Path, force: bool) -> Snapshot:
        pieces = self._cleaned().pieces
        kind = next((each for each in FORMATS if each.suffix == path.suffix), FORMATS[0])
        with whole_file(path, force) as file, kind.open(file, "wb").file as packed:
            write_core(packed, self._recorder, pieces)
        return Snapshot(path, os.path.getsize(path), sum(len(data) for _, data in pieces))

    @contextmanager
    def part(self, what: str) -> Iterator[None]:
        try:
            with salvage(what):
                yield
        except Unsupported as error:
            incomplete(f"{what} is missing: {error.cause}")

    def _keep_events(self) -> None:
        with self.part("the event log"), suppress(Unsupported):
            for event in self.vm.events():
                self._wanted_texts |= {event.text.encode(), struct.pack("<d", event.time)}

    def _keep_symbols(self, classes: list[Klass]) -> None:
        addresses: set[int] = set()
        self._each(classes, lambda klass: addresses.update(structures.symbol_addresses(klass)))
        spans = list(structures.symbol_spans(self.vm, addresses))
        # With the padding, neighbours share an extent.
        self._keep((start, end + 7 & -8) for start, end in spans)
        self._masked += [(end, end + 7 & -8) for _, end in spans if end % 8]

    def _keep_metadata(self, classes: list[Klass]) -> None:
        spans: list[Span] = []
        self._each(classes, lambda klass: spans.extend(structures.metadata_spans(klass)))
        spans = merged(spans)
        self._keep(whole_pages(spans))
        for start, end in merged(spans, _METADATA_GAP):
            mapping = self._recorder.mapping_at(start)
            if mapping and not mapping.path and end <= mapping.end:
                self._keep([(start, end)])
        self._keep_symbols(classes)

    def _keep_classes(self, classes: list[Klass]) -> None:
        self._keep_metadata(classes)
        constants, already = Constants(self.vm), merged(self._recorder.spans)
        self._each(
            classes, lambda k: constants.add_class(k) if isinstance(k, InstanceKlass) else None
        )
        constants.add_code()
        self._masked += without(constants.read(), already)

    def _each(self, classes: list[Klass], visit: Callable[[Klass], object]) -> None:
        lost = []
        for done, klass in enumerate(classes, 1):
            try:
                visit(klass)
            except Damaged as error:
                lost.append(error)
            if done % 1000 == 0 or done == len(classes) > 1000:
                report_progress(_JOB, done, len(classes))
        if lost:
            incomplete(f"parts of {len(lost)} classes are missing: {lost[0].cause}")

    def _keep(self, spans: Iterable[Span]) -> None:
        for start, end in merged(spans):
            self._recorder.keep_public(start, end)
            self._public.append((start, end))

    @contextmanager
    def _exactly(self) -> Iterator[None]:
        """What is read inside the block is wanted, though it may look like text."""
        before, self._recorder.spans = self._recorder.spans, set()
        try:
            yield
        finally:
            self._wanted += self._recorder.spans
            self._recorder.spans |= before

    def _cleaned(self) -> secrets.Excerpt:
        recorder = self._recorder
        heap = collector_of(self.vm).reserved
        kept = merged(recorder.spans)
        excerpt = secrets.Excerpt((at, recorder.unrecorded(at, end - at)) for at, end in kept)
        public = merged([*self._public, *native.constants(recorder)])
        names = structures.symbol_bodies(self.vm, recorder.source, recorder.spans)
        private = list(without(kept, merged([*public, *names])))
        wanted = merged([*self._wanted, *recorder.strings, (heap.start, heap.stop)])
        rest = list(without(private, wanted))
        values = secrets.in_both_encodings(secrets.environment_values(recorder.source))
        masked = [*excerpt.find(values, private), *within(self._masked, kept)]
        excerpt.blank_text(without(rest, merged(excerpt.find(self._wanted_texts, rest))))
        excerpt.mask(masked)
        excerpt.blank(within([secrets.start_strings(recorder.source)], kept))
        return excerpt
