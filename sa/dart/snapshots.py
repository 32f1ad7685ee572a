"""Proving that a file is the snapshot that a core leaves out.

A program that starts from an app-JIT snapshot, as the VM's own compiler does, keeps its names and
machine code in read-only mappings of that file.
"""

from mmap import mmap

from sa.dart.functions import listed_functions
from sa.dart.groups import isolate_groups
from sa.dart.heap import Heap
from sa.dart.layout import HEAP_TAG
from sa.dart.records import DartCode, Function, Group, Instructions
from sa.target.memory import Mapping
from sa.types import Image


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
