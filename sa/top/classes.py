"""The set of all methods, kept up to date without walking every class again."""

from contextlib import suppress
from itertools import chain

import numpy as np

from sa.errors import Damaged
from sa.hotspot.containers import metadata_array
from sa.hotspot.layouts.loaders import class_list_offset
from sa.hotspot.vm import HotSpot
from sa.oops.klass import MAX_CLASSES, ClassLoaderData, InstanceKlass, Klass
from sa.oops.loaders import loader_data_addresses
from sa.target.columns import Column
from sa.types.columns import columns, columns_at


class MethodSet:
    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._loaders = self._addresses = np.zeros(0, np.int64)
        self._links: list[int] = []
        self._heads: dict[int, int] = {}  # each loader's newest class
        self._classes: dict[int, tuple[int, int]] = {}  # each one's loader and array of methods
        self._methods: dict[int, tuple[int, ...]] = {}  # by class

    def refresh(self) -> Column:
        """The address of every Method, in order."""
        self._find_new_classes()
        if self._reread_changed_classes():
            found = np.fromiter(chain.from_iterable(self._methods.values()), np.uint64)
            self._addresses = np.sort(found.astype(np.int64))
        return self._addresses

    def _find_new_classes(self) -> None:
        vm = self._vm
        if self._loader_links() != self._links:
            self._loaders = np.array(loader_data_addresses(vm), np.int64)
            self._links = self._loader_links(self._loaders.tolist()[0])
        (column,) = columns_at(vm.target, self._loaders, [(class_list_offset(vm), "Q")])
        heads = dict(zip(self._loaders.tolist(), column.tolist(), strict=True))
        for loader, head in heads.items() - self._heads.items():
            try:
                self._add_classes(loader, head)
            except Damaged:
                del heads[loader]  # it is being unloaded, or else the next refresh tries again
        self._heads = heads

    def _loader_links(self, newest: int | None = None) -> list[int]:
        """If none of these has changed, neither has the list of loaders."""
        (links,) = columns(self._vm, ClassLoaderData, self._loaders, ClassLoaderData.next)
        return [newest or self._vm.static("ClassLoaderDataGraph::_head"), *links.tolist()]

    def _add_classes(self, loader: int, head: int) -> None:
        """The VM puts a new class first in its loader's list."""
        for klass in Klass.chain(self._vm, head, Klass.next_link, MAX_CLASSES):
            if klass.address == self._heads.get(loader):
                return
            if klass.raw(Klass.loader_data) != loader:
                raise Damaged(f"the class at {klass.address:#x} belongs to another loader")
            if klass.layout_helper >= 0:
                self._classes[klass.address] = loader, -1

    def _reread_changed_classes(self) -> bool:
        """Those that are new, redefined or unloaded. Says whether there were any."""
        addresses = np.fromiter(self._classes, np.int64)
        fields = (Klass.loader_data, InstanceKlass.methods_array)
        owners, arrays = columns(self._vm, InstanceKlass, addresses, *fields)
        owners[~np.isin(owners, self._loaders)] = 0
        known = np.fromiter(chain.from_iterable(self._classes.values()), np.int64)
        changed = np.flatnonzero((owners != known[::2]) | (arrays != known[1::2]))
        for address, owner, array in np.stack([addresses, owners, arrays], 1)[changed].tolist():
            self._methods.pop(address, None)
            if owner != self._classes[address][0]:
                del self._classes[address]
                continue
            with suppress(Damaged):
                self._methods[address] = metadata_array(self._vm, array, limit=0xFFFF)
                self._classes[address] = owner, array
        return bool(len(changed))
