"""All that the roots need from outside the heap, copied as it is stored while the VM is paused."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sa.code.cache import code_cache_span
from sa.errors import Damaged, Unsupported, collect_notices, incomplete, salvage
from sa.gc.registry import collector_of
from sa.graph.roots import RootKind
from sa.heap.pointers import Pointers
from sa.heap.shapes import Ints, Shapes
from sa.hotspot.layouts.arenas import find_handle_area, vm_handles
from sa.hotspot.layouts.handles import (
    Storage,
    find_storages,
    jni_handles,
    loader_handles,
    storage_slots,
    suspended_handles,
    universe_words,
)
from sa.hotspot.layouts.loaders import class_list_offset
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ClassLoaderData, InstanceKlass, Klass
from sa.oops.references import object_model
from sa.runtime.java_thread import JavaThread
from sa.stacks.capture import ThreadCopy, capture
from sa.stacks.sites import Code, Sites
from sa.stacks.thread_walk import Walk, walk_thread
from sa.target.memory import WORD
from sa.types import integer


class _Thread(JavaThread):
    local_handles = integer("_active_handles")
    exception = integer("_exception_oop")
    pending_exception = integer("ThreadShadow::_pending_exception")
    result = integer("_vm_result", "_vm_result_oop")
    reserved_for_jvmci = integer("_jvmci_reserved_oop0")


_OOPS = (_Thread.exception, _Thread.pending_exception, _Thread.result, _Thread.reserved_for_jvmci)


class _Mirrored(Klass):
    mirror = integer("_java_mirror")


class LoaderCopy(NamedTuple):
    """One ClassLoaderData."""

    loader: int  # the address of the ClassLoader; 0 for the boot loader
    kinds: list[int]  # of its classes, the oldest last
    handles: list[int]  # as they are stored
    is_for_one_class: bool  # a hidden one, which can be unloaded apart from its loader


class ThreadHandles(NamedTuple):
    """What one thread holds apart from its frames, as it is stored."""

    by_kind: list[tuple[RootKind, list[int]]]
    moved: dict[int, int]  # where the objects are that its stack still names by an old address


class RootSurvey(NamedTuple):
    """What can be known of the roots before the pause."""

    storages: list[Storage]
    handle_area_offset: int | None  # in a Thread
    sites: Sites | None  # None where stacks cannot be walked

    @classmethod
    def of(cls, vm: HotSpot) -> "RootSurvey":
        try:
            sites = Sites(vm, with_modules=False)
        except Unsupported as error:
            sites = None
            incomplete(f"what the threads' stacks refer to is missing: {error.cause}")
        threads = []
        # A rehearsal: the layouts and the code that it comes across are remembered.
        with collect_notices(), suppress(Damaged):
            copies = capture(vm, [], with_native=False)
            threads = [copy.thread.address for copy in copies if copy.thread]
            if sites and vm.target.is_live:
                _constants(sites, copies)
                import sa.stacks.running  # noqa: F401  with the disassembler
        storages = find_storages(vm, collector_of(vm).reserved)
        return cls(storages, find_handle_area(vm.target, threads), sites)


class Stacks(NamedTuple):
    """The threads' stacks at one moment."""

    copies: list[ThreadCopy]
    walks: dict[int, tuple[Walk, Walk | None]]  # by index, of the threads that were at work

    @classmethod
    def of(cls, vm: HotSpot, sites: Sites | None) -> "Stacks":
        """The stacks as they are now.

        A thread at work may be where it cannot be walked, which must be known in time.
        """
        if sites and vm.target.is_live and not sites.are_current():
            sites.forget()
        copies = capture(vm, vm.target.threads(), with_native=False)
        walks = {
            index: walk_thread(sites, thread, copy)
            for index, copy in enumerate(copies)
            if sites and (thread := copy.thread) and copy.anchor
            if thread.state.startswith(("in_Java", "in_vm"))
        }
        return cls(copies, walks)

    @property
    def are_whole(self) -> bool:
        return not any(walk and walk.problem for pair in self.walks.values() for walk in pair)


