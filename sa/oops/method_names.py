"""The names of many methods at once, from their addresses."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.method import ConstMethod, Method
from sa.oops.symbol import symbol_texts
from sa.schema import Key, json_form
from sa.target.memory import WORD, Row, is_for_numpy

_REPAYS_NUMPY = 15_000  # from this many methods on, it saves more than its import takes


@json_form(
    address=None,
    signature=Key(via="value or None"),
    loader=Key(via=lru_cache(lambda address: f"{address:#x}" if address else None)),
)
class MethodName(NamedTuple):
    """The way in which every result names a method. It stays good after the VM has moved on."""

    class_name: str  # as `Class.getName()` gives it
    name: str
    signature: str  # empty where the VM's log cuts it off
    address: int  # of its Method; 0 where only a text of the VM names it
    loader: int = 0  # the address of its class's ClassLoaderData, which tells namesakes apart

    def __str__(self) -> str:
        return f"{self.class_name}.{self.name}{self.signature}"

    @property
    def key(self) -> tuple[str, str, str]:
        """What names it in any VM: class, name and signature, with no address in them."""
        return self.class_name.partition("/")[0], self.name, self.signature

    @property
    def short_name(self) -> str:
        """Such as `HashMap.get`."""
        return f"{self.class_name.rpartition('.')[2]}.{self.name}"

    @classmethod
    def of(cls, method: Method) -> "MethodName":
        loader = method.holder.raw(Klass.loader_data)
        return cls(method.class_name, method.name, method.signature, method.address, loader)


class InlinedMethod(NamedTuple):
    """One call in an inline tree, which lists callers first."""

    depth: int  # 1 for a callee of the compiled method itself
    bci: int  # of the call, in the nearest entry before this one that is less deep
    method: MethodName


def method_names(vm: HotSpot, addresses: Iterable[int]) -> dict[int, MethodName]:
    """The names of methods, by address. One whose names cannot be read is left out."""
    methods = sorted(set(addresses))
    named = name_lists(vm, methods)
    holders = _holders(vm, [pool or 0 for pool in set(named.pools)])
    return {
        address: MethodName(holder.name, name, signature, address, holder.loader)
        for address, pool, name, signature in zip(methods, *named, strict=True)
        if pool and (holder := holders.get(pool))
    }


def declared_methods(klass: InstanceKlass) -> dict[tuple[str, str], int]:
    """The addresses of a class's own methods, by name and signature."""
    addresses = klass.method_addresses
    _, names, signatures = name_lists(klass.vm, addresses)
    return dict(zip(zip(names, signatures, strict=True), addresses, strict=True))


def find_declared(klass: InstanceKlass, name: int, signature: int) -> int:
    """The address of a class's own method, or 0, from the addresses of two Symbols.

    The VM keeps the methods in order of the first, and bisects them too.
    """
    vm, methods = klass.vm, klass.method_addresses
    word, u16 = vm.target.word, vm.target.u16
    slots = klass.raw(InstanceKlass.constants) + ConstantPool.sizeof(vm)
    const_at = Method.offset_of(vm, Method.const)
    name_at = ConstMethod.offset_of(vm, ConstMethod.name_index)

    def symbol(method: int, index_at: int = name_at) -> int:
        return word(slots + 8 * u16(word(method + const_at) + index_at))

    for method in methods[bisect_left(methods, name, key=symbol) :]:
        if symbol(method) != name:
            break
        if symbol(method, ConstMethod.offset_of(vm, ConstMethod.signature_index)) == signature:
            return method
    return 0


class NameLists(NamedTuple):
    """An entry in each for each method. A text that cannot be read is empty."""

    pools: Sequence[int | None]  # None unless its name and signature are sound
    names: list[str]
    signatures: list[str]


def name_lists(vm: HotSpot, methods: Sequence[int]) -> NameLists:
    if len(methods) >= _REPAYS_NUMPY or is_for_numpy(methods):
        from sa.oops.tables import name_columns

        pools, texts = name_columns(vm, methods)
    else:
        pools, texts = _name_rows(vm, methods)
    names, signatures = texts[: len(pools)], texts[len(pools) :]
    if all(names) and all(each[:1] == "(" for each in set(signatures)):
        return NameLists(pools, names, signatures)
    rows = zip(pools, names, signatures, strict=True)
    sound = [pool if name and signature[:1] == "(" else None for pool, name, signature in rows]
    return NameLists(sound, names, signatures)


def _name_rows(vm: HotSpot, methods: Sequence[int]) -> tuple[list[int], list[str]]:
    """`name_columns` for too few methods to repay the import of numpy."""
    consts = _first(Method.rows(vm, methods, Method.const))
    wanted = (ConstMethod.constants, ConstMethod.name_index, ConstMethod.signature_index)
    rows = [row or (0, 0, 0) for row in ConstMethod.rows(vm, consts, *wanted)]
    header = ConstantPool.sizeof(vm)
    slots = [pool and pool + header + 8 * name for pool, name, _ in rows]
    slots += [pool and pool + header + 8 * signature for pool, _, signature in rows]
    symbols = _first(vm.target.unpack_each(WORD, slots))
    texts = list(map(symbol_texts(vm, symbols).get, symbols, repeat("")))
    return [pool for pool, _, _ in rows], texts


class _Holder(NamedTuple):
    name: str
    loader: int


def _holders(vm: HotSpot, pools: list[int]) -> dict[int, _Holder]:
    holders = _first(ConstantPool.rows(vm, pools, ConstantPool.holder_address))
    rows = [row or (0, 0) for row in Klass.rows(vm, holders, Klass.symbol, Klass.loader_data)]
    texts = symbol_texts(vm, [symbol for symbol, _ in rows])
    names = {}
    for pool, holder, (symbol, loader) in zip(pools, holders, rows, strict=True):
        if symbol in texts:
            with suppress(Damaged):
                names[pool] = _Holder(
                    InstanceKlass(vm, holder).external_name(texts[symbol]), loader
                )
    return names


def _first(rows: list[Row | None]) -> list[int]:
    return [row[0] if row else 0 for row in rows]
