"""What the JDK's maps, lists, sets and queues contain, from their private fields."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

from sa.classfile.listing import find_classes
from sa.errors import Damaged, NoMatch, bounded
from sa.heap.map_keys import MapKey, entries_by_hash, entries_by_order
from sa.hotspot.vm import HotSpot
from sa.oops.java_maps import Entry, chain, entry_of, table_entries
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.objects import JavaObject, static_value
from sa.types import per_vm

CollectionKind = Literal["map", "list", "set", "queue"]
Element = JavaObject | None
_MAX_COUNTED = 10_000  # nodes of a collection that keeps no count
_MAX_WRAPPERS, _MAX_TREE_DEPTH = 16, 128


class Contents(NamedTuple):
    """A collection. Its entries are read as they are asked for, and only a map's have keys."""

    kind: CollectionKind
    size: int | None  # None if it keeps no count, and is too long to count
    entries: Callable[[], Iterator[Entry]]
    near: Callable[[MapKey], Iterable[Entry] | None] = lambda key: None  # where a key must be
    at: Callable[[int], Element] | None = None  # by index, if that needs no walk


def contents_of(held: JavaObject) -> Contents | None:
    """A collection's contents; None for what is no collection of the JDK and extends none."""
    parts: list[_Wrapper] = []
    while base := collection_base(held.klass):
        held = JavaObject(held.vm, held.address)
        held.klass = base  # so that no field of a subclass hides one of its own
        row = _ROWS[base.internal_name]
        if not isinstance(row, _Wrapper):
            contents = row(held)
            for wrapper in reversed(parts):
                contents = wrapper.view(contents)
            return contents
        if not (held.has(row.field) and (inner := held.ref(row.field))):
            return None
        bounded(len(parts), _MAX_WRAPPERS, "the depth of wrapped collections")
        held, parts = inner, [*parts, row]
    return None


def collection_base(klass: Klass) -> InstanceKlass | None:
    """The collection of the JDK that a class is or extends."""
    known = (each for each in klass.lineage() if each.internal_name in _ROWS)
    return base if isinstance(base := next(known, None), InstanceKlass) else None


class _Wrapper(NamedTuple):
    """A collection whose contents are those of another."""

    field: str
    view: Callable[[Contents], Contents] = lambda contents: contents


def _elements(
    kind: CollectionKind, size: int | None, elements: Callable[[], Iterable[Element]]
) -> Contents:
    return Contents(kind, size, lambda: ((None, each) for each in elements()))


def _keys(of: Contents) -> Contents:
    return _elements("set", of.size, lambda: (key for key, _ in of.entries()))


def _values(of: Contents) -> Contents:
    return _elements("list", of.size, lambda: (value for _, value in of.entries()))


def _counted(contents: Contents) -> Contents:
    size = sum(1 for _ in islice(contents.entries(), _MAX_COUNTED + 1))
    return contents._replace(size=size if size <= _MAX_COUNTED else None)


def _part(held: JavaObject, field: str) -> JavaObject:
    if not (part := held.ref(field)):
        raise Damaged(f"the {held.klass.name} at {held.address:#x} has no {field} yet")
    return part


def _reference(array: JavaObject, index: int) -> Element:
    return found if isinstance(found := array.element(index), JavaObject) else None


def _in_array(
    kind: CollectionKind, field: str, count: str | None, held: JavaObject, first: int = 0
) -> Contents:
    array = _part(held, field)
    size = bounded(held.number(count), array.length, "a size") if count else array.length
    return _ring(kind, array, first, size)


def _ring(kind: CollectionKind, array: JavaObject, first: int, size: int) -> Contents:
    def at(index: int) -> Element:
        return _reference(array, (first + index) % array.length)

    return _elements(kind, size, lambda: map(at, range(size)))._replace(at=at)


def _array_deque(held: JavaObject) -> Contents:
    array, head = _part(held, "elements"), held.number("head")
    return _ring("queue", array, head, (held.number("tail") - head) % max(array.length, 1))


def _linked(kind: CollectionKind, start: str, count: str | None, held: JavaObject) -> Contents:
    def elements() -> Iterator[Element]:
        for node in chain(held.ref(start)):
            # A queue keeps empty nodes, and in a transfer queue those who wait have nodes too.
            is_data = not node.has("isData") or node["isData"]
            if ((item := node.ref("item")) and is_data) or kind == "list":
                yield item

    if not count:
        return _counted(_elements(kind, None, elements))
    size = held[count]
    return _elements(
        kind, size.number("value") if isinstance(size, JavaObject) else held.number(count), elements
    )


