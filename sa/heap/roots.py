"""The references into the heap that the VM holds outside it. Read them while it stands still."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from sa.errors import Damaged, salvage
from sa.heap.regions import reserved_range
from sa.heap.shapes import Shapes
from sa.hotspot.layouts.handles import (
    Storage,
    chunked_handles,
    loader_handles,
    storage_references,
    universe_words,
)
from sa.oops.klass import ClassLoaderData, InstanceKlass, Klass
from sa.oops.loaders import class_list_offset
from sa.oops.objects import JavaObject
from sa.runtime.java_thread import JavaThread, java_threads
from sa.types import integer

_LOADERS_FOR_LIFE = ("jdk/internal/loader/ClassLoaders$", "sun/misc/Launcher$")


class RootKind(StrEnum):
    """The nearest root of an object is the first in this order."""

    CLASS = "class"  # of the boot, platform or application loader, which are never unloaded
    FRAME = "frame"
    THREAD = "thread"
    JNI_LOCAL = "JNI local"
    JNI_GLOBAL = "JNI global"
    VM = "VM"
    WEAK = "weak"  # such as an interned string


class Root(NamedTuple):
    kind: RootKind
    address: int
    thread: int = -1  # an index into `Roots.threads`
    depth: int = -1  # of the frame


class Frame(NamedTuple):
    klass: int
    class_name: str
    name: str
    signature: str
    source_file: str | None
    line: int | None
    is_native: bool


class Thread(NamedTuple):
    name: str | None
    object: int
    frames: list[Frame]


class _Thread(JavaThread):
    local_handles = integer("_active_handles")
    exception = integer("_exception_oop")
    pending_exception = integer("ThreadShadow::_pending_exception")
    result = integer("_vm_result")


class Roots:
    """`links` are the references that the VM holds on behalf of a loader or a class."""

    def __init__(self, shapes: Shapes, storages: list[Storage]) -> None:
        self._vm, self._shapes, self._model = shapes.vm, shapes, shapes.model
        self._reserved = reserved_range(self._vm)
        self.roots: list[Root] = []
        self.threads: list[Thread] = []
        self.links: dict[int, list[int]] = {}
        self.mirrors: dict[int, int] = {}  # by kind
        self.loaders: dict[int, int] = {}  # by kind; 0 for the boot loader
        self._add_classes()
        with salvage("what the threads refer to"):
            self._add_threads()
        for storage in storages:
            with salvage(f"what the VM's {storage.name} handles refer to"):
                kind = RootKind.JNI_GLOBAL if storage.name == "JNI Global" else RootKind.VM
                references = storage_references(self._vm, storage.address)
                self._add(RootKind.WEAK if storage.is_weak else kind, self._resolved(references))
        with salvage("what the VM's own variables refer to"):
            self._add_statics()

    def _add(self, kind: RootKind, addresses: Iterable[int], *where: int) -> None:
        self.roots += (Root(kind, address, *where) for address in addresses if address)

    def _resolved(self, references: Iterable[int]) -> list[int]:
        return [self._model.resolve(reference) for reference in references]

    def _objects_among(self, values: Iterable[int], thread: int = 0) -> Iterator[int]:
        """Of words that may be anything, those that point to the header of an object."""
        for value in values:
            if value in self._reserved and value % self._model.alignment == 0:
                with suppress(Damaged):
                    address = self._model.resolve(value, thread)
                    if self._model.klass_of(address) in self._shapes.kind_of:
                        yield address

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
            self._add(RootKind.VM, set(handles) - set(mirrors))
            return
        self.links.setdefault(holder, []).extend([*handles, *mirrors])
        for mirror in mirrors:
            self.links.setdefault(mirror, []).append(holder)

    def _lives_for_good(self, loader: int) -> bool:
        return JavaObject(self._vm, loader).klass.internal_name.startswith(_LOADERS_FOR_LIFE)

    def _add_threads(self) -> None:
        natives = {each.tid: each.registers for each in self._vm.target.threads()}
        for index, each in enumerate(java_threads(self._vm)):
            thread = _Thread(self._vm, each.address)
            held = thread.object
            self.threads.append(Thread(thread.name, held.address if held else 0, []))
            self._add(RootKind.THREAD, [self.threads[-1].object], index)
            fields = (_Thread.exception, _Thread.pending_exception, _Thread.result)
            values = [thread.raw(field) for field in fields if thread.has(self._vm, field)]
            self._add(RootKind.VM, self._objects_among(values, thread.address), index)
            handles = chunked_handles(self._vm, thread.local_handles)
            self._add(RootKind.JNI_LOCAL, self._objects_among(handles, thread.address), index)
            registers = thread.os_thread and natives.get(thread.os_thread.tid)
            if registers and thread.stack_holds(registers.sp):
                words = self._vm.target.array(
                    registers.sp & ~7, "Q", (thread.stack_base - registers.sp) // 8
                )
                self._add(RootKind.FRAME, self._objects_among(set(words), thread.address), index)

    def _add_statics(self) -> None:
        """Before there were storages for them, the VM kept such references in plain variables."""
        vm = self._vm
        if "OopStorage" not in vm.types:
            for kind, name in ((RootKind.JNI_GLOBAL, "global"), (RootKind.WEAK, "weak_global")):
                handles = chunked_handles(vm, vm.static(f"JNIHandles::_{name}_handles"))
                self._add(kind, self._objects_among(handles))
        self._add(RootKind.VM, self._objects_among(universe_words(vm)))
