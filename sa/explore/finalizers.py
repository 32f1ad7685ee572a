"""The objects that wait for their `finalize` method to be run."""

from collections import Counter

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.loaders import loaded_classes
from sa.oops.moving import undisturbed
from sa.oops.objects import JavaObject, static_value

_MAX_QUEUE = 50_000_000


def pending_finalizers(vm: HotSpot) -> dict[str, int]:
    """How many there are of each class, most first."""
    name = "java/lang/ref/Finalizer"
    finalizer = next((it for it in loaded_classes(vm) if it.internal_name == name), None)

    def count() -> Counter[str]:
        counts: Counter[str] = Counter()
        with vm.target.paused():  # the finalizer thread takes entries off the queue
            queue = finalizer and static_value(finalizer, "queue")
            entry = queue.ref("head") if isinstance(queue, JavaObject) else None
            seen: set[int] = set()
            while entry and entry.address not in seen:  # the last entry points to itself
                seen.add(entry.address)
                if len(seen) > _MAX_QUEUE:
                    raise Damaged(f"the finalizer queue is longer than {_MAX_QUEUE:,}")
                if waiting := entry.ref("referent"):
                    counts[waiting.klass.name] += 1
                entry = entry.ref("next")
        return counts

    return dict(undisturbed(vm, count).most_common())
