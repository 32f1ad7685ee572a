"""Reading many objects at once. Each must prove its class before its fields are believed."""

import re
import struct
from collections.abc import Container, Iterable, Iterator
from typing import Any

from sa.dart.layout import HEAP_TAG
from sa.dart.records import Array, Class, ClassTable, Group, Object, Sized, String
from sa.errors import Unreadable, bounded
from sa.target.memory import Row
from sa.types import Field, Image

_YOUNG = 8  # young objects lie one word off the alignment of old ones
_MAX_CLASSES = 1 << 20
_MAX_OBJECT_BYTES = 64 << 20
_MAX_BATCH_BYTES = 1 << 30
_PRIVATE_KEY = re.compile(r"@\d+")


def smi(word: int) -> int:
    """The value of a small integer, which is stored shifted left by one."""
    return (word - (word >> 63 << 64)) >> 1


class Heap:
    """One attempt to read the objects of an isolate group, by their tagged pointers.

    Null is left out of every result. So is an object that is unreadable or of the wrong class, and
    that counts as lost. No bytes are kept between calls: they could be older than the pointers.
    """

    def __init__(self, vm: Image, group: Group) -> None:
        self.vm = vm
        self.group = group
        self.null = vm.static("Object::null_")
        self.lost = 0
        self.met_young = False
        self._class_id_shift = vm.types.constant("Object::kClassIdShift")

    def class_id(self, kind: type[Object]) -> int:
        return self.vm.types.constant(f"k{kind.ctypes[0]}Cid")

    def class_table(self) -> tuple[Row, Row]:
        """The classes by id, with 0 in unused places, and the libraries' top-level classes."""
        table, target = ClassTable(self.vm, self.group.class_table), self.vm.target
        count = bounded(table.class_count, _MAX_CLASSES, "the number of classes")
        libraries = bounded(table.top_level_count, _MAX_CLASSES, "the number of libraries")
        return target.array(table.classes, "Q", count), target.array(
            table.top_level, "Q", libraries
        )

    def class_names(self, class_ids: Iterable[int]) -> dict[int, str]:
        classes, _ = self.class_table()
        wanted = set(class_ids)
        pointers = [classes[each] for each in wanted if 0 <= each < len(classes)]
        rows = self.load(Class, filter(None, pointers), Class.id, Class.name).values()
        strings = self.names(name for _, name in rows)
        names = {class_id: strings[name] for class_id, name in rows if name in strings}
        self.lost += len(wanted - names.keys())
        return names

    def class_ids(self, pointers: Iterable[int]) -> dict[int, int]:
        """The class of each object. Small integers, which are no pointers, are left out."""
        objects = (pointer for pointer in pointers if pointer & HEAP_TAG)
        return {at: row[0] >> self._class_id_shift for at, row in self._rows(Object, objects)}

    def only(self, kind: type[Object], pointers: Iterable[int]) -> list[int]:
        """Those that are of this kind, where a field may hold several kinds."""
        wanted = self.class_id(kind)
        return [at for at, class_id in self.class_ids(pointers).items() if class_id == wanted]

    def load(
        self, kind: type[Object], pointers: Iterable[int], *fields: Field[Any]
    ) -> dict[int, Row]:
        """Some fields of each object."""
        rows = self._checked(kind, pointers, [self.class_id(kind)], *fields)
        return {pointer: row[1:] for pointer, row in rows}

    def follow(
        self, kind: type[Object], pointers: Iterable[int], field: Field[Any]
    ) -> dict[int, int]:
        """One field of each object."""
        rows = self._checked(kind, pointers, [self.class_id(kind)], field)
        return {pointer: row[1] for pointer, row in rows}

    def arrays(self, pointers: Iterable[int]) -> dict[int, Row]:
        array = self.class_id(Array)
        widths = {array: 8, array + 1: 8}  # the immutable kind comes next
        return {
            pointer: struct.unpack(f"<{len(data) // 8}Q", data)
            for pointer, _, data in self.contents(Array, pointers, widths)
        }

    def strings(self, pointers: Iterable[int]) -> dict[int, str]:
        string = self.class_id(String)
        widths = {string + 1: 1, string + 2: 2}  # its two kinds come next
        return {
            pointer: data.decode("latin-1" if width == 1 else "utf-16-le", "replace")
            for pointer, width, data in self.contents(String, pointers, widths)
        }

    def names(self, pointers: Iterable[int]) -> dict[int, str]:
        """Identifiers, without the library key that the VM appends to private ones."""
        return {
            pointer: _PRIVATE_KEY.sub("", name) if "@" in name else name
            for pointer, name in self.strings(pointers).items()
        }

    def contents(
        self, kind: type[Sized], pointers: Iterable[int], widths: dict[int, int], shift: int = 1
    ) -> Iterator[tuple[int, int, bytes]]:
        """The pointer, element width and data of each object.

        `widths` has the width for each class id. The length lies `shift` bits up in its field.
        """
        read, start = self.vm.target.read, kind.offset_of(self.vm, Sized.data) - HEAP_TAG
        total = 0
        for pointer, (tags, length) in self._checked(kind, pointers, widths, Sized.length):
            width = widths[tags >> self._class_id_shift]
            size = (length >> shift) * width
            if not 0 <= size <= _MAX_OBJECT_BYTES:
                self.lost += 1
                continue
            total = bounded(total + size, _MAX_BATCH_BYTES, "the size of the VM's metadata")
            try:
                yield pointer, width, read(pointer + start, size) if size else b""
            except Unreadable:
                self.lost += 1

    def _checked(
        self,
        kind: type[Object],
        pointers: Iterable[int],
        class_ids: Container[int],
        *fields: Field[Any],
    ) -> list[tuple[int, Row]]:
        rows, shift = self._rows(kind, pointers, *fields), self._class_id_shift
        sound = [pair for pair in rows if pair[1][0] >> shift in class_ids]
        self.lost += len(rows) - len(sound)
        return sound

    def _rows(
        self, kind: type[Object], pointers: Iterable[int], *fields: Field[Any]
    ) -> list[tuple[int, Row]]:
        wanted = sorted(set(pointers) - {self.null})
        self.met_young = self.met_young or any(pointer & _YOUNG for pointer in wanted)
        addresses = [pointer & HEAP_TAG and pointer - HEAP_TAG for pointer in wanted]
        rows = kind.rows(self.vm, addresses, Object.tags, *fields)
        found = [(pointer, row) for pointer, row in zip(wanted, rows, strict=True) if row]
        self.lost += len(wanted) - len(found)
        return found
