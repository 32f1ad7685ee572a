"""The VM's interned names."""

import struct
from collections.abc import Iterable

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.utf8 import decode_modified_utf8
from sa.types import address_of, integer

_USUAL_LENGTH = 120


class Symbol(VmRecord, ctype="Symbol"):
    length = integer("_length")
    body = address_of("_body")

    @property
    def utf8(self) -> bytes:
        """The bytes, in the modified UTF-8 of class files."""
        return self.vm.target.read(self.body, self.length) if self.length else b""

    @property
    def text(self) -> str:
        return decode_modified_utf8(self.utf8)

    def __str__(self) -> str:
        return self.text


def symbol_texts(vm: HotSpot, addresses: Iterable[int]) -> dict[int, str]:
    """Many symbols at once, by address. Those that cannot be read are left out."""
    length_at, body_at = Symbol.offset_of(vm, Symbol.length), Symbol.offset_of(vm, Symbol.body)
    if not 0 <= length_at <= body_at - 2 < 64:
        raise Damaged("the VM's table describes an impossible Symbol")
    layout = struct.Struct(f"<{length_at}xH{body_at - length_at - 2}x{_USUAL_LENGTH}s")
    wanted = list(set(addresses) - {0})
    texts = {}
    for address, row in zip(wanted, vm.target.peek_each(layout, wanted), strict=True):
        try:
            is_whole = row and row[0] <= _USUAL_LENGTH
            data = row[1][: row[0]] if row and is_whole else Symbol(vm, address).utf8
            texts[address] = data.decode() if data.isascii() else decode_modified_utf8(data)
        except Damaged:
            continue
    return texts
