"""The names of many methods at once, from their addresses."""

from collections.abc import Iterable
from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.method import ConstMethod, Method
from sa.oops.search import MethodName
from sa.oops.symbol import symbol_texts
from sa.target.memory import WORD, Row


def method_names(vm: HotSpot, addresses: Iterable[int]) -> dict[int, MethodName]:
    """By address. A method whose names cannot be read is left out."""
    methods = sorted(set(addresses))
    consts = _first(Method.rows(vm, methods, Method.const))
    wanted = (ConstMethod.constants, ConstMethod.name_index, ConstMethod.signature_index)
    rows = [row or (0, 0, 0) for row in ConstMethod.rows(vm, consts, *wanted)]
    class_names = _holder_names(vm, list({row[0] for row in rows}))
    header = ConstantPool.sizeof(vm)
    slots = [pool and pool + header + 8 * index for pool, *indexes in rows for index in indexes]
    symbols = _first(vm.target.unpack_each(WORD, slots))
    texts = list(map(symbol_texts(vm, symbols).get, symbols))
    return {
        address: MethodName(class_names[row[0]], name, signature, address)
        for address, row, name, signature in zip(
            methods, rows, texts[::2], texts[1::2], strict=True
        )
        if row[0] in class_names and name and signature and signature[0] == "("
    }


def _holder_names(vm: HotSpot, pools: list[int]) -> dict[int, str]:
    holders = _first(ConstantPool.rows(vm, pools, ConstantPool.holder_address))
    symbols = _first(Klass.rows(vm, holders, Klass.symbol))
    texts = symbol_texts(vm, symbols)
    names = {}
    for pool, holder, symbol in zip(pools, holders, symbols, strict=True):
        if symbol in texts:
            with suppress(Damaged):
                names[pool] = InstanceKlass(vm, holder).external_name(texts[symbol])
    return names


def _first(rows: list[Row | None]) -> list[int]:
    return [row[0] if row else 0 for row in rows]
