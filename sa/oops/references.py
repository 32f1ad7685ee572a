"""How references and class pointers are stored in the heap and in the VM's roots."""

from collections.abc import Callable

from sa.errors import bounded
from sa.gc.moving import guard_of
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.types import per_vm


class ObjectModel:
    def __init__(self, vm: HotSpot) -> None:
        self._target = vm.target
        flags = vm.flags
        self.relocate: Callable[[int, int, int], int]
        self.relocate = collector_of(vm).resolve  # a copy of the heap has its own
        self.guard = guard_of(vm)
        self.compressed_oops = bool(flags.get("UseCompressedOops"))
        self.compact_headers = bool(flags.get("UseCompactObjectHeaders"))
        # The flag is on its way out, and will leave class pointers compressed for good.
        self.compressed_classes = bool(flags.get("UseCompressedClassPointers", True))
        self.reference_size = 4 if self.compressed_oops else 8
        self.alignment = flags.number("ObjectAlignmentInBytes")
        self.oop_base, self.oop_shift = _encoding(vm, "CompressedOops", "_narrow_oop")
        self.klass_base, self.klass_shift = _encoding(
            vm, "CompressedKlassPointers", "_narrow_klass"
        )
        self.klass_offset = vm.types.field(
            "oopDesc::_metadata._klass", "oopDesc::_compressed_klass"
        ).offset
        if self.compact_headers:
            self.mark_klass_shift = vm.types.shift("markWord::klass_shift")
            self.header_size = self.klass_offset
        else:
            self.header_size = self.klass_offset + (4 if self.compressed_classes else 8)

    def klass_of(self, address: int) -> int:
        """The address of an object's Klass."""
        self.guard.check()
        at = address if self.compact_headers else address + self.klass_offset
        return self.klass_in(self._target.word(at))

    def klass_in(self, header: int) -> int:
        """The address of the Klass, from the word of an object's header that names it."""
        if self.compact_headers:
            narrow = (header & 0xFFFFFFFFFFFFFFFF) >> self.mark_klass_shift
        elif self.compressed_classes:
            narrow = header & 0xFFFFFFFF
        else:
            return header
        return self.klass_base + (narrow << self.klass_shift)

    def load(self, slot: int) -> int:
        """The object that a field or array element refers to, or 0."""
        self.guard.check()
        if not self.compressed_oops:
            return self.load_root(slot)
        return self.widen(self._target.u32(slot))

    def load_root(self, slot: int) -> int:
        """The object that a full-width slot outside the heap refers to, or 0."""
        return self.resolve(self._target.word(slot))

    def widen(self, narrow: int) -> int:
        return narrow and self.resolve(self.oop_base + (narrow << self.oop_shift))

    def resolve(self, reference: int, thread: int = 0, sp: int = 0) -> int:
        """Where the object that a full-width reference names is now.

        ZGC and Shenandoah move objects first and mend the references later. For a reference from
        a stack or a register, give the address of its JavaThread, which knows how stale it is,
        and the sp of its frame.
        """
        return reference and self.relocate(reference, thread, sp)


@per_vm
def object_model(vm: HotSpot) -> ObjectModel:
    return ObjectModel(vm)


def oop_or_handle(vm: HotSpot, type_name: str, value: int) -> int:
    """The object in a VM field that is a bare oop in older VMs and an OopHandle in newer ones."""
    model = object_model(vm)
    return model.load_root(value) if value and type_name == "OopHandle" else model.resolve(value)


def _encoding(vm: HotSpot, owner: str, struct: str) -> tuple[int, int]:
    base, shift = (
        vm.static(f"{owner}::{part}", f"{owner}::{struct}.{part}", f"Universe::{struct}.{part}")
        for part in ("_base", "_shift")
    )
    return base, bounded(shift, 32, f"the shift of {owner}")
