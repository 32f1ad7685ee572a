"""The objects that wait for their `finalize` method to be run."""

import math
from collections import Counter

from sa.errors import bounded
from sa.gc.moving import while_held
from sa.heap.large_trees import can_shorten_pause, from_whole_copy, values_worth_a_copy
from sa.hotspot.vm import HotSpot
from sa.oops.loaders import loaded_classes
from sa.oops.objects import JavaObject, JavaValue, read_value, static_value

_MAX_QUEUE = 50_000_000


def pending_finalizers(vm: HotSpot) -> dict[str, int]:
    """How many there are of each class, most first."""
    classes = {klass.internal_name: klass for klass in loaded_classes(vm)}
    if not (finalizer := classes.get("java/lang/ref/Finalizer")):
        return {}
    # Finalizer has a `next` of its own, for another list.
    link = classes["java/lang/ref/Reference"].instance_fields["next"]
    most_in_pause = values_worth_a_copy(vm) if can_shorten_pause(vm) else math.inf

    def queue() -> int:
        held = static_value(finalizer, "queue")
        return held.address if isinstance(held, JavaObject) else 0

    def count(source: HotSpot, address: int) -> Counter[str]:
        counts: Counter[str] = Counter()
        entry: JavaValue = JavaObject(source, address)["head"] if address else None
        seen: set[int] = set()
        # The last entry points to itself.
        while isinstance(entry, JavaObject) and entry.address not in seen:
            seen.add(entry.address)
            bounded(len(seen), _MAX_QUEUE, "the length of the finalizer queue")
            if waiting := entry.ref("referent"):
                counts[waiting.klass.name] += 1
            entry = read_value(source, entry.address + link.offset, link.signature)
        return counts

    def count_if_short() -> Counter[str] | None:
        is_long = (at := queue()) and JavaObject(vm, at).number("queueLength") > most_in_pause
        return None if is_long else count(vm, at)

    # The finalizer thread takes entries off the queue, so it must be read as of one moment.
    if (counts := while_held(vm, count_if_short)) is None:
        counts = from_whole_copy(vm, queue, count)
    return dict(counts.most_common())
