"""Reading many objects at once. Each must prove its class before its fields are believed."""

import re
from collections.abc import Container, Iterable, Iterator
from typing import Any

import numpy as np

from sa.dart.layout import HEAP_TAG
from sa.dart.records import Array, Class, ClassTable, Group, Object, Sized, String
from sa.errors import bounded
from sa.target.batch import MAX_BYTES, Integers, read_batch
from sa.target.memory import Row
from sa.types import Field, Image

_YOUNG = 8  # young objects lie one word off the alignment of old ones
_MAX_CLASSES = 1 << 20
_MAX_OBJECT_BYTES = 64 << 20
_MAX_ADDRESS = 1 << 56
_PRIVATE_KEY = re.compile(r"@\d+")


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

    def class_id(self, kind: type[Object]) -> int:
        return self.vm.types.constant(f"k{kind.ctypes[0]}Cid")

    def class_table(self) -> tuple[Row, Row]:
        """The classes by id, with 0 in unused places, and the libraries' top-level classes."""
        table, array = ClassTable(self.vm, self.group.class_table), self.vm.target.array
        count = bounded(table.class_count, _MAX_CLASSES, "the number of classes")
        libraries = bounded(table.top_level_count, _MAX_CLASSES, "the number of libraries")
        return array(table.classes, "q", count), array(table.top_level, "q", libraries)

    def class_names(self, class_ids: Container[int] | None = None) -> dict[int, str]:
        """The names of these classes, or of all. A class must know its own place in the table."""
        classes = {
            pointer: class_id
            for class_id, pointer in enumerate(self.class_table()[0])
            if pointer and (class_ids is None or class_id in class_ids)
        }
        rows = self.load(Class, classes, Class.id, Class.name)
        strings = self.names(name for _, name in rows.values())
        return {
            class_id: strings[name]
            for pointer, (class_id, name) in rows.items()
            if name in strings and classes[pointer] == class_id
        }

    def class_ids(self, pointers: Iterable[int]) -> dict[int, int]:
        """The class of each object. Small integers, which are no pointers, are left out."""
        found, class_ids = self._read(Object, _without_integers(pointers))
        return dict(zip(found.tolist(), class_ids.tolist(), strict=True))

    def only(self, kind: type[Object], pointers: Iterable[int]) -> Integers:
        """Those that are of this kind, where a field may hold several kinds."""
        found, class_ids = self._read(Object, _without_integers(pointers))
        return found.compress(class_ids == self.class_id(kind))

    def columns(
        self, kind: type[Object], pointers: Iterable[int], *fields: Field[Any]
    ) -> list[Integers]:
        """The pointers of the sound objects, then the values of each field in the same order."""
        found, _, *values = self._checked(kind, pointers, [self.class_id(kind)], *fields)
        return [found, *values]

    def load(
        self, kind: type[Object], pointers: Iterable[int], *fields: Field[Any]
    ) -> dict[int, Row]:
        """Some fields of each object."""
        found, *values = (column.tolist() for column in self.columns(kind, pointers, *fields))
        return dict(zip(found, zip(*values, strict=True), strict=True))

    def follow(
        self, kind: type[Object], pointers: Iterable[int], field: Field[Any]
    ) -> dict[int, int]:
        """One field of each object."""
        found, values = self.columns(kind, pointers, field)
        return dict(zip(found.tolist(), values.tolist(), strict=True))

    def arrays(self, pointers: Iterable[int]) -> dict[int, list[int]]:
        contents = self.contents(Array, pointers, self._array_widths())
        return {pointer: memoryview(data).cast("q").tolist() for pointer, _, data in contents}

    def elements(self, arrays: Iterable[int]) -> Integers:
        """Those of all these arrays together."""
        contents = self.contents(Array, arrays, self._array_widths())
        return np.frombuffer(b"".join([data for _, _, data in contents]), np.int64)

    def string_widths(self) -> dict[int, int]:
        string = self.class_id(String)
        return {string + 1: 1, string + 2: 2}  # its two kinds come next

    def strings(self, pointers: Iterable[int]) -> dict[int, str]:
        return {
            pointer: data.decode("latin-1" if width == 1 else "utf-16-le", "replace")
            for pointer, width, data in self.contents(String, pointers, self.string_widths())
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
        found, class_ids, lengths = self._checked(kind, pointers, list(widths), Sized.length)
        width = np.zeros_like(found)
        for class_id, each in widths.items():
            width[class_ids == class_id] = each
        lengths >>= shift
        is_plausible = (lengths >= 0) & (lengths <= _MAX_OBJECT_BYTES // width)
        found, width, sizes = self._keep(is_plausible, found, width, lengths * width)
        bounded(int(sizes.sum()), MAX_BYTES, f"the size of the VM's {kind.ctypes[0]} objects")
        start = kind.offset_of(self.vm, Sized.data) - HEAP_TAG
        data, offsets = read_batch(self.vm.target, found + start, sizes)
        found, width, starts, ends = self._keep(
            offsets >= 0, found, width, offsets, offsets + sizes
        )
        pieces = [data[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
        return zip(found.tolist(), width.tolist(), pieces, strict=True)

    def _array_widths(self) -> dict[int, int]:
        array = self.class_id(Array)
        return {array: 8, array + 1: 8}  # the immutable kind comes next

    def _checked(
        self, kind: type[Object], pointers: Iterable[int], class_ids: list[int], *fields: Field[Any]
    ) -> list[Integers]:
        columns = self._read(kind, _as_array(pointers), *fields)
        return self._keep(np.isin(columns[1], class_ids), *columns)

    def _read(self, kind: type[Object], pointers: Integers, *fields: Field[Any]) -> list[Integers]:
        """The distinct readable objects, their class ids, and the values of each field."""
        found = np.sort(pointers[pointers != self.null])
        found = found[np.diff(found, prepend=found[:1] - 1) != 0]
        (found,) = self._keep((found & HEAP_TAG == 1) & (found > 0) & (found < _MAX_ADDRESS), found)
        self.met_young |= bool(np.any(found & _YOUNG))
        members = [kind.member(self.vm, field) for field in (Object.tags, *fields)]
        size = max(offset + np.dtype(code).itemsize for offset, code in members)
        batch = read_batch(self.vm.target, found - HEAP_TAG, size)
        tags, *values = (batch.column(offset, code) for offset, code in members)
        class_ids = tags >> self.vm.types.constant("Object::kClassIdShift")
        return self._keep(batch.offsets >= 0, found, class_ids, *values)

    def _keep(self, is_sound: Any, *columns: Integers) -> list[Integers]:
        self.lost += len(is_sound) - int(np.count_nonzero(is_sound))
        return [column[is_sound] for column in columns]


def _as_array(words: Iterable[int]) -> Integers:
    return words if isinstance(words, np.ndarray) else np.fromiter(words, np.int64)


def _without_integers(words: Iterable[int]) -> Integers:
    values = _as_array(words)
    return values.compress(values & HEAP_TAG == 1)
