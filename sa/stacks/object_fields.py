"""The fields of many Java objects by their addresses, for a fifth of what a JavaObject costs."""

from collections.abc import Iterator

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ArrayKlass, InstanceKlass, klass_at
from sa.oops.objects import JavaObject
from sa.oops.references import object_model


class ObjectFields:
    """A reader of Java objects' fields, by address, for one dump.

    The caller sees to it that objects stay in place meanwhile.
    """

    def __init__(self, vm: HotSpot) -> None:
        self.vm = vm
        self._model = object_model(vm)
        self._classes: dict[int, ArrayKlass | InstanceKlass] = {}

    def klass(self, address: int) -> ArrayKlass | InstanceKlass:
        if (at := self._model.klass_of(address)) not in self._classes:
            self._classes[at] = klass_at(self.vm, at)
        return self._classes[at]

    def ref(self, address: int, *path: str) -> int:
        """The object that these fields lead to; 0 if one on the way is null or lacks the field."""
        for name in path:
            klass = self.klass(address) if address else None
            field = klass.instance_fields.get(name) if isinstance(klass, InstanceKlass) else None
            if field is None or not field.is_reference:
                return 0
            address = self._model.load(address + field.offset)
        return address

    def number(self, address: int, name: str) -> int:
        return JavaObject(self.vm, address).number(name)

    def elements(self, array: int, first: int = 0) -> Iterator[int]:
        """An array's elements from `first` on and round the end, up to the first null."""
        found = JavaObject(self.vm, array)
        for index in range(first, first + (length := found.length)):
            if not isinstance(element := found.element(index % length), JavaObject):
                return
            yield element.address

    def chain(self, node: int, link: str, limit: int) -> Iterator[int]:
        """A linked list. A node that has left it may link to itself."""
        nodes: set[int] = set()
        while node and node not in nodes:
            if len(nodes) == limit:
                raise Damaged(f"a queue is longer than the limit of {limit:,}")
            nodes.add(node)
            yield node
            node = self.ref(node, link)
