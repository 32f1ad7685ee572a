"""App-JIT snapshots: which code came from one, and whether a file is the one that a core lacks.

A program that starts from an app-JIT snapshot, as the VM's own compiler does, keeps its names and
machine code in read-only mappings of that file.
"""

import re
from collections.abc import Iterable
from mmap import mmap

from sa.dart.functions import listed_functions
from sa.dart.groups import isolate_groups
from sa.dart.heap import Heap
from sa.dart.layout import HEAP_TAG
from sa.dart.records import DartCode, Function, Group, Instructions
from sa.target.memory import Mapping
from sa.types import Image

_FILE = re.compile("/(?!memfd:)")


def from_snapshot(heap: Heap, codes: Iterable[int]) -> set[int]:
    """Those of these Code objects that the snapshot's training run compiled."""
    mapping_at = heap.vm.target.mapping_at
    return {
        code
        for code, body in heap.follow(DartCode, codes, DartCode.instructions).items()
        # The JIT's own pages are anonymous, or at most a file in memory.
        if (mapping := mapping_at(body)) and _FILE.match(mapping.path)
    }


def is_mapped_snapshot(vm: Image, mapping: Mapping, content: mmap) -> bool:
    """It must be of this VM's version, and have a name or code wherever the heap points to one."""
    if content.find(vm.target.c_bytes(vm.static("Version::snapshot_hash_"))) < 0:
        return False
    shift = vm.types.constant("Object::kClassIdShift")
    to_offset = mapping.offset - mapping.start - HEAP_TAG
    for group in isolate_groups(vm):
        heap = Heap(vm, Group(vm, group.address))
        _, names, codes = heap.columns(
            Function, listed_functions(heap), Function.name, Function.code
        )
        _, bodies = heap.columns(DartCode, codes, DartCode.instructions)
        for pointers, class_ids in (
            (names, heap.string_widths()),
            (bodies, [heap.class_id(Instructions)]),
        ):
            offsets = {
                at + to_offset for at in pointers.tolist() if mapping.start <= at < mapping.end
            }
            if headers := {content[offset : offset + 4] for offset in offsets}:
                return all(int.from_bytes(each, "little") >> shift in class_ids for each in headers)
    return False
