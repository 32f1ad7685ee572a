"""The VM's interned names."""

import struct
from collections.abc import Iterable
from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.utf8 import decode_modified_utf8
from sa.types import address_of, integer, per_vm

_USUAL_LENGTH = 120
_LENGTH = struct.Struct("<H")


class Symbol(VmRecord, ctype="Symbol"):
    length = integer("_length")
    body = address_of("_body")

    @property
    def text(self) -> str:
        return symbol_text(self.vm, self.address)

    def __str__(self) -> str:
        return self.text


def symbol_text(vm: HotSpot, address: int) -> str:
    length_at, gap = _offsets(vm)
    return decode_modified_utf8(vm.target.counted(address + length_at, _LENGTH, gap, 1, 0xFFFF))


def symbol_texts(vm: HotSpot, addresses: Iterable[int]) -> dict[int, str]:
    """Many symbols at once, by address. Those that cannot be read are left out."""
    length_at, gap = _offsets(vm)
    layout = struct.Struct(f"<{length_at}xH{gap - 2}x{_USUAL_LENGTH}s")
    wanted = list(set(addresses) - {0})
    texts = {}
    for address, row in zip(wanted, vm.target.peek_each(layout, wanted), strict=True):
        length, body = row or (_USUAL_LENGTH + 1, b"")
        if length <= _USUAL_LENGTH and (data := body[:length]).isascii():
            texts[address] = data.decode()
        else:
            with suppress(Damaged):
                texts[address] = symbol_text(vm, address)
    return texts


@per_vm
def _offsets(vm: HotSpot) -> tuple[int, int]:
    """Where the length is, and how far from there the text."""
    length_at, body_at = Symbol.offset_of(vm, Symbol.length), Symbol.offset_of(vm, Symbol.body)
    if not 0 <= length_at <= body_at - 2 < 64:
        raise Damaged("the VM's table describes an impossible Symbol")
    return length_at, body_at - length_at
