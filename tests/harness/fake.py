"""A target and a VM made of bytes that a test lays out, for decoders and retry paths."""

import struct
from contextlib import contextmanager

from sa.errors import PauseBroken, Unreadable
from sa.hotspot.vm import HotSpot
from sa.target.arch import X86_64
from sa.target.base import Target
from sa.target.memory import Mapping
from sa.target.space import FileHints
from sa.types import CField, Image, TypeDatabase

BASE = 0x10000
_INTEGERS = {"u1": "B", "u2": "H", "u4": "I", "u8": "Q", "int": "i", "long": "q"}


class FakeTarget(Target):
    """One mapping at BASE, which grows as things are put into it.

    A live one calls `run` before each read outside a pause, which is how a test makes it move.
    Its first `broken_pauses` pauses end in PauseBroken.
    """

    name, pid, arch, hints, auxv = "a fake", 1, X86_64, FileHints(), b""

    def __init__(self, data=b"", *, is_live=False, run=lambda: None, broken_pauses=0):
        self.data = bytearray(data)
        self.is_live, self.run, self.broken_pauses = is_live, run, broken_pauses
        self.pauses = self._depth = 0

    def put(self, content):
        """Append at a word boundary, and give the address."""
        self.data += bytes(-len(self.data) % 8)
        self.data += content
        return BASE + len(self.data) - len(content)

    def write(self, address, content):
        self.data[address - BASE : address - BASE + len(content)] = content

    def read(self, address, size):
        if self.is_running:
            self.run()
        if not BASE <= address <= BASE + len(self.data) - size:
            raise Unreadable(address, size)
        return bytes(self.data[address - BASE : address - BASE + size])

    def reach(self, address):
        return max(1, min(super().reach(address), BASE + len(self.data) - address))

    @property
    def mappings(self):
        return [Mapping(BASE, BASE + len(self.data), "rw-", 0, "")]

    def held(self, start, end):
        start, end = max(start, BASE), min(end, BASE + len(self.data))
        return [(start, end)] if start < end else []

    def threads(self):
        return []

    def close(self):
        pass

    @property
    def is_paused(self):
        return self._depth > 0

    @property
    def is_running(self):
        return self.is_live and not self.is_paused

    @contextmanager
    def paused(self, *, patient=False):
        self.pauses += not self._depth
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
        if self.broken_pauses and not self._depth:
            self.broken_pauses -= 1
            raise PauseBroken("the fake ran")


class FakeVm(HotSpot):
    """A VM of some release, whose tables hold only what the test declares."""

    def __init__(self, release=21, constants=(), target=None):
        Image.__init__(self, target or FakeTarget(), TypeDatabase())
        self.types.constants.update(constants)
        for name, code in _INTEGERS.items():
            ctype = self.types.declare(name)
            ctype.size, ctype.is_integer = struct.calcsize(code), True
            ctype.is_unsigned = code.isupper()
        self.release = release
        self.set_static("Abstract_VM_Version::_vm_major_version", release if release > 8 else 25)
        if release > 8:
            self.set_static("Abstract_VM_Version::_vm_security_version", 0)
        else:
            self.set_static("CodeCache::_heap", 0)

    def declare(self, name, **members):
        """A struct of these members and types, each aligned as C++ would."""
        offset = 0
        for member, type_name in members.items():
            size = self._size(type_name)
            offset += -offset % min(size, 8)
            self.types.add_field(CField(name, member, type_name, offset))
            offset += size
        self.types.declare(name).size = offset

    def new(self, name, tail=b"", **values):
        """The address of a new struct with these values. `tail` follows it."""
        content = bytearray(self.types[name].size)
        for member, value in values.items():
            field = self.types[name][member]
            struct.pack_into(f"<{self.types.format_of(field)}", content, field.offset, value)
        return self.target.put(content + tail)

    def set_static(self, name, value, type_name="long"):
        owner, _, member = name.rpartition("::")
        address = self.target.put(value.to_bytes(8, "little", signed=value < 0))
        self.types.add_field(CField(owner, member, type_name, 0, address))
        return address

    def stream(self, *values):
        """Integers as this release compresses them."""
        return b"".join(unsigned5(value, int(self.release >= 20)) for value in values)

    def signed_stream(self, *values):
        return self.stream(*((value << 1 ^ value >> 31) & 0xFFFFFFFF for value in values))

    def _size(self, type_name):
        return 8 if type_name.endswith("*") else self.types[type_name].size


def unsigned5(value, excluded):
    """The encoding of the Pack200 specification, with 192 low codes less the excluded one."""
    low, data = 192 - excluded, bytearray()
    while value >= low and len(data) < 4:
        value -= low
        data.append(192 + value % 64)
        value //= 64
    return bytes([*data, value + excluded])
