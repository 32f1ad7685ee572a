"""Every function of an isolate group, with its name and counters."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from sa.dart.groups import IsolateGroup
from sa.dart.heap import Heap
from sa.dart.positions import Source, sources
from sa.dart.records import (
    Array,
    Class,
    ClosureData,
    Code,
    Function,
    GrowableArray,
    Library,
    ObjectStore,
    PatchClass,
    Variable,
)

_TOP_LEVEL = "::"
_MAX_NESTING = 100


class DartFunction(NamedTuple):
    library: str  # its URI
    class_name: str  # empty at the top level of a library
    name: str  # as the VM spells it: "get:length", "Point.origin", "main.<anonymous closure>"
    kind: str  # "RegularFunction", "ClosureFunction", "Constructor" and so on
    script: str | None  # the URI of its file, which differs from `library` for a part or a patch
    line: int | None
    usage: int  # calls and loop turns since the VM last reset it; negative if set aside
    deoptimizations: int
    is_optimized: bool  # optimized code is installed
    group: IsolateGroup

    @property
    def qualified_name(self) -> str:
        is_constructor = self.name.startswith(f"{self.class_name}.")
        if is_constructor or not self.class_name:
            return self.name.removesuffix(".") + (".new" if self.name.endswith(".") else "")
        return f"{self.class_name}.{self.name}"

    def __str__(self) -> str:
        """Like a frame of a stack trace; every pattern accepts it back."""
        line = f":{self.line}" if self.line and self.script else ""
        return f"{self.qualified_name} ({self.script or self.library}{line})"


class Found(NamedTuple):
    """A function with its pointers, which hold only during the attempt that read them."""

    function: DartFunction
    pointer: int
    source: Source
    ic_data_array: int
    unoptimized_code: int
    code: int


class _Owner(NamedTuple):
    library: str
    class_name: str
    source: Source


class _Columns(NamedTuple):
    """Functions field by field. Each name but the first is that of a field of `Function`."""

    pointer: list[int]
    name: list[int]
    owner: list[int]
    data: list[int]
    code: list[int]
    token_position: list[int]
    kind_tag: list[int]
    usage_counter: list[int]
    deoptimization_counter: list[int]


_NO_OWNER = _Owner("", "", Source(None))


class FunctionTable:
    """The functions of a group, hottest first. It works by columns, since there are so many."""

    def __init__(self, heap: Heap, group: IsolateGroup, kinds: list[str]) -> None:
        """`kinds` has the names of the kinds of function, by number."""
        self._heap = heap
        raw = _all_functions(heap)
        self._owners = _owners(heap, set(raw.owner))
        owners = [self._owners.get(owner, _NO_OWNER) for owner in raw.owner]
        mask, known = heap.vm.types.constant("Function::kKindMask"), dict(enumerate(kinds))
        kind_names = [known.get(tag & mask) for tag in raw.kind_tag]
        names = _names(heap, raw, kind_names)
        states = heap.follow(Code, raw.code, Code.state_bits)
        state = np.array([states.get(code, -1) for code in raw.code], np.int64)
        is_optimized = state & ~heap.vm.types.constant("Code::kAllButOptimized") != 0
        is_forced = state & ~heap.vm.types.constant("Code::kAllButForced") != 0
        rows = zip(
            [owner.library for owner in owners],
            [owner.class_name for owner in owners],
            names,
            kind_names,
            [owner.source.url for owner in owners],
            map(Source.line_of, [owner.source for owner in owners], raw.token_position),
            raw.usage_counter,
            raw.deoptimization_counter,
            is_optimized.tolist(),
            repeat(group),
        )
        self.functions = list(map(partial(tuple.__new__, DartFunction), rows))
        self._pointers = raw.pointer

        is_sound = state >= 0
        for column in (names, kind_names, [owner.library for owner in owners]):
            is_sound &= np.fromiter(map(bool, column), bool)
        heap.lost += len(is_sound) - int(is_sound.sum())
        # Optimizing resets the usage counter. Intrinsics are optimized however cold they are.
        got_hot = is_optimized & ~is_forced | (np.array(raw.deoptimization_counter) > 0)
        order = np.lexsort((-np.array(raw.usage_counter, np.int64), ~got_hot))
        self.narrow(order[is_sound[order]].tolist())

    def narrow(self, indexes: list[int]) -> None:
        self.functions = [self.functions[index] for index in indexes]
        self._pointers = [self._pointers[index] for index in indexes]

    def with_pointers(self) -> list[Found]:
        fields = Function.owner, Function.ic_data_array, Function.unoptimized_code, Function.code
        rows = self._heap.load(Function, self._pointers, *fields)
        return [
            Found(function, at, self._owners[row[0]].source, *row[1:])
            for function, at in zip(self.functions, self._pointers, strict=True)
            if (row := rows.get(at)) and row[0] in self._owners
        ]


def _elements(heap: Heap, arrays: Iterable[int]) -> Iterable[int]:
    return chain.from_iterable(heap.arrays(arrays).values())


def listed_functions(heap: Heap) -> list[int]:
    """Members, initializers of variables, dispatchers that the VM made, and closures."""
    classes = filter(None, chain(*heap.class_table()))
    rows = heap.load(Class, classes, Class.functions, Class.fields, Class.dispatchers).values()
    variables = _elements(heap, (fields for _, fields, _ in rows))
    closures = ObjectStore(heap.vm, heap.group.object_store).closure_functions
    return [
        *_elements(heap, (functions for functions, _, _ in rows)),
        *heap.follow(Variable, variables, Variable.initializer).values(),
        *heap.only(Function, _elements(heap, (dispatchers for _, _, dispatchers in rows))),
        *_elements(heap, heap.follow(GrowableArray, [closures], GrowableArray.data).values()),
    ]


def _all_functions(heap: Heap) -> _Columns:
    fields = [getattr(Function, name) for name in _Columns._fields[1:]]
    listed = _Columns(*heap.columns(Function, listed_functions(heap), *fields))
    # A function holds its tear-off as its data, or, if it is native, in an array there.
    data = set(listed.data)
    held = heap.only(Function, chain(data, _elements(heap, heap.only(Array, data))))
    tear_offs = heap.columns(Function, set(held).difference(listed.pointer), *fields)
    return _Columns(*map(list.__add__, listed, tear_offs))


def _names(heap: Heap, raw: _Columns, kinds: list[str | None]) -> list[str | None]:
    """A closure is named after the functions around it, as in a stack trace."""
    own = dict(zip(raw.pointer, map(heap.names(raw.name).get, raw.name), strict=True))
    closures, full = {}, dict(own)
    for at, kind, data in zip(raw.pointer, kinds, raw.data, strict=True):
        if kind == "ClosureFunction":
            closures[at] = data
        elif kind == "ImplicitClosureFunction" and own[at]:
            full[at] = f"{own[at]}.<tear-off>"
    parents = heap.follow(ClosureData, closures.values(), ClosureData.parent_function)
    for closure in closures:
        at = closure
        for _ in range(_MAX_NESTING):
            if at not in closures or not own.get(at := parents.get(closures[at], 0)):
                break
            full[closure] = full[closure] and f"{own[at]}.{full[closure]}"
    return list(full.values())


def _owners(heap: Heap, pointers: set[int]) -> dict[int, _Owner]:
    patch_classes = heap.only(PatchClass, pointers)
    patches = heap.load(PatchClass, patch_classes, PatchClass.wrapped_class, PatchClass.script)
    wanted = chain(pointers - patches.keys(), (wrapped for wrapped, _ in patches.values()))
    classes = heap.load(Class, wanted, Class.name, Class.library, Class.script)
    rows = classes | {
        patch: (*classes[wrapped][:2], script)
        for patch, (wrapped, script) in patches.items()
        if wrapped in classes
    }
    names = heap.names(name for name, _, _ in rows.values())
    libraries = heap.follow(Library, (library for _, library, _ in rows.values()), Library.url)
    urls = heap.strings(libraries.values())
    scripts = sources(heap, (script for _, _, script in rows.values()))
    return {
        owner: _Owner(
            urls[libraries[library]],
            "" if names[name] == _TOP_LEVEL else names[name],
            scripts.get(script, Source(None)),
        )
        for owner, (name, library, script) in rows.items()
        if name in names and libraries.get(library) in urls
    }
