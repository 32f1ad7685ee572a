"""The entries of a Hashtable, HashMap or ConcurrentHashMap in the Java heap."""

from sa.errors import Damaged
from sa.oops.objects import JavaObject

_MAX_ENTRIES = 1 << 20


def map_entries(java_map: JavaObject) -> list[tuple[JavaObject | None, JavaObject | None]]:
    """(key, value) in no order. A concurrent map may have tree bins, or be growing."""
    table = java_map.ref("table")
    pending = [node for node in table.references() if node] if table else []
    seen: set[JavaObject] = set()
    entries = []
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if len(seen) > _MAX_ENTRIES:
            raise Damaged(f"the map at {java_map.address:#x} has over {_MAX_ENTRIES} entries")
        if node.has("nextTable"):  # stands in for the bins that have moved to the larger table
            larger = node.ref("nextTable")
            pending += [each for each in larger.references() if each] if larger else []
        elif node.has("first"):  # the head of a tree, whose nodes also form a list
            pending += [first] if (first := node.ref("first")) else []
        elif not node.klass.internal_name.endswith("$ReservationNode"):
            entries.append((node.ref("key"), node.ref("val" if node.has("val") else "value")))
            pending += [following] if (following := node.ref("next")) else []
    return entries
