"""The VM's structs in memory from malloc, each whole: those to which its tables lead."""

from collections import defaultdict
from contextlib import suppress

import numpy as np

from sa.errors import Damaged
from sa.hotspot.layouts.loaders import class_list_offset
from sa.hotspot.vm import HotSpot
from sa.oops.klass import MAX_CLASSES, ClassLoaderData
from sa.oops.method import _Breakpoint
from sa.snapshot.metadata import anonymous_memory
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import Numbers, Spans, distinct, inside, numbers, sized, without
from sa.types import CField

_DEPTH = 4  # lists, such as a hash table's buckets, end here
_MAX_STRUCT = 1 << 16


def hold_loaders(vm: HotSpot, recorder: Recorder, known: Numbers) -> None:
    """Those that are known, and the newer ones, which are at the head of the list."""
    size = max(ClassLoaderData.sizeof(vm), class_list_offset(vm) + 8)
    newer: list[int] = []
    head = vm.static("ClassLoaderDataGraph::_head")
    with suppress(Damaged):
        for data in ClassLoaderData.chain(vm, head, ClassLoaderData.next, MAX_CLASSES):
            if known[np.searchsorted(known, data.address) % len(known)] == data.address:
                break
            newer.append(data.address)
    recorder.hold(spans := sized(np.concatenate((known, numbers(newer))), size))
    recorder.keep(spans)


def keep_structs(vm: HotSpot, recorder: Recorder, roots: dict[str, Numbers], kept: Spans) -> None:
    """From these roots, by type, and from every exported variable. `kept` needs no visit."""
    allocated = without(anonymous_memory(vm), kept)
    pending: dict[str, list[Numbers]] = defaultdict(
        list, {name: [at] for name, at in roots.items()}
    )
    for address, field in vm.types.statics().items():
        if name := _pointee(vm, field):
            with suppress(Damaged):
                pending[name].append(numbers([vm.target.word(address)]))
    sizes, found = _sizes_with_subclasses(vm), []
    for depth in range(_DEPTH):
        level, pending = pending, defaultdict(list)
        for name, parts in level.items():
            addresses = inside(allocated, distinct(np.concatenate(parts)))
            if not len(addresses) or not 0 < sizes.get(name, 0) <= _MAX_STRUCT:
                continue
            # The type of a variable is often the base of what it points to, as with the heap.
            is_single = not depth and name not in roots
            found.append(sized(addresses, sizes[name] if is_single else vm.types[name].size))
            for field in vm.types[name].all_fields():
                if field.address is None and (other := _pointee(vm, field)):
                    pending[other].append(recorder.values(addresses, offset=field.offset))
    recorder.keep(*found)


def keep_breakpoints(vm: HotSpot, firsts: Numbers) -> None:
    """They hold the bytecodes that a debugger has replaced."""
    for first in distinct(firsts).tolist():
        with suppress(Damaged):
            list(_Breakpoint.chain(vm, first, _Breakpoint.next, 1 << 16))


def _pointee(vm: HotSpot, field: CField) -> str | None:
    """The struct to which a field points. A symbol may be any text, and a chunk any memory."""
    words = [word for word in field.type_name.split() if word not in ("const", "volatile")]
    name, star, rest = "".join(words).rpartition("*")
    ctype = vm.types.get(name) if star and not rest else None
    return name if ctype and ctype.fields and name not in ("Symbol", "Chunk") else None


def _sizes_with_subclasses(vm: HotSpot) -> dict[str, int]:
    sizes: dict[str, int] = defaultdict(int)
    for ctype in vm.types:
        for base in ctype.lineage():
            sizes[base.name] = max(sizes[base.name], ctype.size)
    return sizes
