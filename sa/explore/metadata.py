"""Which class, method or profile an address in metaspace or the CDS archive belongs to."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool, ConstantPoolCache
from sa.oops.klass import ClassLoaderData, InstanceKlass, Klass, klass_at
from sa.oops.loaders import all_classes
from sa.oops.method import ConstMethod, Method, MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.symbol import Symbol
from sa.target.memory import WORD
from sa.types import integer

_OF_METHODS = ("Method", "ConstMethod", "MethodCounters", "MethodData")
_MAX_SLOTS = 1 << 16  # of a constant pool


class Struct(NamedTuple):
    start: int
    end: int
    ctype: str
    owner: int  # the Method or the Klass that it belongs to


class _Tables(InstanceKlass):
    """They follow the struct. Their lengths are in words."""

    vtable = integer("_vtable_len")
    itable = integer("_itable_len")


class MetadataIndex:
    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._classes = all_classes(vm)
        self._defined = [it for it in self._classes if isinstance(it, InstanceKlass)]

    def struct_at(self, address: int) -> Struct | None:
        """Classes are tried first, since there are ten times fewer of them than methods."""
        return _holder(self._class_structs, address) or self._method_struct_at(address)

    def describe(self, struct: Struct, address: int) -> str:
        vm = self._vm
        if struct.ctype not in _OF_METHODS:
            of = "the loader of " if struct.ctype == "ClassLoaderData" else ""
            return f"{struct.ctype} of {of}{klass_at(vm, struct.owner).name}"
        method = Method(vm, struct.owner)
        bci = address - method.const.code_address
        if struct.ctype == "ConstMethod" and 0 <= bci < method.const.code_size:
            line = method.line_at(bci)
            return f"bytecode {bci}{'' if line is None else f' (line {line})'} of {method}"
        return f"{struct.ctype} of {method}"

    def symbol_at(self, address: int) -> str | None:
        """The text of the Symbol that starts here, if a class has that symbol."""
        is_known = WORD.pack(address) in self._possible_symbols and address in self._symbols
        return Symbol(self._vm, address).text if is_known else None

    @cached_property
    def _class_structs(self) -> list[Struct]:
        vm, structs = self._vm, []
        tables = _Tables.rows(
            vm, [klass.address for klass in self._classes], _Tables.vtable, _Tables.itable
        )
        for klass, words in zip(self._classes, tables, strict=True):
            end = klass.address + klass.sizeof(vm)
            end += 8 * sum(words) if words and isinstance(klass, InstanceKlass) else 0
            structs.append(Struct(klass.address, end, klass.ctypes[0], klass.address))
        size = ClassLoaderData.sizeof(vm)
        loaders = {klass.raw(Klass.loader_data): klass.address for klass in self._defined}
        structs += [Struct(at, at + size, "ClassLoaderData", it) for at, it in loaders.items()]
        pools = [klass.raw(InstanceKlass.constants) for klass in self._defined]
        rows = ConstantPool.rows(vm, pools, ConstantPool.length, ConstantPool.cache)
        header, cache_size = ConstantPool.sizeof(vm), ConstantPoolCache.sizeof(vm)
        for klass, pool, row in zip(self._defined, pools, rows, strict=True):
            length, cache = row or (0, 0)
            structs.append(Struct(pool, pool + header + 8 * length, "ConstantPool", klass.address))
            structs.append(Struct(cache, cache + cache_size, "ConstantPoolCache", klass.address))
        return sorted(each for each in structs if each.start)

    def _method_struct_at(self, address: int) -> Struct | None:
        nearest = [
            (starts[index - 1], ctype, owners[starts[index - 1]])
            for ctype, (starts, owners) in self._of_methods.items()
            if (index := bisect_right(starts, address))
        ]
        start, ctype, method = max(nearest, default=(0, "", 0))
        end = start and start + self._size_of(ctype, start)
        return Struct(start, end, ctype, method) if address < end else None

    def _size_of(self, ctype: str, start: int) -> int:
        """0 if it cannot be read."""
        if ctype == "ConstMethod":
            (words,) = ConstMethod.rows(self._vm, [start], ConstMethod.size_in_words)[0] or (0,)
            return 8 * int(words)
        if ctype == "MethodData":
            (size,) = MethodData.rows(self._vm, [start], MethodData.size)[0] or (0,)
            return int(size)
        return (Method if ctype == "Method" else MethodCounters).sizeof(self._vm)

    @cached_property
    def _of_methods(self) -> dict[str, tuple[list[int], dict[int, int]]]:
        """For each kind of struct, the starts in order, and the method of each start."""
        methods = list(self._methods())
        rows = Method.rows(self._vm, methods, Method.const, Method.counters, Method.data)
        columns = methods, *zip(*(row or (0, 0, 0) for row in rows), strict=True)
        owners = (dict(zip(starts, methods, strict=True)) for starts in columns)
        return {ctype: (sorted(it), it) for ctype, it in zip(_OF_METHODS, owners, strict=False)}

    def _methods(self) -> Iterator[int]:
        for klass in self._defined:
            with suppress(Damaged):
                yield from klass.method_addresses

    @cached_property
    def _possible_symbols(self) -> bytes:
        """Words among which all of `_symbols` are. To search them is quicker than to make that."""
        vm, words = self._vm, [WORD.pack(klass.raw(Klass.symbol)) for klass in self._classes]
        for klass in self._defined:
            with suppress(Damaged):
                pool = klass.constants
                size = 8 * min(pool.length, _MAX_SLOTS)
                words.append(vm.target.read(pool.address + pool.sizeof(vm), size))
        return b"".join(words)

    @cached_property
    def _symbols(self) -> set[int]:
        symbols = {klass.raw(Klass.symbol) for klass in self._classes}
        for klass in self._defined:
            with suppress(Damaged):
                symbols.update(klass.constants.symbol_addresses())
        return symbols


def _holder(structs: list[Struct], address: int) -> Struct | None:
    index = bisect_right(structs, address, key=lambda struct: struct.start) - 1
    return structs[index] if index >= 0 and address < structs[index].end else None