def _hashed(held: JavaObject, size: int) -> Contents:
    table = held.ref("table")
    is_by_remainder = held.klass.extends("java/util/Hashtable")
    near = partial(entries_by_hash, table, is_by_remainder)
    return Contents("map", size, lambda: table_entries(table), near)


def _linked_hash_map(held: JavaObject) -> Contents:
    hashed = _hashed(held, held.number("size"))
    return hashed._replace(entries=lambda: map(entry_of, chain(held.ref("head"), "after")))


def _concurrent_hash_map(held: JavaObject) -> Contents:
    return _hashed(held, _sum(held, "baseCount", "counterCells"))


def _sum(adder: JavaObject, base: str, cells: str) -> int:
    array = adder.ref(cells)
    spread = sum(cell.number("value") for _, cell in array.occupied()) if array else 0
    return max(adder.number(base) + spread, 0)


def _properties(held: JavaObject) -> Contents:
    if held.has("map") and (own := held.ref("map")):
        return _concurrent_hash_map(own)
    return _hashed(held, held.number("count"))


def _weak_hash_map(held: JavaObject) -> Contents:
    def entries() -> Iterator[Entry]:  # a key that was collected shows as null, until it is swept
        found = table_entries(held.ref("table"))
        return ((_unmasked(key, held.klass.name, "NULL_KEY"), value) for key, value in found)

    return Contents("map", held.number("size"), entries)


def _tree_map(held: JavaObject) -> Contents:
    def in_order(node: Element, depth: int) -> Iterator[Entry]:
        if node:
            bounded(depth, _MAX_TREE_DEPTH, "the depth of a TreeMap")
            yield from in_order(node.ref("left"), depth + 1)
            yield entry_of(node)
            yield from in_order(node.ref("right"), depth + 1)

    contents = Contents("map", held.number("size"), lambda: in_order(held.ref("root"), 0))
    if held.ref("comparator"):
        return contents
    return contents._replace(near=partial(entries_by_order, held.ref("root"), _MAX_TREE_DEPTH))


def _skip_list(held: JavaObject) -> Contents:
    def entries() -> Iterator[Entry]:
        head = held.ref("head")
        found = map(entry_of, chain(head.ref("node") if head else None))
        return ((key, value) for key, value in found if key and value)

    if held.has("adder") and (adder := held.ref("adder")):
        return Contents("map", _sum(adder, "base", "cells"), entries)
    return _counted(Contents("map", None, entries))


def _in_pairs(held: JavaObject) -> Contents:
    """The contents of a map whose keys and values take turns in one array."""

    def entries() -> Iterator[Entry]:
        for index, key in (table := _part(held, "table")).occupied():
            if index % 2 == 0:
                yield _unmasked(key, held.klass.name, "NULL_KEY"), _reference(table, index + 1)

    return Contents("map", held.number("size"), entries)


def _enum_map(held: JavaObject) -> Contents:
    def entries() -> Iterator[Entry]:
        for index, value in _part(held, "vals").occupied():
            is_null = value.klass.internal_name == "java/util/EnumMap$1"
            yield _reference(_part(held, "keyUniverse"), index), None if is_null else value

    return Contents("map", held.number("size"), entries)


def _enum_set(held: JavaObject) -> Contents:
    words, universe = held["elements"], _part(held, "universe")
    is_large = isinstance(words, JavaObject)
    bits = int.from_bytes(_part(held, "elements").content(), "little") if is_large else None
    bits = held.number("elements") if bits is None else bits
    members = [n for n in range(bounded(universe.length, 0xFFFF, "an enum")) if bits >> n & 1]
    return _elements("set", len(members), lambda: (_reference(universe, n) for n in members))


