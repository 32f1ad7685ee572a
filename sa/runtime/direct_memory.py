"""What java.nio.Bits, which rations the memory of direct buffers, knows of them."""

from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.gc.moving import undisturbed
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass
from sa.oops.loaders import boot_class
from sa.oops.objects import JavaObject, static_value

BITS = "java/nio/Bits"


class DirectMemory(NamedTuple):
    """The buffers from `allocateDirect` that are not freed yet. Mapped files are not among them."""

    buffers: int
    size: int
    maximum: int


def direct_memory(vm: HotSpot) -> DirectMemory:
    maximum = vm.flags.number("MaxDirectMemorySize") or vm.flags.number("MaxHeapSize")
    bits = boot_class(vm, BITS)
    if not bits or not bits.is_initialized:
        return DirectMemory(0, 0, maximum)

    def read() -> DirectMemory:
        return DirectMemory(
            _counter(bits, "COUNT", "count"),
            _counter(bits, "RESERVED_MEMORY", "reservedMemory"),
            maximum,
        )

    return undisturbed(vm, read, may_pause=False)


def _counter(bits: InstanceKlass, *names: str) -> int:
    for field in bits.fields:
        if field.name in names:
            value = static_value(bits, field.name)
            number = value.number("value") if isinstance(value, JavaObject) else int(value or 0)
            return bounded(number, 1 << 47, f"java.nio.Bits.{field.name}")
    raise Damaged(f"java.nio.Bits has no field {names[0]}")
