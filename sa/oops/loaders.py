"""The walk over all loaded classes, which the VM keeps in one list for each loader."""

from contextlib import suppress
from typing import Any

from sa.errors import Damaged, incomplete
from sa.hotspot.layouts.loaders import class_list_offset
from sa.hotspot.vm import HotSpot
from sa.oops.klass import MAX_CLASSES, ArrayKlass, ClassLoaderData, InstanceKlass, Klass
from sa.target.memory import WORD
from sa.target.steady import until_steady
from sa.types import Field

_ATTEMPTS = 20


def boot_loader_data(vm: HotSpot) -> int:
    """The address of the boot loader's ClassLoaderData."""
    return Klass(vm, vm.well_known_class("Object")).raw(Klass.loader_data)


def loader_data_addresses(vm: HotSpot) -> list[int]:
    """Every ClassLoaderData, newest first. The boot loader's is the last."""
    boot = boot_loader_data(vm)

    def walk() -> list[int]:
        found = []
        head = vm.static("ClassLoaderDataGraph::_head")
        with suppress(Damaged):
            for data in ClassLoaderData.chain(vm, head, ClassLoaderData.next, MAX_CLASSES):
                found.append(data.address)
        return found

    # An entry that is unloaded under the walk leads it astray, and then it ends elsewhere.
    found = until_steady(vm.target, walk, lambda found: found[-1:] == [boot], attempts=_ATTEMPTS)
    if found[-1:] == [boot]:
        return found
    incomplete("the list of class loaders is broken, so some classes are missing")
    return [*(address for address in found if address != boot), boot]


def all_classes(vm: HotSpot) -> list[Klass]:
    """Every class, array classes and those still being defined included."""
    classes: list[Klass] = []
    loaders = loader_data_addresses(vm)
    offset = class_list_offset(vm)
    heads = vm.target.unpack_each(WORD, [address + offset for address in loaders])
    broken = []
    for loader, head in zip(loaders, heads, strict=True):
        try:
            first = head[0] if head else vm.target.word(loader + offset)
            # InstanceKlass records, so that the many that are one need no second read.
            for klass in InstanceKlass.chain(vm, first, Klass.next_link, MAX_CLASSES):
                if klass.raw(Klass.loader_data) != loader:
                    raise Damaged(f"the class at {klass.address:#x} belongs to another loader")
                classes.append(klass if klass.layout_helper > 0 else ArrayKlass(vm, klass.address))
        except Damaged as error:
            broken.append((loader, error))
    if broken:
        alive = set(loader_data_addresses(vm))
        for loader, damage in broken:
            if loader in alive and not _is_sound(vm, loader):
                incomplete(f"some classes of the loader at {loader:#x} are missing: {damage.cause}")
    return classes


def loaded_classes(vm: HotSpot) -> list[InstanceKlass]:
    """The classes and interfaces that Java code can see."""
    loaded = vm.types.constant("InstanceKlass::loaded")
    return [
        klass
        for klass in all_classes(vm)
        if isinstance(klass, InstanceKlass) and klass.init_state >= loaded
    ]


def still_loaded(vm: HotSpot, classes: list[InstanceKlass]) -> set[int]:
    """The addresses of those that were not unloaded since their record was read."""
    return _with_same(vm, classes, Klass.symbol, Klass.loader_data)


def unchanged(vm: HotSpot, classes: list[InstanceKlass]) -> set[int]:
    """The addresses of those that were neither unloaded nor redefined since then."""
    return _with_same(vm, classes, Klass.symbol, Klass.loader_data, InstanceKlass.constants)


def _with_same(vm: HotSpot, classes: list[InstanceKlass], *identity: Field[Any]) -> set[int]:
    if not vm.target.is_live:
        return {klass.address for klass in classes}
    rows = InstanceKlass.rows(vm, [klass.address for klass in classes], *identity)
    alive = set(loader_data_addresses(vm))
    return {
        klass.address
        for klass, row in zip(classes, rows, strict=True)
        if row == tuple(map(klass.raw, identity)) and klass.raw(Klass.loader_data) in alive
    }


def _is_sound(vm: HotSpot, loader: int) -> bool:
    """Whether the list reads well now: then its loader is a new one at the address of the old."""
    try:
        first = vm.target.word(loader + class_list_offset(vm))
        chain = Klass.chain(vm, first, Klass.next_link, MAX_CLASSES)
        return all(klass.raw(Klass.loader_data) == loader for klass in chain)
    except Damaged:
        return False
