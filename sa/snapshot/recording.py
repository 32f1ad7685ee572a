"""What goes into a snapshot, in steps by how fast it changes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sa.ci.compilation import compilations
from sa.errors import Damaged, NoMatch, TargetGone, Unsupported, incomplete, salvage
from sa.gc.registry import collector_of
from sa.hotspot.layouts.events import RingLayout, ring_layouts
from sa.hotspot.layouts.mutexes import contended_mutexes
from sa.hotspot.layouts.thread_dump import activity_of
from sa.hotspot.tables import find_libjvm
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass
from sa.oops.loaders import loader_data_addresses
from sa.oops.training import training_run
from sa.runtime.java_thread import JavaThread, java_threads
from sa.runtime.jvmci_counters import benchmark_counters
from sa.runtime.properties import system_properties
from sa.runtime.safepoints import safepoint_reader
from sa.secrets.policy import Policy
from sa.snapshot import code, native, spans, structures, texts
from sa.snapshot.metadata import Metadata, anonymous_memory
from sa.snapshot.objects import KeptObjects
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import Numbers, Spans, merged, numbers, sized, spans_of
from sa.snapshot.strings import Strings
from sa.stacks.capture import ThreadCopy, capture
from sa.stacks.describe import Options
from sa.stacks.dump import thread_dump, was_bad_moment
from sa.stacks.thread_objects import RUNNABLE
from sa.target.module import Module
from sa.triage.hangs.vm_state import futex_waits
from sa.triage.jstack import jni_references

_GROWTH = 2 << 20  # metaspace is copied this far beyond where it was before the pause
_COMPILER_OBJECT = 256  # bytes, which is more than any has


class SnapshotSurvey(NamedTuple):
    """Where things were in the running VM, so that the pause need only copy them."""

    metaspace: Spans
    loaders: Numbers
    rings: list[RingLayout]


def survey_of(vm: HotSpot) -> SnapshotSurvey:
    metaspace, loaders, rings = spans_of(()), numbers(()), []
    with _part("the event log"), suppress(Unsupported):
        rings = ring_layouts(vm) if vm.flags.get("LogEvents") else []
    with suppress(Damaged):
        metadata = Metadata(vm, Recorder(vm.target))
        loaders = metadata.loaders
        metaspace = metadata.outline()
    return SnapshotSurvey(metaspace, loaders, rings)


@contextmanager
def _part(what: str) -> Iterator[None]:
    try:
        with salvage(what):
            yield
    except Unsupported as error:
        incomplete(f"{what} is missing: {error.cause}")


class SnapshotDraft:
    """Its own `vm` reads through the recorder, and so sees the moment of the pause."""

    def __init__(self, source: HotSpot, survey: SnapshotSurvey, secrets: bool) -> None:
        self.recorder = recorder = Recorder(source.target)
        self._source, self._survey = source, survey
        if not (libjvm := find_libjvm(recorder)):
            raise TargetGone(recorder.pid)
        self.vm = vm = HotSpot(recorder, libjvm)
        self.policy = Policy(source, secrets)
        self._variables = native.variables(source.libjvm)
        self._stacks = self._essential = spans_of(())
        self._threads = numbers(())
        self._is_all_held = False
        # A virtual thread's frames are in the heap, where they change when it runs. So do
        # the readers and the queue of a lock.
        self.has_restless_threads = False
        self.is_of_bad_moment = False  # a stack cannot be walked, and might be a moment later
        _ = vm.flags
        recorder.keep(recorder.reads, public=True)  # the tables, and the names that lead to them

    def keep_the_moment(self) -> None:
        """What changes at any instant. A live VM is paused for this."""
        vm, source, recorder, survey = self.vm, self._source, self.recorder, self._survey
        source.target.refresh(modules=False)
        recorder.natives = source.target.threads()
        nearby = merged(survey.metaspace + np.array([-_GROWTH, _GROWTH]))
        regions = [survey.metaspace, spans.within(nearby, anonymous_memory(source))]
        regions += [self._variables, texts.ring_regions(source, survey.rings)]
        with suppress(Damaged):
            regions += [code.code_regions(source), texts.counter_region(source)]
        recorder.hold_regions(*regions)
        with _part("a class loader"):
            structures.hold_loaders(vm, recorder, survey.loaders)
        with _part("a thread"):
            self._threads = numbers(thread.address for thread in java_threads(vm))
            recorder.hold(sized(self._threads, JavaThread.sizeof(vm)))
        self._stacks = native.stack_regions(vm, recorder, self._threads)
        recorder.hold(self._stacks)
        recorder.keep(self._stacks)
        with _part("a thread"):
            self._keep_mutexes(capture(vm, recorder.natives, with_native=False))
        safepoint_reader(vm).look()
        with _part("a compilation in flight"):
            self._keep_compilations()
        if vm.flags.get("JVMCICounterSize"):
            with _part("a benchmark counter"), suppress(Unsupported, NoMatch):
                benchmark_counters(vm)

    def keep_what_collections_move(self) -> None:
        """Java objects."""
        vm, recorder = self.vm, self.recorder
        self._metadata.add_methods_among(self._blobs.metadata)
        threads = self._keep_thread_dump()
        with _part("a Java object"):
            strings = Strings(vm, recorder, self.policy)
            objects = KeptObjects(vm, recorder, self._metadata, strings)
            objects.keep_roots(self._blobs.oops, threads)
            objects.keep_guesses(self._words, self.readable)
            strings.keep()
        if self.policy.allows("system properties"):
            with _part("a system property"):
                system_properties(vm, None)

    def keep_what_unloading_frees(self) -> None:
        """Classes and code."""
        vm, recorder, metadata = self.vm, self.recorder, self._metadata
        with _part("compiled code"):
            self._keep_essential(code.code_regions(vm))
            self._blobs.keep_outside_parts()
        known = metadata.structures()
        self._is_all_held = not len(recorder.not_held(known))
        self._keep_essential(known)
        recorder.keep(metadata.regions(known, self._source), public=True)
        self._essential = merged(self._essential, metadata.keep_symbols())
        recorder.keep(metadata.symbols_among(recorder.reads), public=True)
        firsts = metadata.of(metadata.instance_classes, InstanceKlass, InstanceKlass.breakpoints)
        structures.keep_breakpoints(vm, firsts)

    def has_oops_of_the_pause(self) -> bool:
        """Whether the references in the running code are still those that were copied."""
        return self._blobs.have_same_oops_in(self._source)

    def has_classes_of_the_pause(self) -> bool:
        """Whether those lay where the survey expected them, and none has been unloaded since."""
        loaders = set(self._metadata.loaders.tolist())
        return (
            self._is_all_held
            and loaders.issubset(loader_data_addresses(self._source))
            and self._blobs.are_still_in(self._source)
        )

    def keep_the_rest(self) -> list[Module]:
        """Give the libraries whose symbols are needed."""
        vm, recorder = self.vm, self.recorder
        recorder.keep(self._variables)
        libraries = native.keep_libraries(vm, recorder, self._words, self._blobs.functions)
        with _part("a part of the VM's structures"):
            candidates = spans.inside(
                spans.without(anonymous_memory(vm), self._stacks), self._words
            )
            others = native.other_threads(vm, recorder, candidates, self._threads)
            for address in others.tolist():
                activity_of(vm, JavaThread(vm, address).raw(JavaThread.os_thread))
            roots = {"JavaThread": self._threads, "NamedThread": others}
            structures.keep_structs(vm, recorder, roots, merged(recorder.public, self._stacks))
        own = texts.Texts(vm, recorder, self.policy)
        with _part("the VM's description"):
            own.keep_description()
        with _part("the fatal error"):
            own.keep_fatal_error()
        with _part("the event log"):
            own.keep_events(self._survey.rings)
        with suppress(Damaged):
            jni_references(vm)
        with _part("a performance counter"):
            own.keep_counters()
        own.keep_environment()
        with _part("a training run's share of the profiles"):
            recorder.kept_originals = training_run(self._source).profiles_as_left(vm)
        if len(lost := spans.without(self._essential, recorder.kept)):
            size, first = spans.total(lost), int(lost[0, 0])
            incomplete(f"{size:,} bytes of classes and code cannot be read, from {first:#x} on")
        return libraries

    @property
    def readable(self) -> Spans:
        mappings = self.recorder.mappings
        return merged(spans_of((it.start, it.end) for it in mappings if "r" in it.permissions))

    @property
    def _heap(self) -> Spans:
        reserved = collector_of(self.vm).reserved
        return spans_of([(reserved.start, reserved.stop)])

    @property
    def private(self) -> Spans:
        """What is kept of stacks, variables and memory from malloc."""
        parts = (part for module in self.recorder.source.modules for part in module.mappings)
        constants = spans_of((it.start, it.end) for it in parts if "w" not in it.permissions)
        return spans.without(
            self.recorder.kept, merged(self.recorder.public, self._heap, constants)
        )

    @cached_property
    def _metadata(self) -> Metadata:
        return Metadata(self.vm, self.recorder)

    @cached_property
    def _blobs(self) -> code.Blobs:
        return code.Blobs(self.vm, self.recorder)

    @cached_property
    def _words(self) -> Numbers:
        return native.stack_words(self.recorder, self._stacks)

    def _keep_essential(self, wanted: Spans) -> None:
        self.recorder.keep(wanted, public=True)
        self._essential = merged(self._essential, wanted)

    def _keep_compilations(self) -> None:
        """A compiler's objects have no region, so they are found as `ci` finds them."""
        recorder, before = self.recorder, len(self.recorder.reads)
        if compilations(self.vm):
            read = spans.without(recorder.not_held(recorder.reads[before:]), self._heap)
            recorder.keep(sized(read[:, 0], _COMPILER_OBJECT))

    def _keep_mutexes(self, copies: list[ThreadCopy]) -> None:
        """The search reads wherever stacks point, so only what it finds is read for keeping."""
        resting = {each.tid for each in copies if each.status and not each.status & RUNNABLE}
        waits = futex_waits(self.vm, [it for it in self.recorder.natives if it.tid not in resting])
        found = contended_mutexes(self._source, waits)
        contended_mutexes(self.vm, waits, [each.address for each in found])

    def _keep_thread_dump(self) -> Numbers:
        """Only a walk finds the locks in frames, and parked virtual threads. Give the Threads."""
        threads = []
        with _part("a thread"):
            threads = thread_dump(self.vm, Options())
        self.is_of_bad_moment = was_bad_moment(threads)
        self.has_restless_threads = any(
            each.kind == "virtual" and (each.state == "RUNNABLE" or each.problem)
            for each in threads
        ) or any(
            each.role in ("reader", "writer") or each.retaken
            for thread in threads
            for each in thread.waits_for
        )
        return numbers(each.object_address or 0 for each in threads)
