"""Finding methods by name, in bulk, in a VM that may unload classes meanwhile."""

import gc
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from itertools import accumulate, chain, compress, pairwise, repeat
from operator import eq
from typing import Generic, NamedTuple, TypeVar, cast

from sa.errors import Damaged, incomplete_each
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass, Klass, internal_names
from sa.oops.loaders import ever_redefined, loaded_classes, still_loaded, unchanged
from sa.oops.method import Method
from sa.oops.method_names import MethodName, name_lists
from sa.patterns import Matcher, MethodPattern
from sa.target.memory import is_for_numpy
from sa.target.steady import moments

__all__ = ["MethodName", "find_methods", "map_methods", "read_methods", "without_cycle_collector"]

T = TypeVar("T")
_ATTEMPTS = 8
_BATCH = 20_000  # methods; what is read for one batch is dropped before the next


# Takes a batch of methods, and gives for each a result, None to leave it out, or the damage met.
BatchReader = Callable[[list[MethodName]], list[T | Damaged | None]]

# Takes the addresses of many methods, and says for each whether it is worth naming and reading.
Sieve = Callable[[list[int]], list[bool]]


def find_methods(vm: HotSpot, pattern: str | None = None) -> list[MethodName]:
    """The methods that match, or all. No match is an error that lists the nearest names."""
    return read_methods(vm, pattern, lambda batch: list(batch))


def map_methods(
    vm: HotSpot, pattern: str | None, read: Callable[[MethodName], T | None]
) -> list[T]:
    """What `read` gives for each matching method, without the Nones.

    Damage costs that method alone.
    """

    def attempt(method: MethodName) -> T | Damaged | None:
        try:
            return read(method)
        except Damaged as error:
            return error

    return read_methods(vm, pattern, lambda batch: [attempt(method) for method in batch])


