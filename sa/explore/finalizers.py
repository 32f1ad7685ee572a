"""The objects that wait for their `finalize` method to be run."""

from collections import Counter

from sa.errors import bounded
from sa.gc.moving import while_held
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

    def count() -> Counter[str]:
        counts: Counter[str] = Counter()
        queue = static_value(finalizer, "queue")
        entry: JavaValue = queue["head"] if isinstance(queue, JavaObject) else None
        seen: set[int] = set()
        # The last entry points to itself.
        while isinstance(entry, JavaObject) and entry.address not in seen:
            seen.add(entry.address)
            bounded(len(seen), _MAX_QUEUE, "the length of the finalizer queue")
            if waiting := entry.ref("referent"):
                counts[waiting.klass.name] += 1
            entry = read_value(vm, entry.address + link.offset, link.signature)
        return counts

    # The finalizer thread takes entries off the queue, so the VM must stand still.
    return dict(while_held(vm, count).most_common())
