"""The searches for a symbol, beside a plain walk over a random table."""

import random

import pytest

from sa.target import elf
from sa.target.manifest import Symbols
from sa.target.symbols import SymbolTable

BIAS = 0x10000
OBJECT, FUNCTION = 1, 2


@pytest.mark.parametrize("seed", range(5))
def test_symbols_are_found_by_address_and_by_name(seed):
    chance = random.Random(seed)
    names = b"".join(b"s%03d\0" % number for number in range(200))
    entries = [
        (5 * number, chance.randrange(5), 0, chance.randrange(3), value, chance.randrange(12))
        for number, value in enumerate(chance.choices(range(8, 800, 8), k=200))
    ]
    table = b"".join(elf.SYMBOL.pack(*each) for each in entries)
    symbols = SymbolTable(Symbols(bytes(elf.SYMBOL.size) + table + b"cut", names, BIAS, False))
    defined = sorted(
        (BIAS + value, size, f"s{name // 5:03d}")
        for name, kind, _, section, value, size in entries
        if section and kind in (OBJECT, FUNCTION)
    )
    for address in range(BIAS - 4, BIAS + 820):
        start, size, name = max((it for it in defined if it[0] <= address), default=(0, 0, ""))
        expected = (name, start, size) if address < start + max(size, 1) else None
        assert symbols.at(address) == expected
        assert symbols.starting_at(address) == (expected if start == address else None)
    for name, _, _, section, value, _ in entries:
        assert symbols.address_of(f"s{name // 5:03d}") == (BIAS + value if section else None)
