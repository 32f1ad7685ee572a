"""The entries of a Hashtable, HashMap or ConcurrentHashMap in the Java heap."""

from collections.abc import Iterator
from itertools import islice

from sa.errors import Damaged
from sa.oops.object_batch import ObjectBatch
from sa.oops.objects import JavaObject

Entry = tuple[JavaObject | None, JavaObject | None]  # key and value
_MAX_ENTRIES = 1 << 20
_PLAIN_NODE = "java/util/concurrent/ConcurrentHashMap$Node"


def map_entries(java_map: JavaObject) -> list[Entry]:
    """All of them, in the order of its table."""
    entries = list(islice(table_entries(java_map.ref("table")), _MAX_ENTRIES + 1))
    if len(entries) > _MAX_ENTRIES:
        raise Damaged(f"the map at {java_map.address:#x} has over {_MAX_ENTRIES} entries")
    return entries


def map_keys(java_map: JavaObject) -> list[int]:
    """The addresses of a ConcurrentHashMap's keys, in no order. Plain nodes are read together."""
    if not (table := java_map.ref("table")):
        return []
    bins = {first.address: index for index, first in table.occupied()}
    firsts, nodes = ObjectBatch(table.vm, list(bins)), []
    keys: list[int] = []
    plain = {at for at, klass in firsts.classes.items() if klass.internal_name == _PLAIN_NODE}
    for (first, index), klass in zip(bins.items(), firsts.class_addresses, strict=True):
        if klass in plain:
            nodes.append(first)
        else:
            keys += (key.address for key, _ in bin_entries(table, index) if key)
    seen = set(nodes)
    while nodes:
        batch = ObjectBatch(table.vm, nodes)
        keys += filter(None, batch.refs("key"))
        if len(keys) > _MAX_ENTRIES:
            raise Damaged(f"the map at {java_map.address:#x} has over {_MAX_ENTRIES} entries")
        nodes = list(filter(None, batch.refs("next")))
        if not seen.isdisjoint(nodes):
            raise Damaged(f"the nodes of the map at {java_map.address:#x} form a loop")
        seen.update(nodes)
    return keys


def table_entries(table: JavaObject | None) -> Iterator[Entry]:
    if table:
        for index, first in table.occupied():
            yield from _entries_from(first, index, table.length)


def bin_entries(table: JavaObject, index: int) -> Iterator[Entry]:
    first = table.element(index)
    return _entries_from(first, index, table.length) if isinstance(first, JavaObject) else iter(())


def chain(node: JavaObject | None, link: str = "next") -> Iterator[JavaObject]:
    """A node and those after it. One that a concurrent queue has let go refers to itself."""
    seen = set[JavaObject]()
    while node:
        seen.add(node)
        yield node
        if (following := node.ref(link)) in seen and following != node:
            raise Damaged(f"the nodes from {node.address:#x} on form a loop")
        node = None if following == node else following


def entry_of(node: JavaObject) -> Entry:
    key = node.ref("key" if node.has("key") else "referent")
    return key, node.ref("val" if node.has("val") else "value")


def _entries_from(first: JavaObject, index: int, bins: int) -> Iterator[Entry]:
    """A concurrent map may have tree bins, or be growing."""
    if first.has("nextTable"):  # stands in for a bin that has become two of the larger table
        if not (larger := first.ref("nextTable")) or larger.length != 2 * bins:
            raise Damaged(f"the bin at {first.address:#x} has moved to no larger table")
        yield from bin_entries(larger, index)
        yield from bin_entries(larger, index + bins)
    elif first.has("first"):  # the head of a tree, whose nodes also form a list
        yield from map(entry_of, chain(first.ref("first")))
    elif not first.klass.internal_name.endswith("$ReservationNode"):
        yield from map(entry_of, chain(first))
