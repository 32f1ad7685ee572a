"""Every function of an isolate group, with its name and counters."""

from collections.abc import Mapping
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.dart.groups import IsolateGroup
from sa.dart.heap import Heap
from sa.dart.positions import DartSource, sources
from sa.dart.records import (
    Array,
    Class,
    ClosureData,
    DartCode,
    DartField,
    Function,
    GrowableObjectArray,
    Library,
    ObjectStore,
    PatchClass,
)
from sa.schema import SPREAD, Key, json_form
from sa.target.batch import Integers

_TOP_LEVEL = "::"
_MAX_NESTING = 100
_BEYOND_ANY_KEY = (1 << 63) - 1

_Objects = NDArray[np.object_]


@json_form(kind=None, script=None, group=Key(of="group.number"))
class DartFunction(NamedTuple):
    """A Dart function and its counters."""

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


# The JSON of a result that is about one function.
ABOUT_FUNCTION = {
    "function": SPREAD,
    "kind": Key(of="function.kind"),
    "script": Key(of="function.script"),
}


class Found(NamedTuple):
    """A function with its pointers, which hold only during the attempt that read them."""

    function: DartFunction
    pointer: int
    source: DartSource
    ic_data_array: int
    unoptimized_code: int
    code: int


class _Owner(NamedTuple):
    library: str
    class_name: str
    source: DartSource


class _Columns(NamedTuple):
    """Functions field by field. Each name but the first is that of a field of `Function`."""

    pointer: Integers
    name: Integers
    owner: Integers
    data: Integers
    code: Integers
    token_position: Integers
    kind_tag: Integers
    usage_counter: Integers
    deoptimization_counter: Integers


class FunctionTable:
    """The functions of a group, hottest first. It works by columns, since there are so many."""

    def __init__(self, heap: Heap, group: IsolateGroup, kinds: list[str]) -> None:
        """`kinds` has the names of the kinds of function, by number."""
        self._heap = heap
        raw, constant = _all_functions(heap), heap.vm.types.constant
        self._owners = owners = _owners(heap, set(raw.owner.tolist()))
        kind = _look_up(dict(enumerate(kinds)), raw.kind_tag & constant("Function::kKindMask"))
        name = _names(heap, raw, kind)
        library = _look_up({at: owner.library for at, owner in owners.items()}, raw.owner)
        state = _look_up(heap.follow(DartCode, raw.code, DartCode.state_bits), raw.code, -1).astype(
            int
        )
        is_optimized = state & ~constant("Code::kAllButOptimized") != 0
        is_forced = state & ~constant("Code::kAllButForced") != 0

        is_sound = (state >= 0) & name.astype(bool) & kind.astype(bool) & library.astype(bool)
        heap.lost += len(is_sound) - int(is_sound.sum())
        # Optimizing resets the usage counter. Intrinsics are optimized however cold they are.
        got_hot = is_optimized & ~is_forced | (raw.deoptimization_counter > 0)
        order = np.lexsort((-raw.usage_counter, ~got_hot))
        order = order[is_sound[order]]

        owned = [owners[at] for at in raw.owner[order].tolist()]
        files = [owner.source for owner in owned]
        rows = zip(
            library[order].tolist(),
            [owner.class_name for owner in owned],
            name[order].tolist(),
            kind[order].tolist(),
            [file.url for file in files],
            map(DartSource.line_of, files, raw.token_position[order].tolist()),
            raw.usage_counter[order].tolist(),
            raw.deoptimization_counter[order].tolist(),
            is_optimized[order].tolist(),
            repeat(group),
        )
        self.functions = list(map(partial(tuple.__new__, DartFunction), rows))
        self._pointers = raw.pointer[order]

    def narrow(self, indexes: list[int]) -> None:
        self.functions = [self.functions[index] for index in indexes]
        self._pointers = self._pointers[indexes]

    def with_pointers(self) -> list[Found]:
        fields = Function.owner, Function.ic_data_array, Function.unoptimized_code, Function.code
        rows = self._heap.load(Function, self._pointers, *fields)
        return [
            Found(function, at, self._owners[row[0]].source, *row[1:])
            for function, at in zip(self.functions, self._pointers.tolist(), strict=True)
            if (row := rows.get(at)) and row[0] in self._owners
        ]


def listed_functions(heap: Heap) -> Integers:
    """Members, initializers of variables, dispatchers that the VM made, and closures."""
    classes = filter(None, chain(*heap.class_table()))
    fields = Class.functions, Class.fields, Class.dispatchers
    _, members, variables, dispatchers = heap.columns(Class, classes, *fields)
    _, initializers = heap.columns(DartField, heap.elements(variables), DartField.initializer)
    store = ObjectStore(heap.vm, heap.group.object_store)
    _, closures = heap.columns(
        GrowableObjectArray, [store.closure_functions], GrowableObjectArray.data
    )
    made = heap.only(Function, heap.elements(dispatchers))
    return np.concatenate([heap.elements(members), initializers, made, heap.elements(closures)])


def _all_functions(heap: Heap) -> _Columns:
    fields = [getattr(Function, name) for name in _Columns._fields[1:]]
    listed = _Columns(*heap.columns(Function, listed_functions(heap), *fields))
    # A function holds its tear-off as its data, or, if it is native, in an array there.
    in_arrays = heap.elements(heap.only(Array, listed.data))
    held = heap.only(Function, np.concatenate([listed.data, in_arrays]))
    tear_offs = heap.columns(Function, np.setdiff1d(held, listed.pointer, True), *fields)
    return _Columns(*map(np.concatenate, zip(listed, tear_offs, strict=True)))


def _look_up(table: Mapping[int, object], keys: Integers, absent: object = None) -> _Objects:
    """`table.get(key, absent)` for each key."""
    known = np.fromiter(chain(table, [_BEYOND_ANY_KEY]), np.int64)
    values = np.fromiter(chain(table.values(), [absent]), object)
    order = np.argsort(known)
    places = order[np.searchsorted(known[order], keys)]
    found: _Objects = values[np.where(known[places] == keys, places, -1)]
    return found


def _names(heap: Heap, raw: _Columns, kind: _Objects) -> _Objects:
    """A closure is named after the functions around it, as in a stack trace."""
    own = _look_up(heap.names(raw.name), raw.name)
    full, is_named = own.copy(), own.astype(bool)
    full[is_named & (kind == "ImplicitClosureFunction")] += ".<tear-off>"
    closures = np.flatnonzero(is_named & (kind == "ClosureFunction"))
    data = raw.data[closures]
    pointers = _look_up(heap.follow(ClosureData, data, ClosureData.parent_function), data, 0)
    candidates = np.flatnonzero(is_named & np.isin(raw.pointer, pointers.astype(int)))
    indexes = dict(zip(raw.pointer[candidates].tolist(), candidates.tolist(), strict=True))
    parents = dict(zip(closures.tolist(), map(indexes.get, pointers), strict=True))
    for closure, parent in parents.items():
        for _ in range(_MAX_NESTING):
            if parent is None:
                break
            full[closure] = f"{own[parent]}.{full[closure]}"
            parent = parents.get(parent)
    return full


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
            scripts.get(script, DartSource(None)),
        )
        for owner, (name, library, script) in rows.items()
        if name in names and libraries.get(library) in urls
    }
