"""Every function of an isolate group, with its name and counters."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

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
    heat: tuple[bool, int]
    source: Source
    ic_data_array: int
    unoptimized_code: int
    code: int


class _Row(NamedTuple):
    name: int
    owner: int
    data: int
    ic_data_array: int
    code: int
    unoptimized_code: int
    token_position: int
    kind_tag: int
    usage_counter: int
    deoptimization_counter: int


class _Owner(NamedTuple):
    library: str
    class_name: str
    source: Source


def find_functions(heap: Heap, group: IsolateGroup, kinds: list[str]) -> list[Found]:
    """`kinds` has the names of the kinds of function, by number."""
    rows = _load(heap, _listed_functions(heap))
    rows |= _load(heap, set(_tear_offs(heap, rows.values())) - rows.keys())
    kind_mask = heap.vm.types.constant("Function::kKindMask")
    kind_names = dict(enumerate(kinds))
    kind_of = {at: kind_names.get(row.kind_tag & kind_mask) for at, row in rows.items()}
    names = _names(heap, rows, kind_of)
    owners = _owners(heap, {row.owner for row in rows.values()})
    states = heap.follow(Code, (row.code for row in rows.values()), Code.state_bits)
    optimized = ~heap.vm.types.constant("Code::kAllButOptimized")
    forced = ~heap.vm.types.constant("Code::kAllButForced")
    found = []
    for pointer, row in rows.items():
        name, kind, owner = names.get(pointer), kind_of[pointer], owners.get(row.owner)
        if name is None or kind is None or owner is None or row.code not in states:
            heap.lost += 1
            continue
        library, class_name, source = owner
        function = DartFunction(
            library,
            class_name,
            name,
            kind,
            source.url,
            source.line_of(row.token_position),
            row.usage_counter,
            row.deoptimization_counter,
            bool(states[row.code] & optimized),
            group,
        )
        # Optimizing resets the usage counter. Intrinsics are optimized however cold they are.
        got_hot = function.is_optimized and not states[row.code] & forced
        heat = (got_hot or function.deoptimizations > 0, function.usage)
        found.append(
            Found(function, heat, source, row.ic_data_array, row.unoptimized_code, row.code)
        )
    return found


def _load(heap: Heap, functions: Iterable[int]) -> dict[int, _Row]:
    fields = (getattr(Function, name) for name in _Row._fields)
    return {at: _Row._make(row) for at, row in heap.load(Function, functions, *fields).items()}


def _elements(heap: Heap, arrays: Iterable[int]) -> Iterable[int]:
    return chain.from_iterable(heap.arrays(arrays).values())


def _listed_functions(heap: Heap) -> Iterable[int]:
    """Members, initializers of variables, dispatchers that the VM made, and closures."""
    classes = filter(None, chain(*heap.class_table()))
    rows = heap.load(Class, classes, Class.functions, Class.fields, Class.dispatchers).values()
    variables = _elements(heap, (fields for _, fields, _ in rows))
    closures = ObjectStore(heap.vm, heap.group.object_store).closure_functions
    return chain(
        _elements(heap, (functions for functions, _, _ in rows)),
        heap.follow(Variable, variables, Variable.initializer).values(),
        heap.only(Function, _elements(heap, (dispatchers for _, _, dispatchers in rows))),
        _elements(heap, heap.follow(GrowableArray, [closures], GrowableArray.data).values()),
    )


def _tear_offs(heap: Heap, rows: Iterable[_Row]) -> list[int]:
    """A function holds its tear-off as its data, or, if it is native, in an array there."""
    data = {row.data for row in rows}
    return heap.only(Function, chain(data, _elements(heap, heap.only(Array, data))))


def _names(heap: Heap, rows: dict[int, _Row], kinds: dict[int, str | None]) -> dict[int, str]:
    """A closure is named after the functions around it, as in a stack trace."""
    strings = heap.names(row.name for row in rows.values())
    own = {at: strings[row.name] for at, row in rows.items() if row.name in strings}
    closures = {at: rows[at].data for at in own if kinds[at] == "ClosureFunction"}
    parents = heap.follow(ClosureData, closures.values(), ClosureData.parent_function)
    names = dict(own)
    for at in own:
        if kinds[at] == "ImplicitClosureFunction":
            names[at] += ".<tear-off>"
    for closure in closures:
        at = closure
        for _ in range(_MAX_NESTING):
            if at not in closures or (at := parents.get(closures[at], 0)) not in own:
                break
            names[closure] = f"{own[at]}.{names[closure]}"
    return names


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
