"""A name for any address."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from sa.code.blob import NMethod
from sa.code.names import code_place
from sa.code.scopes import DebugInfo
from sa.errors import Damaged, salvage
from sa.explore.metadata import MetadataIndex
from sa.gc.moving import undisturbed
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.oops.method import Method
from sa.oops.search import MethodName
from sa.runtime.java_thread import JavaThread, java_threads
from sa.schema import SHOWN, json_form
from sa.target.demangle import demangle
from sa.target.memory import WORD
from sa.target.module import Module
from sa.types import CField

PlaceKind = Literal[
    "nmethod",
    "interpreter",
    "stub",
    "blob",
    "native",
    "stack",
    "thread",
    "object",
    "heap",
    "metadata",
    "symbol",
    "struct",
    "mapping",
    "unmapped",
]


class SourceScope(NamedTuple):
    """The bytecode that a compiled address stands for, in one of the methods inlined there."""

    method: MethodName
    bci: int
    line: int | None


@json_form(ctype="type", offset=SHOWN)
class Place(NamedTuple):
    """What lies at an address."""

    address: int
    kind: PlaceKind
    description: str
    start: int | None = None  # of what is described
    ctype: str | None = None  # its C++ type, for `sa types NAME --at START`
    scopes: tuple[SourceScope, ...] = ()  # in an nmethod, innermost first

    def __str__(self) -> str:
        return f"{self.description} {self.offset:+#x}" if self.offset else self.description

    @property
    def offset(self) -> int | None:
        return None if self.start is None else self.address - self.start


def places_of(vm: HotSpot, addresses: Iterable[int]) -> list[Place]:
    addresses = list(addresses)
    namer = Namer(vm)
    places = namer.in_heap([address for address in set(addresses) if address in namer.heap])
    for address in set(addresses) - places.keys():
        places[address] = namer.outside_heap(address)
    return [places[address] for address in addresses]


class Namer:
    """It keeps what it has learnt, so make a new one for each question."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self.heap = collector_of(vm).reserved
        vm.target.refresh(modules=False)

    def in_heap(self, addresses: list[int]) -> dict[int, Place]:
        places = {at: Place(at, "heap", "in the Java heap, in no object") for at in addresses}
        if addresses:
            from sa.explore.objects import objects_holding  # loads numpy

            for at, (start, class_name) in objects_holding(self._vm, addresses).items():
                places[at] = Place(at, "object", f"object of {class_name}", start)
        return places

    def outside_heap(self, address: int) -> Place:
        mapping = self._vm.target.mapping_at(address)
        if mapping is None and not self._vm.target.module_at(address):
            return Place(address, "unmapped", "not mapped" if address else "null")
        for find in (self._code, self._native, self.thread_place, self._metadata, self._struct):
            with salvage(f"part of what is known about {address:#x}"):
                if place := find(address):
                    return place
        name = (mapping and mapping.path) or "anonymous memory"
        description = f"{name} ({mapping.permissions})" if mapping else name
        return Place(address, "mapping", description, mapping and mapping.start)

    def thread_place(self, address: int) -> Place | None:
        size = JavaThread.sizeof(self._vm)
        for thread, stack in self._stacks:
            if address in stack:
                return Place(address, "stack", f"stack of {self._label(thread)}", stack.stop)
            if 0 <= address - thread.address < size:
                return Place(address, "thread", self._label(thread), thread.address, "JavaThread")
        return None

    def stacks_in(self, start: int, end: int) -> str | None:
        """Names the stacks of Java threads in a span. One mapping may hold several."""
        threads = [each for each, stack in self._stacks if stack.start < end and start < stack.stop]
        return ", ".join(f"stack of {self._label(thread)}" for thread in threads) or None

    def _code(self, address: int) -> Place | None:
        if not (code := code_place(self._vm, address)):
            return None
        if not isinstance(nmethod := code.blob, NMethod):
            return Place(address, code.kind, str(code._replace(offset=0)), code.start)
        state = "" if nmethod.state == "in_use" else f", {nmethod.state.replace('_', ' ')}"
        what = f"{nmethod.compile_id} (tier {nmethod.tier}{', OSR' * nmethod.is_osr}{state})"
        if address < nmethod.code_begin:
            return Place(
                address, "nmethod", f"nmethod {what} of {code.name}", nmethod.address, "nmethod"
            )
        scopes = _scopes(nmethod, address) if nmethod.state != "dead" else ()
        return Place(address, "nmethod", f"code {what} of {code.name}", code.start, None, scopes)

    def _native(self, address: int) -> Place | None:
        if not (module := self._module_at(address)):
            return None
        if symbol := module.symbols.at(address):
            name = f"{demangle(symbol.name)} in {module.name}"
            return Place(address, "native", name, symbol.address)
        if static := self._statics.get(address):  # which a stripped VM names too
            return Place(
                address, "native", f"{static.owner}::{static.name} in {module.name}", address
            )
        return Place(address, "native", module.name, module.base)

    def _metadata(self, address: int) -> Place | None:
        index = self._metadata_index
        if struct := index.struct_at(address):
            description = index.describe(struct, address)
            is_bytecode = description.startswith("bytecode")
            start, ctype = (address, None) if is_bytecode else (struct.start, struct.ctype)
            return Place(address, "metadata", description, start, ctype)
        if (text := index.symbol_at(address)) is not None:
            quoted = json.dumps(text, ensure_ascii=False)
            return Place(address, "symbol", f"Symbol {quoted}", address, "Symbol")
        return None

    def _module_at(self, address: int) -> Module | None:
        """A library's zero-initialized variables lie beyond the mappings of its file."""
        below = [module for module in self._vm.target.modules if module.base <= address]
        for module in below[-1:]:
            with suppress(Damaged):
                ends = (module.bias + each.vaddr + each.memsz for each in module.segments)
                if address < max([module.end, *ends]):
                    return module
        return self._vm.target.module_at(address)

    def _struct(self, address: int) -> Place | None:
        """One that a static field points to, or one whose vtable has a symbol."""
        vm, holder = self._vm, self._pointed_to.get(address)
        with suppress(Damaged):
            table = vm.target.word(address)
            symbol = vm.libjvm.base <= table < vm.libjvm.end and vm.libjvm.symbols.at(table)
            if symbol and symbol.name.startswith("_ZTV"):
                name = demangle("_Z" + symbol.name.removeprefix("_ZTV"))
                return Place(address, "struct", name, address, name if name in vm.types else None)
        if holder is None:
            return None
        name = holder.type_name.removesuffix("*")
        description = f"{name} that {holder.owner}::{holder.name} points to"
        return Place(address, "struct", description, address, name)

    def _label(self, thread: JavaThread) -> str:
        name = undisturbed(self._vm, lambda: JavaThread(self._vm, thread.address).name)
        return f'thread "{name}"' if name else f"the thread at {thread.address:#x}"

    @cached_property
    def _stacks(self) -> list[tuple[JavaThread, range]]:
        stacks = []
        for thread in java_threads(self._vm):
            with suppress(Damaged):  # it has just ended
                stacks.append(
                    (thread, range(thread.stack_base - thread.stack_size, thread.stack_base))
                )
        return stacks

    @cached_property
    def _statics(self) -> dict[int, CField]:
        return self._vm.types.statics()

    @cached_property
    def _pointed_to(self) -> dict[int, CField]:
        types = self._vm.types
        structs = {f"{ctype.name}*" for ctype in types if ctype.fields}
        fields = [it for it in self._statics.values() if it.type_name in structs]
        words = self._vm.target.unpack_each(WORD, [field.address or 0 for field in fields])
        return {word[0]: field for word, field in zip(words, fields, strict=True) if word}

    @cached_property
    def _metadata_index(self) -> MetadataIndex:
        return MetadataIndex(self._vm)


def _scopes(nmethod: NMethod, pc: int) -> tuple[SourceScope, ...]:
    """Those of the first place from `pc` on that the compiler has described."""
    info = DebugInfo(nmethod)
    if not (desc := info.pc_desc_at(pc, or_next=True)):
        return ()
    return tuple(
        SourceScope(MethodName.of(method), scope.bci, method.line_at(scope.bci))
        for scope in info.scope(desc.scope_offset).chain()
        for method in [Method(nmethod.vm, scope.method_address)]
    )
