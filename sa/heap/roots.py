"""The references into the heap that the VM holds outside it. Read them while it stands still."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from sa.errors import Damaged, Unsupported, incomplete, salvage
from sa.gc.registry import collector_of
from sa.heap.memory import Image
from sa.heap.search import instances_of
from sa.heap.shapes import Shapes
from sa.hotspot.layouts.handles import (
    Storage,
    jni_handles,
    loader_handles,
    storage_references,
    suspended_handles,
    universe_words,
)
from sa.hotspot.layouts.loaders import class_list_offset
from sa.hotspot.layouts.marks import FORWARDED
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ClassLoaderData, InstanceKlass, Klass
from sa.oops.objects import JavaObject
from sa.runtime.java_thread import JavaThread, java_threads
from sa.stacks.describe import Options
from sa.stacks.dump import thread_dump
from sa.stacks.results import ThreadStack
from sa.types import integer

_LOADERS_FOR_LIFE = ("jdk/internal/loader/ClassLoaders$", "sun/misc/Launcher$")


class RootKind(StrEnum):
    """The nearest root of an object is the first in this order."""

    CLASS = "class"  # of the boot, platform or application loader, which are never unloaded
    FRAME = "frame"
    THREAD = "thread"
    JNI_LOCAL = "JNI local"
    JNI_GLOBAL = "JNI global"
    LAUNCHER = "launcher"  # a JNI local of the native code that started the thread's Java code
    VM = "VM"
    LOADER = "loader"  # what the VM holds for a loader that is never unloaded
    WEAK = "weak"  # such as an interned string


class Root(NamedTuple):
    kind: RootKind
    address: int
    thread: int = -1  # an index into `Roots.threads`
    depth: int = -1  # of the frame


class _Thread(JavaThread):
    local_handles = integer("_active_handles")
    exception = integer("_exception_oop")
    pending_exception = integer("ThreadShadow::_pending_exception")
    result = integer("_vm_result")


class Roots:
    """`links` are the references that the VM holds on behalf of a loader or a class."""

    def __init__(
        self, shapes: Shapes, image: Image, storages: list[Storage], with_parked: bool
    ) -> None:
        self._vm, self._shapes, self._model = shapes.vm, shapes, shapes.model
        self._image = image
        self.roots: list[Root] = []
        self.threads: list[ThreadStack] = []
        self.links: dict[int, list[int]] = {}
        self.mirrors: dict[int, int] = {}  # by kind
        self.loaders: dict[int, int] = {}  # by kind; 0 for the boot loader
        self._add_classes()
        with salvage("what the threads refer to"):
            self._add_threads(with_parked)
        for storage in storages:
            with salvage(f"what the VM's {storage.name} handles refer to"):
                kind = RootKind.JNI_GLOBAL if storage.name == "JNI Global" else RootKind.VM
                references = storage_references(self._vm, storage.address)
                self._add(RootKind.WEAK if storage.is_weak else kind, self._resolved(references))
        with salvage("what the VM's own variables refer to"):
            self._add_statics()

    def _add(self, kind: RootKind, addresses: Iterable[int], *where: int) -> None:
        self.roots += (Root(kind, address, *where) for address in addresses if address)

    @property
    def has_broken_stack(self) -> bool:
        return any(thread.problem for thread in self.threads if thread.address)

    def select(self, with_weak: bool) -> list[Root]:
        return [root for root in self.roots if with_weak or root.kind != RootKind.WEAK]

    def is_guess(self, root: Root) -> bool:
        """Between safepoints the VM does not say which words of a frame are references."""
        if root.kind != RootKind.FRAME:
            return False
        thread = self.threads[root.thread]
        return (thread.carrier or thread).vm_state == "in_Java"

    def _resolved(self, references: Iterable[int], thread: int = 0) -> list[int]:
        return [self._model.resolve(reference, thread) for reference in references]

    def _objects_among(self, values: Iterable[int]) -> Iterator[int]:
        """Of words that may be anything, those that point to the header of an object."""
        for value in values:
            if self._image.place(value) >= 0:
                with suppress(Damaged):
                    is_stale = self._vm.target.word(value) & FORWARDED == FORWARDED
                    if not is_stale and self._model.klass_of(value) in self._shapes.kind_of:
                        yield value

    def _add_classes(self) -> None:
        by_loader: dict[int, list[int]] = {}
        for kind, klass in self._shapes.classes.items():
            by_loader.setdefault(klass.raw(Klass.loader_data), []).append(kind)
        for address, kinds in by_loader.items():
            with salvage(f"what the class loader at {address:#x} refers to"):
                self._add_loader(ClassLoaderData(self._vm, address), kinds)

    def _add_loader(self, data: ClassLoaderData, kinds: list[int]) -> None:
        classes = [self._shapes.classes[kind] for kind in kinds]
        loader = data.loader_address
        mirrors = [klass.mirror_address for klass in classes]
        self.mirrors.update(zip(kinds, mirrors, strict=True))
        self.loaders.update(dict.fromkeys(kinds, loader))
        handles = self._resolved(
            loader_handles(self._vm, data.address, class_list_offset(self._vm))
        )
        oldest = classes[-1]
        if data.is_for_one_class or (isinstance(oldest, InstanceKlass) and oldest.is_anonymous):
            holder = mirrors[-1]
        elif loader and not self._lives_for_good(loader):
            holder = loader
        else:
            self._add(RootKind.CLASS, mirrors)
            self._add(RootKind.LOADER, set(handles) - set(mirrors))
            return
        self.links.setdefault(holder, []).extend([*handles, *mirrors])
        for mirror in mirrors:
            self.links.setdefault(mirror, []).append(holder)

    def _lives_for_good(self, loader: int) -> bool:
        return JavaObject(self._vm, loader).klass.internal_name.startswith(_LOADERS_FOR_LIFE)

    def _add_threads(self, with_parked: bool) -> None:
        self.threads = stacks_with_references(self._vm, with_parked)
        for index, thread in enumerate(self.threads):
            self._add(RootKind.THREAD, [thread.object_address or 0], index)
            for depth, frame in enumerate(thread.frames):
                self._add(RootKind.FRAME, self._objects_among(frame.references), index, depth)
        indexes = {thread.address: index for index, thread in enumerate(self.threads)}
        registers = {each.tid: each.registers for each in self._vm.target.threads()}
        for each in java_threads(self._vm):
            own = registers.get(each.os_thread.tid) if each.os_thread else None
            self._add_native(
                _Thread(self._vm, each.address), indexes.get(each.address, -1), own.sp if own else 0
            )

    def _add_native(self, thread: _Thread, index: int, sp: int) -> None:
        vm, reserved = self._vm, collector_of(self._vm).reserved
        fields = (_Thread.exception, _Thread.pending_exception, _Thread.result)
        held = [thread.raw(field) for field in fields if thread.has(vm, field)]
        held += jni_handles(vm, thread.local_handles)
        calls = []
        if thread.stack_holds(sp := thread.anchor.sp or sp):
            calls = list(suspended_handles(vm, thread.address, range(sp & ~7, thread.stack_base)))
        for handles, is_under_java in [(held, True), *calls]:
            addresses = self._resolved(
                (each for each in handles if each in reserved), thread.address
            )
            kind = RootKind.JNI_LOCAL if is_under_java else RootKind.LAUNCHER
            self._add(kind, self._objects_among(addresses), index)

    def _add_statics(self) -> None:
        """Before there were storages for them, the VM kept such references in plain variables."""
        vm = self._vm
        if "OopStorage" not in vm.types:
            for kind, name in ((RootKind.JNI_GLOBAL, "global"), (RootKind.WEAK, "weak_global")):
                handles = jni_handles(vm, vm.static(f"JNIHandles::_{name}_handles"))
                self._add(kind, self._objects_among(handles))
        reserved = collector_of(vm).reserved
        candidates = self._resolved(word for word in universe_words(vm) if word in reserved)
        self._add(RootKind.VM, self._objects_among(candidates))


def stacks_with_references(vm: HotSpot, with_parked: bool) -> list[ThreadStack]:
    try:
        options = Options(references=True, parked_virtual=with_parked, find_instances=instances_of)
        return thread_dump(vm, options)
    except Unsupported as error:
        incomplete(f"what the threads' stacks refer to is missing: {error.cause}")
        return []
