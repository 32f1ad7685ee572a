"""The walk over all loaded classes, which the VM keeps in one list for each loader."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sa.errors import Damaged, Unsupported, incomplete
from sa.hotspot.layouts.loaders import class_list_offset
from sa.hotspot.layouts.status import class_bits
from sa.hotspot.vm import HotSpot
from sa.oops.klass import (
    MAX_CLASSES,
    ArrayKlass,
    ClassLoaderData,
    InstanceKlass,
    Klass,
    internal_names,
)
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
    lists: dict[int, list[InstanceKlass]] = {}
    broken: dict[int, Damaged] = {}
    loaders = loader_data_addresses(vm)
    if known := vm.memo.get(all_classes):
        return list(known)
    for _ in range(_ATTEMPTS):
        broken = _read_lists(vm, loaders, lists)
        # A redefinition puts a class in the list and frees it later, which leads a walk astray.
        suspects = vm.target.is_live and broken.keys() | _relinked(vm, loaders, lists)
        if not suspects:
            break
        loaders = [loader for loader in loader_data_addresses(vm) if loader in suspects]
    for loader, damage in broken.items():
        incomplete(f"some classes of the loader at {loader:#x} are missing: {damage.cause}")
    found: list[Klass] = [
        klass if klass.layout_helper > 0 else ArrayKlass(vm, klass.address)
        for classes in lists.values()
        for klass in classes
    ]
    is_core = vm.target.runs is not None  # which does not change
    if not broken and (is_core or one_look_at_the_classes in vm.memo):
        vm.memo[all_classes] = tuple(found)
    return found


@contextmanager
def one_look_at_the_classes(vm: HotSpot) -> Iterator[None]:
    """Inside the block, a live VM's classes are walked once, unless an agent may redefine them."""
    if not vm.target.is_live or _can_redefine(vm) or one_look_at_the_classes in vm.memo:
        yield
        return
    vm.memo[one_look_at_the_classes] = True
    try:
        yield
    finally:
        vm.memo.pop(one_look_at_the_classes, None)
        vm.memo.pop(all_classes, None)


def _read_lists(
    vm: HotSpot, loaders: list[int], lists: dict[int, list[InstanceKlass]]
) -> dict[int, Damaged]:
    """Fills in each loader's list as far as it can be read, and gives the damage that ended any."""
    offset = class_list_offset(vm)
    heads = vm.target.unpack_each(WORD, [address + offset for address in loaders])
    broken = {}
    for loader, head in zip(loaders, heads, strict=True):
        classes = lists[loader] = []
        try:
            first = head[0] if head else vm.target.word(loader + offset)
            # InstanceKlass records, so that the many that are one need no second read.
            for klass in InstanceKlass.chain(vm, first, Klass.next_link, MAX_CLASSES):
                if klass.raw(Klass.loader_data) != loader:
                    raise Damaged(f"the class at {klass.address:#x} belongs to another loader")
                classes.append(klass)
        except Damaged as error:
            broken[loader] = error
    return broken


def _relinked(vm: HotSpot, loaders: list[int], lists: dict[int, list[InstanceKlass]]) -> set[int]:
    """The loaders whose lists have lost a class since they were read. New classes come first."""
    if not _can_redefine(vm):
        return set()
    classes = [klass for loader in loaders for klass in lists[loader]]
    links = Klass.rows(vm, [klass.address for klass in classes], Klass.next_link)
    return {
        klass.raw(Klass.loader_data)
        for klass, link in zip(classes, links, strict=True)
        if link != (klass.next_link,)
    }


def boot_class(vm: HotSpot, internal_name: str) -> InstanceKlass | None:
    """A class of the boot loader, if it is loaded."""
    first = vm.target.word(boot_loader_data(vm) + class_list_offset(vm))
    classes = list(Klass.chain(vm, first, Klass.next_link, MAX_CLASSES))
    found = (at for at, name in internal_names(vm, classes).items() if name == internal_name)
    return next((InstanceKlass(vm, address) for address in found), None)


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
    version = InstanceKlass.constants, InstanceKlass.methods_array
    return _with_same(vm, classes, Klass.symbol, Klass.loader_data, *version)


def ever_redefined(vm: HotSpot, classes: list[InstanceKlass]) -> set[int]:
    """The addresses of those that an agent may have redefined or retransformed."""
    if not _can_redefine(vm):
        return set()
    addresses = [klass.address for klass in classes]
    try:
        return class_bits(vm).was_redefined.set_in(vm, addresses)
    except Unsupported:
        return set(addresses)


def _can_redefine(vm: HotSpot) -> bool:
    return bool(vm.static("JvmtiExport::_can_hotswap_or_post_breakpoint"))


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
