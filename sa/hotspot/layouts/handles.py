"""The slots outside the heap in which the VM keeps references, and a class's slots inside it."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.hotspot.layouts import feature_release
from sa.hotspot.layouts.probing import rows_at, words_at
from sa.hotspot.vm import HotSpot
from sa.target.base import Target
from sa.target.memory import WORD, Row
from sa.target.stack import Stack

_CHUNK_SLOTS = 32
_CHUNK = struct.Struct(f"<{_CHUNK_SLOTS}QI4xQ")  # handles, how many are in use, the next chunk
_MAX_CHUNKS = 1 << 20
_POP_FRAME_LINK = _CHUNK.size + 8
_MAX_FRAMES = 10_000
# A storage starts with its name and its array: room, length, a count of users, then the blocks.
_BLOCK_SLOTS = 64
_BLOCK = struct.Struct(f"{8 * _BLOCK_SLOTS}s")
_STORAGE, _BLOCK_ARRAY = struct.Struct("2Q"), struct.Struct("4Q")  # how they start
_BLOCK_OWNER = 8 * _BLOCK_SLOTS + 8


class Storage(NamedTuple):
    """An OopStorage, such as "JNI Global" or "StringTable Weak"."""

    name: str
    address: int

    @property
    def is_weak(self) -> bool:
        return "weak" in self.name.lower()


def jni_handles(vm: HotSpot, block: int) -> Iterator[int]:
    """What a JNIHandleBlock, its overflow and the local frames below it hold, links included."""
    for _ in range(_MAX_FRAMES):
        if not block:
            return
        for handles in _chunks(vm, block):
            yield from handles
            if len(handles) < _CHUNK_SLOTS:  # the blocks after it are stale
                break
        block = vm.target.word(block + _POP_FRAME_LINK)
    raise Damaged(f"a thread has more than {_MAX_FRAMES} frames of JNI handles")


def suspended_handles(
    vm: HotSpot, thread: int, stack: Stack | None
) -> Iterator[tuple[list[int], bool]]:
    """The JNI handles of native code that has called Java, and whether Java code called it.

    Each such call has a JavaCallWrapper on the stack, which starts with the thread and the block,
    and to which the call's frame points.
    """
    older_sp = vm.types["JavaCallWrapper"]["_anchor"].offset
    offset = -1
    while stack and (offset := stack.data.find(WORD.pack(thread), offset + 1)) >= 0:
        at = stack.low + offset
        if WORD.pack(at) in stack.data:
            with suppress(Damaged):
                if words_at(vm.target, block := stack.word(at + 8), 1):
                    yield list(jni_handles(vm, block)), stack.word(at + older_sp) != 0


def loader_handles(vm: HotSpot, loader_data: int, class_list_offset: int) -> Iterator[int]:
    """The list's head is next to that of the classes: before it, or in JDK 8 after it."""
    head = vm.target.word(loader_data + class_list_offset + (8 if feature_release(vm) == 8 else -8))
    for handles in _chunks(vm, head):
        yield from handles
    if vm.types["ClassLoaderData"]["_class_loader"].type_name == "oop":
        yield vm.target.word(loader_data + 8)  # an array of the loaders that this one needs


def storage_slots(vm: HotSpot, storage: int) -> bytes:
    """All its slots end to end. A free one is null."""
    blocks = vm.target.word(storage + 8)
    count = bounded(vm.target.word(blocks + 8), _MAX_CHUNKS, "the size of an OopStorage")
    rows = vm.target.unpack_each(_BLOCK, vm.target.array(blocks + 24, "Q", count))
    if not all(rows):
        raise Damaged("a block of it cannot be read")
    return b"".join(row[0] for row in rows if row)


def find_storages(vm: HotSpot, heap: range) -> list[Storage]:
    """The VM's OopStorages.

    Only JNI's are exported. The others are the statics that lead to blocks that lead back.
    """
    if "OopStorage" not in vm.types:
        return []
    own = range(vm.libjvm.base, vm.libjvm.end)
    pointers = (word for word in _static_words(vm) if word not in own and not word >> 52)
    heads = rows_at(vm.target, _STORAGE, sorted(each for each in pointers if each not in heap))
    arrays = dict(rows_at(vm.target, _BLOCK_ARRAY, sorted({blocks for _, (_, blocks) in heads})))
    return [
        Storage(vm.target.c_string(name, 256), address)
        for address, (name, blocks) in heads
        if name and blocks in arrays and _belongs_to(vm.target, arrays[blocks], address)
    ]


def _static_words(vm: HotSpot) -> set[int]:
    """Every value in libjvm's static variables."""
    words: set[int] = set()
    anchor = vm.static_address("Universe::_collectedHeap") - vm.libjvm.bias
    for segment in vm.libjvm.segments:
        if segment.vaddr <= anchor < segment.vaddr + segment.memsz:
            size = bounded(segment.memsz, 64 << 20, "the size of libjvm's data") & ~7
            words.update(vm.target.view(vm.libjvm.bias + segment.vaddr & ~7, size).cast("Q"))
    return words


def universe_words(vm: HotSpot) -> Row:
    """Old VMs keep such objects as their spare errors in statics that lie among exported ones."""
    if not vm.types.find("Universe::_main_thread_group"):
        return ()
    fields = vm.types["Universe"].fields.values()
    known = [
        field.address for field in fields if field.address and "oop" in field.type_name.lower()
    ]
    anchor = vm.static_address("Universe::_main_thread_group")
    near = [address for address in known if abs(address - anchor) < 1024]
    return vm.target.array(min(near) & ~7, "Q", (max(near) - min(near)) // 8 + 1)


def reference_offsets(vm: HotSpot, klass: int) -> list[int]:
    """The offsets of an instance's references.

    They come from the InstanceKlass's oop maps, which follow its vtable and itable.
    """
    ctype = vm.types["InstanceKlass"]
    vtable, itable, count = (
        vm.target.i32(klass + ctype[name].offset)
        for name in ("_vtable_len", "_itable_len", "_nonstatic_oop_map_size")
    )
    at = klass + ctype.size + 8 * (vtable + itable)
    maps: Row = vm.target.array(at, "I", 2 * bounded(count, 0xFFFF, "a count of oop maps"))
    size = bounded(vm.target.i32(klass + ctype["_layout_helper"].offset), 1 << 28, "a size")
    step = 4 if vm.flags.get("UseCompressedOops") else 8
    return [
        offset
        for first, length in zip(maps[::2], maps[1::2], strict=True)
        for offset in range(first, bounded(first + step * length, size, "an oop map's end"), step)
    ]


def _chunks(vm: HotSpot, chunk: int) -> Iterator[list[int]]:
    """A list of JNIHandleBlock, or a loader's list of handles, which has the same shape."""
    seen: set[int] = set()
    while chunk:
        if chunk in seen or len(seen) == _MAX_CHUNKS:
            raise Damaged("a list of handles loops")
        seen.add(chunk)
        *handles, used, chunk = _CHUNK.unpack(vm.target.read(chunk, _CHUNK.size))
        yield handles[: bounded(used, _CHUNK_SLOTS, "a count of handles")]


def _belongs_to(target: Target, block_array: Row, storage: int) -> bool:
    room, length, _, first = block_array
    return 0 < length <= room < 1 << 32 and words_at(target, first + _BLOCK_OWNER, 1) == (storage,)
