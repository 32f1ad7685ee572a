"""Every function of an isolate group, with its name and counters."""

from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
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
    pointer: int
    source: Source
    ic_data_array: int
    unoptimized_code: int
    code: int


class _Owner(NamedTuple):
    library: str
    class_name: str
    source: Source


class FunctionTable:
    """The functions of a group, hottest first."""

    def __init__(self, heap: Heap, group: IsolateGroup, kinds: list[str]) -> None:
        """`kinds` has the names of the kinds of function, by number."""
        self._heap = heap
        listed = listed_functions(heap)
        pointers, names, owners, data, codes, positions, tags, usages, deopts = heap.columns(
            Function,
            listed + _tear_offs(heap, listed),
            Function.name,
            Function.owner,
            Function.data,
            Function.code,
            Function.token_position,
            Function.kind_tag,
            Function.usage_counter,
            Function.deoptimization_counter,
        )
        mask = heap.vm.types.constant("Function::kKindMask")
        kind_names = list(map(dict(enumerate(kinds)).get, [tag & mask for tag in tags]))
        self._owners = _owners(heap, set(owners))
        states = heap.follow(Code, codes, Code.state_bits)
        optimized = ~heap.vm.types.constant("Code::kAllButOptimized")
        forced = ~heap.vm.types.constant("Code::kAllButForced")
        rows = []
        for pointer, name, kind, owner, state, position, usage, deoptimizations in zip(
            pointers,
            _names(heap, pointers, names, kind_names, data),
            kind_names,
            map(self._owners.get, owners),
            map(states.get, codes),
            positions,
            usages,
            deopts,
            strict=True,
        ):
            if name is None or kind is None or owner is None or state is None:
                heap.lost += 1
                continue
            library, class_name, source = owner
            script, line = source.url, source.line_of(position)
            counters = usage, deoptimizations, state & optimized > 0
            function = library, class_name, name, kind, script, line, *counters, group
            # Optimizing resets the usage counter. Intrinsics are optimized however cold they are.
            got_hot = deoptimizations > 0 or state & (optimized | forced) == optimized
            rows.append(((got_hot << 32) + usage, function, pointer))
        rows.sort(key=itemgetter(0), reverse=True)
        self.functions = [DartFunction._make(function) for _, function, _ in rows]
        self._pointers = [pointer for _, _, pointer in rows]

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


def _tear_offs(heap: Heap, functions: list[int]) -> list[int]:
    """A function holds its tear-off as its data, or, if it is native, in an array there."""
    _, data = heap.columns(Function, functions, Function.data)
    return heap.only(Function, chain(data, _elements(heap, heap.only(Array, data))))


def _names(
    heap: Heap, pointers: list[int], names: list[int], kinds: list[str | None], data: list[int]
) -> Iterable[str | None]:
    """A closure is named after the functions around it, as in a stack trace."""
    own = dict(zip(pointers, map(heap.names(names).get, names), strict=True))
    closures, full = {}, dict(own)
    for at, kind, closure_data in zip(pointers, kinds, data, strict=True):
        if kind == "ClosureFunction":
            closures[at] = closure_data
        elif kind == "ImplicitClosureFunction" and own[at]:
            full[at] = f"{own[at]}.<tear-off>"
    parents = heap.follow(ClosureData, closures.values(), ClosureData.parent_function)
    for closure in closures:
        at = closure
        for _ in range(_MAX_NESTING):
            if at not in closures or not own.get(at := parents.get(closures[at], 0)):
                break
            full[closure] = full[closure] and f"{own[at]}.{full[closure]}"
    return full.values()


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