def _few(kind: CollectionKind, fields: tuple[str, ...], held: JavaObject) -> Contents:
    found = [held.ref(field) for field in fields]
    if kind == "map":
        return Contents(kind, len(found) // 2, lambda: zip(found[::2], found[1::2], strict=True))
    if "e1" in fields and not _unmasked(found[1], "java.util.ImmutableCollections", "EMPTY"):
        del found[1]
    return _elements(kind, len(found), lambda: found)


def _open_set(held: JavaObject) -> Contents:
    array = _part(held, "elements")
    return _elements("set", held.number("size"), lambda: (each for _, each in array.occupied()))


def _unmasked(held: Element, owner: str, marker: str) -> Element:
    """The element, or None if it is the plain Object that its class uses as a placeholder."""
    if held and held.klass.internal_name == "java/lang/Object":
        with suppress(Damaged, NoMatch):
            if owner not in (known := _owners(held.vm)):
                known[owner] = find_classes(held.vm, owner)[0].klass
            return None if static_value(known[owner], marker) == held else held
    return held


@per_vm
def _owners(vm: HotSpot) -> dict[str, InstanceKlass]:
    return {}


def _as(kind: CollectionKind) -> Callable[[Contents], Contents]:
    return lambda contents: contents._replace(kind=kind)


_BY_NAME: dict[str, _Wrapper | Callable[[JavaObject], Contents]] = {
    "ArrayList": partial(_in_array, "list", "elementData", "size"),
    "Vector": partial(_in_array, "list", "elementData", "elementCount"),
    "Arrays$ArrayList": partial(_in_array, "list", "a", None),
    "LinkedList": partial(_linked, "list", "first", "size"),
    "ArrayDeque": _array_deque,
    "PriorityQueue": partial(_in_array, "queue", "queue", "size"),
    "HashMap": lambda held: _hashed(held, held.number("size")),
    "LinkedHashMap": _linked_hash_map,
    "Hashtable": _properties,
    "Properties": _properties,
    "WeakHashMap": _weak_hash_map,
    "IdentityHashMap": _in_pairs,
    "TreeMap": _tree_map,
    "EnumMap": _enum_map,
    "HashSet": _Wrapper("map", _keys),
    "TreeSet": _Wrapper("m", _keys),
    "RegularEnumSet": _enum_set,
    "JumboEnumSet": _enum_set,
    "HashMap$KeySet": _Wrapper("this$0", _keys),
    "HashMap$Values": _Wrapper("this$0", _values),
    "ImmutableCollections$List12": partial(_few, "list", ("e0", "e1")),
    "ImmutableCollections$Set12": partial(_few, "set", ("e0", "e1")),
    "ImmutableCollections$List0": partial(_few, "list", ()),
    "ImmutableCollections$List1": partial(_few, "list", ("e0",)),
    "ImmutableCollections$List2": partial(_few, "list", ("e0", "e1")),
    "ImmutableCollections$Set0": partial(_few, "set", ()),
    "ImmutableCollections$Set1": partial(_few, "set", ("e0",)),
    "ImmutableCollections$Set2": partial(_few, "set", ("e0", "e1")),
    "ImmutableCollections$Map0": partial(_few, "map", ()),
    "ImmutableCollections$Map1": partial(_few, "map", ("k0", "v0")),
    "ImmutableCollections$ListN": partial(_in_array, "list", "elements", None),
    "ImmutableCollections$SetN": _open_set,
    "ImmutableCollections$MapN": _in_pairs,
    "Collections$EmptyList": partial(_few, "list", ()),
    "Collections$EmptySet": partial(_few, "set", ()),
    "Collections$EmptyMap": partial(_few, "map", ()),
    "Collections$SingletonList": partial(_few, "list", ("element",)),
    "Collections$SingletonSet": partial(_few, "set", ("element",)),
    "Collections$SingletonMap": partial(_few, "map", ("k", "v")),
    "Collections$SetFromMap": _Wrapper("m", _keys),
    "Collections$AsLIFOQueue": _Wrapper("q", _as("queue")),
    **{
        f"Collections${manner}{name}": _Wrapper(field)
        for manner in ("Unmodifiable", "Synchronized", "Checked")
        for name, field in (("Collection", "c"), ("Map", "m"))
    },
    "concurrent/ConcurrentHashMap": _concurrent_hash_map,
    "concurrent/ConcurrentHashMap$KeySetView": _Wrapper("map", _keys),
    "concurrent/ConcurrentHashMap$ValuesView": _Wrapper("map", _values),
    "concurrent/ConcurrentSkipListMap": _skip_list,
    "concurrent/ConcurrentSkipListSet": _Wrapper("m", _keys),
    "concurrent/CopyOnWriteArrayList": partial(_in_array, "list", "array", None),
    "concurrent/CopyOnWriteArraySet": _Wrapper("al", _as("set")),
    "concurrent/ArrayBlockingQueue": lambda held: _in_array(
        "queue", "items", "count", held, held.number("takeIndex")
    ),
    "concurrent/PriorityBlockingQueue": partial(_in_array, "queue", "queue", "size"),
    "concurrent/DelayQueue": _Wrapper("q"),
    "concurrent/ScheduledThreadPoolExecutor$DelayedWorkQueue": partial(
        _in_array, "queue", "queue", "size"
    ),
    "concurrent/LinkedBlockingQueue": partial(_linked, "queue", "head", "count"),
    "concurrent/LinkedBlockingDeque": partial(_linked, "queue", "first", "count"),
    "concurrent/ConcurrentLinkedQueue": partial(_linked, "queue", "head", None),
    "concurrent/ConcurrentLinkedDeque": partial(_linked, "queue", "head", None),
    "concurrent/LinkedTransferQueue": partial(_linked, "queue", "head", None),
}
_ROWS = {f"java/util/{name}": row for name, row in _BY_NAME.items()}