@contextmanager
def without_cycle_collector() -> Iterator[None]:
    """A walk makes objects by the hundred thousand, which it would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_cycle_collector()
def read_methods(
    vm: HotSpot, pattern: str | None, read: BatchReader[T], sieve: Sieve | None = None
) -> list[T]:
    """What `read` gives for the matching methods, which it takes many at a time.

    Whatever came from a class that was unloaded before the end is dropped, since its memory may
    have been reused under the reader. `sieve` only saves time, and is not used with a pattern.
    """
    wanted = None if pattern is None else MethodPattern(pattern)
    classes = loaded_classes(vm)
    walk = _Walk(vm, wanted, read, None if wanted else sieve)
    walk.visit(classes)
    if vm.target.is_live:
        _settle(vm, walk, classes)
    problems = [problem for each in walk.damage.values() for problem in each]
    incomplete_each([each.cause for each in problems], "classes or methods are missing")
    if wanted and not walk.matched:
        if problems:
            cause = f"no method that can be read matches '{wanted.text}', and {problems[0].cause}"
            raise Damaged(cause, problems[0].remedy)
        raise wanted.no_match(method[:3] for method in find_methods(vm))
    return list(chain.from_iterable(walk.results.values()))


def _settle(vm: HotSpot, walk: "_Walk[T]", classes: list[InstanceKlass]) -> None:
    """Drop what was unloaded. Read again what was redefined, or caught while being filled in.

    A class that is redefined faster than it can be read keeps its last reading. The VM frees the
    methods of an old version only in a later collection, and a freed one would not have a name.
    """
    loaded: set[int] = set()
    # In a long walk, a later version may come to lie just where the one that was read did.
    doubtful = ever_redefined(vm, classes)
    for is_repeat in moments(vm.target, _ATTEMPTS):
        if is_repeat:
            walk.forget(loaded)
            classes = InstanceKlass.read_together(vm, sorted(loaded))
            walk.visit(classes)
        seen = [k for k in classes if k.address in walk.results or k.address in walk.damage]
        intact = unchanged(vm, seen) - walk.damage.keys() - doubtful
        doubtful = set()
        if not (suspects := [klass for klass in seen if klass.address not in intact]):
            return
        loaded = still_loaded(vm, suspects)
        walk.forget({klass.address for klass in suspects} - loaded)


class _Holder(NamedTuple):
    klass: InstanceKlass
    name: str
    accepts: Matcher | None
    methods: tuple[int, ...]


class _Walk(Generic[T]):
    """Results and damage, each by the address of its class."""

    def __init__(
        self, vm: HotSpot, pattern: MethodPattern | None, read: BatchReader[T], sieve: Sieve | None
    ) -> None:
        self._vm = vm
        self._pattern = pattern
        self._read = read
        self._sieve = sieve
        self.results: dict[int, list[T]] = {}
        self.damage: dict[int, list[Damaged]] = {}
        self.matched = False

    def forget(self, classes: set[int]) -> None:
        for address in classes:
            self.results.pop(address, None)
            self.damage.pop(address, None)

    def visit(self, classes: list[InstanceKlass]) -> None:
        batch: list[_Holder] = []
        size = 0
        for holder in self._holders(classes):
            batch.append(holder)
            size += len(holder.methods)
            if size >= _BATCH:
                self._read_batch(batch)
                batch, size = [], 0
        self._read_batch(batch)

    def _lose(self, klass: Klass, what: str, why: Damaged) -> None:
        loss = Damaged(f"{what} is missing: {why.cause}", why.remedy)
        self.damage.setdefault(klass.address, []).append(loss)

    def _why_nameless(self, address: int) -> Damaged:
        method = Method(self._vm, address)
        try:
            _ = method.name, method.signature
        except Damaged as error:
            return error
        return Damaged("its name cannot be read")

    def _holders(self, classes: list[InstanceKlass]) -> Iterator[_Holder]:
        names, arrays = internal_names(self._vm, classes), {}
        if not self._pattern and is_for_numpy(classes):
            from sa.oops.tables import method_arrays

            arrays = method_arrays(self._vm, classes)
        for klass in classes:
            try:
                name = klass.external_name(names.get(klass.address) or klass.symbol.text)
                accepts = self._pattern.for_class(name) if self._pattern else None
                if accepts or not self._pattern:
                    methods = arrays.get(klass.address) or klass.method_addresses
                    yield _Holder(klass, name, accepts, methods)
            except Damaged as error:
                self._lose(klass, f"the class at {klass.address:#x}", error)

    def _read_batch(self, holders: list[_Holder]) -> None:
        if self._sieve:
            keep = iter(self._sieve([address for each in holders for address in each.methods]))
            holders = [_Holder(*h[:-1], tuple(compress(h.methods, keep))) for h in holders]
        groups = self._named(holders)
        methods = list(chain.from_iterable(groups))
        self.matched |= bool(methods)
        results = self._read(methods)
        is_whole = not any(issubclass(kind, Damaged | None) for kind in set(map(type, results)))
        for holder, group, own in zip(holders, groups, _split(results, groups), strict=True):
            kept = cast(list[T], own) if is_whole else self._sound(holder.klass, group, own)
            self.results[holder.klass.address] = kept

    def _named(self, holders: list[_Holder]) -> list[list[MethodName]]:
        """The matching methods of each. They are made in one go, which saves a loop in Python."""
        arrays = [each.methods for each in holders]
        addresses = list(chain.from_iterable(arrays))
        pools, names, signatures = name_lists(self._vm, addresses)
        class_names = _repeated([each.name for each in holders], arrays)
        loaders = _repeated([each.klass.raw(Klass.loader_data) for each in holders], arrays)
        rows = zip(class_names, names, signatures, addresses, loaders, strict=True)
        groups = _split(list(map(tuple.__new__, repeat(MethodName), rows)), arrays)
        its_pools = [each.klass.raw(InstanceKlass.constants) for each in holders]
        if pools != (expected := list(_repeated(its_pools, arrays))):
            are_sound = _split(list(map(eq, pools, expected)), arrays)
            groups = list(map(self._without_nameless, holders, groups, are_sound))
        return list(map(self._matching, holders, groups)) if self._pattern else groups

    def _without_nameless(
        self, holder: _Holder, methods: list[MethodName], is_sound: list[bool]
    ) -> list[MethodName]:
        if lost := [it.address for it, flag in zip(methods, is_sound, strict=True) if not flag]:
            why = self._why_nameless(min(lost))
            for _ in lost:
                self._lose(holder.klass, f"a method of {holder.name}", why)
        return list(compress(methods, is_sound))

    def _matching(self, holder: _Holder, methods: list[MethodName]) -> list[MethodName]:
        if accepts := holder.accepts:
            methods = [method for method in methods if accepts(method.name)]
        return self._narrow(methods, self._pattern) if self._pattern and methods else methods

    def _sound(
        self, klass: Klass, methods: list[MethodName], results: list[T | Damaged | None]
    ) -> list[T]:
        kept = []
        for method, result in zip(methods, results, strict=True):
            if isinstance(result, Damaged):
                self._lose(klass, str(method), result)
            elif result is not None:
                kept.append(result)
        return kept

    def _narrow(self, methods: list[MethodName], pattern: MethodPattern) -> list[MethodName]:
        """Choose among overloads by signature, or by the line of a pasted frame."""
        methods = pattern.select(methods[0].class_name, methods)
        if pattern.line is None or len(methods) < 2:
            return methods
        return [method for method in methods if self._has_line(method, pattern.line)] or methods

    def _has_line(self, method: MethodName, line: int) -> bool:
        try:
            return any(at == line for _, at in Method(self._vm, method.address).const.line_table)
        except Damaged:
            return True


def _repeated(values: list[T], groups: Sequence[Sized]) -> Iterator[T]:
    """Each value, once for each member of its group."""
    return chain.from_iterable(map(repeat, values, map(len, groups)))


def _split(items: list[T], groups: Sequence[Sized]) -> list[list[T]]:
    """Into parts as long as these groups."""
    return [items[start:end] for start, end in pairwise(accumulate(map(len, groups), initial=0))]
