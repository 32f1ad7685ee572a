"""In which methods a call can end, going by names alone."""

from itertools import chain

import numpy as np

from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_PRIVATE, ACC_STATIC
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.tables import pointer_arrays
from sa.target.columns import Column, Mask, positions, ranks
from sa.types.columns import columns

_MIXER = 0x2545F4914F6CDD1D


class Dispatch:
    """Matches calls with methods. Each of the two is a class's name, a name and a signature."""

    def __init__(
        self,
        hierarchy: "Hierarchy",
        methods: tuple[Column, Column, Column],
        calls: tuple[Column, Column, Column],
        access: Column,
        is_constructor: Mask,
    ) -> None:
        self._hierarchy = hierarchy
        holders, names, signatures = map(np.append, methods, calls)
        # Should two pairs ever mix to one number, that only adds a callee.
        _, selectors = ranks(names * _MIXER + signatures)
        _, targets = ranks(holders * _MIXER + selectors)
        self._size = len(names)
        self._holders, self._called_holders = np.split(holders, [len(access)])
        self._selectors, self._called_selectors = np.split(selectors, [len(access)])
        self._targets, self._called_targets = np.split(targets, [len(access)])
        self._is_static: Mask = access & ACC_STATIC != 0
        self._is_inherited: Mask = (self._is_static | (access & ACC_PRIVATE == 0)) & ~is_constructor

    def callees(self, calls: Mask, candidates: Mask) -> Mask:
        """The candidates that these calls can reach."""
        reached = candidates & self._marks(self._called_targets[calls])[self._targets]
        others = candidates & self._is_inherited & ~reached
        others &= self._marks(self._called_selectors[calls])[self._selectors]
        calls = calls & self._marks(self._selectors[others])[self._called_selectors]
        hierarchy, named = self._hierarchy, self._distinct(calls)
        for kind, kin in (
            (~self._is_static, hierarchy.family),
            (self._is_static, hierarchy.ancestors),
        ):
            table = self._by_names(np.flatnonzero(others & kind))
            rows: list[int] = []
            for holder, selector in named:
                if left := table.get(selector):
                    for relative in left.keys() & kin(holder):
                        rows += left.pop(relative)
            reached[rows] = True
        return reached

    def _marks(self, numbers: Column) -> Mask:
        marks = np.zeros(self._size, np.bool_)
        marks[numbers] = True
        return marks

    def _distinct(self, calls: Mask) -> list[tuple[int, int]]:
        """The holder and selector of one call for each target."""
        one = np.full(self._size, -1)
        one[self._called_targets[calls]] = np.flatnonzero(calls)
        rows = one[one >= 0]
        holders, selectors = self._called_holders[rows], self._called_selectors[rows]
        return list(zip(holders.tolist(), selectors.tolist(), strict=True))

    def _by_names(self, rows: Column) -> dict[int, dict[int, list[int]]]:
        """By selector, then by the name of the class."""
        table: dict[int, dict[int, list[int]]] = {}
        facts = rows, self._selectors[rows], self._holders[rows]
        for row, selector, holder in zip(*(each.tolist() for each in facts), strict=True):
            table.setdefault(selector, {}).setdefault(holder, []).append(row)
        return table


class Hierarchy:
    """Which classes may supply the method that a call names."""

    def __init__(self, vm: HotSpot, classes: Column) -> None:
        classes = np.sort(classes)
        fields = Klass.symbol, Klass.super_address, InstanceKlass.interfaces_array
        names, supers, arrays = columns(vm, InstanceKlass, classes, *fields)
        interfaces = pointer_arrays(vm, arrays)
        parents, is_known = positions(classes, np.append(supers, interfaces.elements))
        children = np.append(names, names[interfaces.owners])[is_known]
        self._parents: dict[int, list[int]] = {}
        self._children: dict[int, list[int]] = {}
        self._ancestors: dict[int, set[int]] = {}
        self._families: dict[int, set[int]] = {}
        for child, parent in zip(children.tolist(), names[parents[is_known]].tolist(), strict=True):
            self._parents.setdefault(child, []).append(parent)
            self._children.setdefault(parent, []).append(child)

    def ancestors(self, name: int) -> set[int]:
        """Itself too. A static, private or special call finds its method among these."""
        if name not in self._ancestors:
            self._ancestors[name] = _reachable({name}, self._parents)
        return self._ancestors[name]

    def family(self, name: int) -> set[int]:
        """Its subtypes, and all that those inherit from. A virtual call ends among these."""
        if name not in self._families:
            self._families[name] = _reachable(_reachable({name}, self._children), self._parents)
        return self._families[name]


def _reachable(start: set[int], edges: dict[int, list[int]]) -> set[int]:
    seen, front = set(start), start
    while front:
        front = set(chain.from_iterable(filter(None, map(edges.get, front)))) - seen
        seen |= front
    return seen
