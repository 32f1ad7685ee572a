"""Where in a map a string or a number must be, so that a path need not read the whole map."""

import struct
from collections.abc import Iterator
from itertools import chain

from sa.oops.java_maps import Entry, bin_entries, entry_of
from sa.oops.objects import JavaObject

MapKey = str | int
_MASK = 0xFFFFFFFF
_WHOLE_NUMBERS = tuple(f"java/lang/{name}" for name in ("Byte", "Short", "Integer", "Long"))


def key_of(held: JavaObject | None) -> MapKey | None:
    """The value of a String, or of a box of a whole number."""
    if held and held.klass.internal_name in _WHOLE_NUMBERS:
        return held.number("value")
    return held.text if held and held.is_string else None


def entries_by_hash(
    table: JavaObject | None, is_by_remainder: bool, key: MapKey
) -> Iterator[Entry]:
    """The bins that `hashCode()` leads to. A number may be an Integer or a Long."""
    if not (table and (bins := table.length)):
        return iter(())
    codes = {_hash(key)} if isinstance(key, str) else {key & _MASK, (key ^ key >> 32) & _MASK}
    indexes = {
        (each & _MASK >> 1 if is_by_remainder else each ^ each >> 16) % bins for each in codes
    }
    return chain.from_iterable(bin_entries(table, index) for index in indexes)


def entries_by_order(node: JavaObject | None, max_depth: int, key: MapKey) -> list[Entry] | None:
    """The entry of a tree in natural order; None if it has keys of another kind."""
    for _ in range(max_depth):
        if not node:
            return []
        if (own := key_of(node.ref("key"))) == key:
            return [entry_of(node)]
        if own is None or type(own) is not type(key):
            break
        node = node.ref("left" if _units(key) < _units(own) else "right")
    return None


def _units(key: MapKey) -> tuple[int, ...]:
    """A key as numbers to compare: for a string, its chars in Java."""
    if isinstance(key, int):
        return (key,)
    data = key.encode("utf-16-le", "surrogatepass")
    return struct.unpack(f"<{len(data) // 2}H", data)


def _hash(text: str) -> int:
    code = 0
    for unit in _units(text):
        code = (31 * code + unit) & _MASK
    return code
