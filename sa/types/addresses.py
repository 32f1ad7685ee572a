"""Addresses the way people paste them: from a crash log, a thread dump, gdb or JSON."""

import re

from sa.errors import NoMatch
from sa.patterns import unquoted
from sa.types.record import Image

_OFFSET = r"(?:\s*([+-])\s*(0x[0-9a-f]+|\d{1,18}))?"
_IN_LIBRARY = re.compile(r"([^\s\[\](),=/]+)\s*\+\s*(0x[0-9a-f]+)", re.I)
_MARKED = re.compile(rf"(?<![\w+])(0x[0-9a-f]+){_OFFSET}", re.I)
_BARE = re.compile(rf"(?:\w+\s*[=:]\s*|.*@\s*)?([0-9a-f]{{1,20}})[hl]?{_OFFSET}", re.I)
_SYMBOL = re.compile(rf"&?([a-z_][\w:.]*){_OFFSET}", re.I)
_MAX_LENGTH = 1000


def parse_address(vm: Image, typed: int | str) -> int:
    """`0x7f3c5c0d12a0`, `00007f3c5c0d12a0`, `<0x00000000ff6b4f18>`, `pc=0x…,`, a decimal number,
    `[libjvm.so+0x5a1b2c]`, a native symbol, or a static field like `Universe::_collectedHeap`."""
    address = typed if isinstance(typed, int) else _parse(vm, _tidy(typed))
    if address is None or not 0 <= address < 1 << 64:
        raise NoMatch(
            f"'{str(typed).strip()}' is no address, and no symbol of this process",
            "Write it like 0x7f3c5c0d12a0, libjvm.so+0x5a1b2c or JVM_GC.",
        )
    return address


def _tidy(text: str) -> str:
    text = unquoted(text[:_MAX_LENGTH], "<>[](){},;:.")
    is_grouped = re.fullmatch(r"(0x|\d)[0-9a-f]*([_`'][0-9a-f]+)+", text, re.I)
    return re.sub("[_`']", "", text) if is_grouped else text


def _parse(vm: Image, text: str) -> int | None:
    for name, offset in _IN_LIBRARY.findall(text):
        if not name[0].isdigit() and (module := vm.target.module(name)):
            return module.base + int(offset, 16)
    if (match := _SYMBOL.fullmatch(text)) and (address := _symbol(vm, match[1])):
        return address + _offset(match)
    if match := _BARE.fullmatch(text):
        return _number(vm, match[1]) + _offset(match)
    if match := _MARKED.search(text):
        return int(match[1], 16) + _offset(match)
    return None


def _offset(match: re.Match[str]) -> int:
    sign, digits = match.groups()[1:]
    return int(sign + digits, 16 if "x" in digits.lower() else 10) if digits else 0


def _number(vm: Image, digits: str) -> int:
    """Digits alone are decimal, unless they are padded or only hexadecimal leads to memory."""
    hexadecimal = int(digits, 16)
    if not digits.isdecimal() or digits.startswith("0"):
        return hexadecimal
    is_mapped = vm.target.mapping_at
    return hexadecimal if is_mapped(hexadecimal) and not is_mapped(int(digits)) else int(digits)


def _symbol(vm: Image, name: str) -> int | None:
    if "::" in name:
        if (field := vm.types.find(name)) and field.address:
            return field.address
        name = f"_ZN{''.join(f'{len(part)}{part}' for part in name.split('::'))}E"
    elif re.fullmatch("[0-9a-f]{6,}", name, re.I):
        return None
    found = (module.symbols.address_of(name) for module in vm.target.modules)
    return next(filter(None, found), None)