class RootCopy:
    """A copy of the stacks and handles that hold roots.

    It must be made while the VM stands still.
    """

    def __init__(
        self, shapes: Shapes, pointers: Pointers, survey: RootSurvey, stacks: Stacks
    ) -> None:
        self._vm = vm = shapes.vm
        self.stacks = stacks
        self.mirrors = _mirrors(shapes)
        self.loaders = _loaders(shapes)
        self.constants = _constants(survey.sites, stacks.copies) if survey.sites else {}
        self.handles = [self._handles(copy, pointers, survey) for copy in stacks.copies]
        self.globals: list[tuple[RootKind, Ints]] = []
        for storage in survey.storages:
            with salvage(f"what the VM's {storage.name} handles refer to"):
                kind = RootKind.JNI_GLOBAL if storage.name == "JNI Global" else RootKind.VM
                slots = np.frombuffer(storage_slots(vm, storage.address), np.int64)
                self.globals.append((RootKind.WEAK if storage.is_weak else kind, slots))
        # Before there were storages for them, the VM kept such references among other things.
        self.variables: list[tuple[RootKind, Ints]] = []
        with salvage("what the VM's own variables refer to"):
            self.variables.append((RootKind.VM, self._in_heap(universe_words(vm))))
            for kind, name in ((RootKind.JNI_GLOBAL, "global"), (RootKind.WEAK, "weak_global")):
                if "OopStorage" not in vm.types:
                    handles = jni_handles(vm, vm.static(f"JNIHandles::_{name}_handles"))
                    self.variables.append((kind, self._in_heap(handles)))

    def _in_heap(self, words: Iterable[int]) -> Ints:
        reserved = collector_of(self._vm).reserved
        return as_words([word for word in words if word in reserved])

    def _handles(self, copy: ThreadCopy, pointers: Pointers, survey: RootSurvey) -> ThreadHandles:
        vm, found = self._vm, ThreadHandles([], {})
        if not copy.thread:
            return found
        thread = _Thread(vm, copy.thread.address)
        with salvage(f"what the handles of the thread at {thread.address:#x} refer to"):
            held = [thread.raw(field) for field in _OOPS if thread.has(vm, field)]
            held += jni_handles(vm, thread.local_handles)
            found.by_kind.append((RootKind.JNI_LOCAL, held))
            for held, is_under_java in suspended_handles(vm, thread.address, copy.stack):
                kind = RootKind.JNI_LOCAL if is_under_java else RootKind.LAUNCHER
                found.by_kind.append((kind, held))
        if survey.handle_area_offset:
            with suppress(Damaged):  # a thread that is ending has none
                held = vm_handles(vm.target, thread.address + survey.handle_area_offset)
                found.by_kind.append((RootKind.HANDLE, held))
        if pointers.has_stale_frames:
            held = [word for _, words in found.by_kind for word in words]
            held += copy.registers.named.values() if copy.registers else ()
            for chunk in copy.continuation.chunks if copy.continuation else ():
                found.moved.update(pointers.moved_among(np.frombuffer(chunk.data, np.int64), 0))
            words = np.append(_stack_words(copy), as_words(held))
            found.moved.update(pointers.moved_among(words, thread.address))
        return found


def as_words(values: Iterable[int]) -> Ints:
    """An array of signed words, from unsigned values of 64 bits."""
    return np.fromiter(values, np.uint64).view(np.int64)


def read_constants(vm: HotSpot, code: Code) -> dict[int, int]:
    """The objects that compiled code holds, by the address of each slot."""
    if not code.nmethod:
        return {}
    objects = map(object_model(vm).resolve, code.nmethod.oops)
    return dict(zip(code.nmethod.oops_section[::8], objects, strict=False))


def _constants(sites: Sites, copies: list[ThreadCopy]) -> dict[int, dict[int, int]]:
    """The constants of each nmethod that a word of a stack points into, by its code's start."""
    span = code_cache_span(sites.vm)
    running = as_words(copy.registers.pc for copy in copies if copy.registers)
    words = [running, *map(_stack_words, copies)]
    pcs = np.concatenate([each[(span.start <= each) & (each < span.stop)] for each in words])
    constants, done = {}, range(0)
    for pc in sorted(set(pcs.tolist())):
        if pc not in done and pc not in sites.interpreter:
            with suppress(Damaged):  # the word was stale
                done = (code := sites.code_at(pc)).range
                constants[done.start] = read_constants(sites.vm, code)
    return constants


def _stack_words(copy: ThreadCopy) -> Ints:
    data = copy.stack.data if copy.stack else b""
    return np.frombuffer(data, np.int64, len(data) // 8)


def _mirrors(shapes: Shapes) -> dict[int, int]:
    """The reference to each class's Class object as it is stored, by kind."""
    vm, classes = shapes.vm, shapes.classes
    rows = _Mirrored.rows(vm, [klass.address for klass in classes.values()], _Mirrored.mirror)
    if (field := _Mirrored.find(vm, _Mirrored.mirror)) and field.type_name == "OopHandle":
        rows = vm.target.unpack_each(WORD, [row[0] if row else 0 for row in rows])
    return {kind: row[0] if row else 0 for kind, row in zip(classes, rows, strict=True)}


def _loaders(shapes: Shapes) -> list[LoaderCopy]:
    vm, loaders = shapes.vm, []
    by_data: dict[int, list[int]] = {}
    for kind, klass in shapes.classes.items():
        by_data.setdefault(klass.raw(Klass.loader_data), []).append(kind)
    for data in ClassLoaderData.read_together(vm, by_data):
        with salvage(f"what the class loader at {data.address:#x} refers to"):
            kinds = by_data[data.address]
            oldest = shapes.classes[kinds[-1]]
            is_anonymous = isinstance(oldest, InstanceKlass) and oldest.is_anonymous
            handles = list(loader_handles(vm, data.address, class_list_offset(vm)))
            is_alone = data.is_for_one_class or is_anonymous
            loaders.append(LoaderCopy(data.loader_address, kinds, handles, is_alone))
    return loaders
