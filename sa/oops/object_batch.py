"""One field of thousands of Java objects at a time, for a tenth of what JavaObjects cost."""

import struct
from collections.abc import Callable
from typing import TypeVar

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass, klass_at
from sa.oops.objects import PRIMITIVE_FORMATS
from sa.oops.references import object_model

S = TypeVar("S")
T = TypeVar("T")
_MANY = 16  # from this many objects on, reading them together repays its set-up


class ObjectBatch:
    """Objects by their addresses, none of which is null. Damage in one of them raises.

    The caller sees to it that they stay in place meanwhile.
    """

    def __init__(self, vm: HotSpot, addresses: list[int]) -> None:
        self.addresses = addresses
        self._target = vm.target
        self._model = model = object_model(vm)
        at = 0 if model.compact_headers else model.klass_offset
        headers = self._read("Q", [address + at for address in addresses])
        self.class_addresses = list(map(model.klass_in, headers))
        self.classes = {each: klass_at(vm, each) for each in set(self.class_addresses)}

    def have(self, name: str) -> bool:
        """Whether all of them have this field."""
        return all(
            isinstance(klass, InstanceKlass) and name in klass.instance_fields
            for klass in self.classes.values()
        )

    def numbers(self, name: str, signature: str) -> list[int]:
        return self._read(PRIMITIVE_FORMATS[signature], self.slots(name, signature))

    def refs(self, name: str) -> list[int]:
        """0 where the field is null, or the object has no such field."""
        model = self._model
        stored = self._read("I" if model.compressed_oops else "Q", self.slots(name))
        decode = model.widen if model.compressed_oops else model.resolve
        return [each and decode(each) for each in stored]

    def slots(self, name: str, signature: str = "L") -> list[int]:
        """The field's address in each. Only a reference may be absent, which gives 0."""
        offsets = {}
        for address, klass in self.classes.items():
            field = klass.instance_fields.get(name) if isinstance(klass, InstanceKlass) else None
            if (field.signature[:1].replace("[", "L") if field else "L") != signature:
                raise Damaged(f"{klass.name} has no field {name} of the type {signature}")
            offsets[address] = field.offset if field else 0
        pairs = zip(self.addresses, map(offsets.__getitem__, self.class_addresses), strict=True)
        return [offset and address + offset for address, offset in pairs]

    def _read(self, code: str, slots: list[int]) -> list[int]:
        self._model.guard.check()
        layout, read = struct.Struct(f"<{code}"), self._target.read
        rows = self._target.peek_each(layout, slots) if len(slots) >= _MANY else [None] * len(slots)
        return [
            row[0] if row else slot and layout.unpack(read(slot, layout.size))[0]
            for row, slot in zip(rows, slots, strict=True)
        ]


def sparing_the_sound(
    read: Callable[[list[S]], list[T]], items: list[S], instead: Callable[[S, Damaged], T]
) -> list[T]:
    """`read(items)`, in which damage costs only the items that have it."""
    try:
        return read(items)
    except Damaged as error:
        if len(items) <= 1:
            return [instead(item, error) for item in items]
    halves = items[: len(items) // 2], items[len(items) // 2 :]
    return [each for half in halves for each in sparing_the_sound(read, half, instead)]
