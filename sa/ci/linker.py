"""Resolving names to classes and methods, as the VM would, but among what is loaded already."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property

from sa.errors import Damaged
from sa.hotspot.containers import metadata_array
from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_ABSTRACT
from sa.oops.constant_pool import ConstantPool
from sa.oops.klass import InstanceKlass, Klass, internal_names
from sa.oops.loaders import loaded_classes
from sa.oops.method import Method
from sa.oops.method_names import declared_methods


class Linker:
    """Resolves classes and calls by name, among the classes that are loaded.

    Its records are shared, so whatever one has read is read once.
    """

    def __init__(self, vm: HotSpot) -> None:
        self.vm = vm
        self.classes = {klass.address: klass for klass in loaded_classes(vm)}
        names = internal_names(vm, self.classes.values())
        self._by_name: dict[str | None, list[InstanceKlass]] = {}
        for klass in self.classes.values():
            self._by_name.setdefault(names.get(klass.address), []).append(klass)
        self.method_at = cache(lambda address: Method(vm, address))
        self.pool_at = cache(lambda address: ConstantPool(vm, address))
        self.member = cache(ConstantPool.member)
        self.supertypes = cache(self._supertypes)
        self._declared = cache(declared_methods)

    def find_class(self, name: str, user: InstanceKlass) -> InstanceKlass | None:
        """The class that `user` means by a name. For an array, that of its elements."""
        if name.startswith("["):
            name = name.lstrip("[")[1:-1]
        namesakes = self._by_name.get(name, [])
        if len(namesakes) < 2:
            return namesakes[0] if namesakes else None
        if user in namesakes:
            return user
        pool = user.constants
        resolved = {pool.resolved_class(index) for index in range(len(pool.tags))}
        loader = user.raw(Klass.loader_data)
        return max(
            namesakes,
            key=lambda each: (each.address in resolved, each.raw(Klass.loader_data) == loader),
        )

    def declarations(self, klass: InstanceKlass, name: str, signature: str) -> list[Method]:
        """Every method of this name in the class and its supertypes, nearest first."""
        return [
            self.method_at(address)
            for each in self.supertypes(klass)
            if (address := self._declared(each).get((name, signature)))
        ]

    def dispatch(self, klass: InstanceKlass, name: str, signature: str) -> Method | None:
        """What a call on an instance of `klass` runs."""
        found = self.declarations(klass, name, signature)
        return next((each for each in found if not each.access_flags & ACC_ABSTRACT), None)

    def overriders(self, klass: InstanceKlass, name: str, signature: str) -> Iterator[Method]:
        """The methods that a call on a `klass` may run, other than those that it inherits."""
        pending, seen = [klass], {klass}
        for each in pending:
            for subtype in self.subtypes(each):
                if subtype not in seen:
                    seen.add(subtype)
                    pending.append(subtype)
                    address = self._declared(subtype).get((name, signature))
                    if address and not self.method_at(address).access_flags & ACC_ABSTRACT:
                        yield self.method_at(address)

    def subtypes(self, klass: InstanceKlass) -> list[InstanceKlass]:
        """The direct ones, oldest first, since those are the likeliest to load anywhere."""
        return self._subtypes.get(klass.address, [])

    @cached_property
    def _subtypes(self) -> dict[int, list[InstanceKlass]]:
        found: dict[int, list[InstanceKlass]] = {}
        interfaces_in = cache(lambda array: metadata_array(self.vm, array, limit=0xFFFF))
        for klass in reversed(self.classes.values()):
            interfaces = interfaces_in(klass.raw(InstanceKlass.interfaces_array))
            for supertype in (klass.raw(Klass.super_address), *interfaces):
                found.setdefault(supertype, []).append(klass)
        return found

    def methods_among(self, addresses: Iterable[int]) -> list[Method]:
        """The methods in a mixed list of metadata."""
        methods = []
        for address in addresses:
            with suppress(Damaged):
                if address and address not in self.classes:
                    method = self.method_at(address)
                    holder = self.classes.get(method.constants.holder_address)
                    if holder and address in holder.method_addresses:
                        methods.append(method)
        return methods

    def _supertypes(self, klass: InstanceKlass) -> list[InstanceKlass]:
        """The class itself, its superclasses, then its interfaces, nearest first."""
        found = dict.fromkeys(self._known(klass.lineage()))
        pending = list(found)
        for each in pending:
            for interface in self._known(iter(each.interfaces)):
                if interface not in found:
                    found[interface] = None
                    pending.append(interface)
        return list(found)

    def _known(self, classes: Iterator[Klass]) -> Iterator[InstanceKlass]:
        return (self.classes[each.address] for each in classes if each.address in self.classes)
