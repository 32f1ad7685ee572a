"""The kernel's side of perf_event_open(2): an event's attributes, the call, and a ring buffer."""

import ctypes
import mmap
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from construct import (
    BitsSwapped,
    BitStruct,
    Const,
    Default,
    Flag,
    Int32ul,
    Int64ul,
    Padded,
    Padding,
    Struct,
)

from sa.target.arch import AARCH64, X86_64, Arch

CPU_CLOCK, DUMMY = 0, 9
SAMPLE_TID, SAMPLE_ID, SAMPLE_REGS_USER, SAMPLE_STACK_USER = 0x2, 0x40, 0x1000, 0x2000
RECORD_LOST, RECORD_COMM, RECORD_EXIT, RECORD_SAMPLE = 2, 3, 4, 9
MODE_BITS, KERNEL_MODE = 7, 1  # in a record's `misc`
IOC_ENABLE, IOC_REFRESH, IOC_SET_OUTPUT, IOC_ID = 0x2400, 0x2402, 0x2405, 0x80082407
MAX_STACK = 65528  # a record's size has 16 bits
_CLOSE_ON_EXEC = 8
_HEADER = struct.Struct("<IHH")
_HEAD, _TAIL = 128, 129  # words of the ring's first page
_SIZE = 96  # of the attributes, since Linux 3.7


def _flag(name: str) -> object:
    return name / Default(Flag, False)


_ATTRIBUTES = Padded(
    _SIZE,
    Struct(
        "type" / Const(1, Int32ul),  # a software event, which a virtual machine has too
        "size" / Const(_SIZE, Int32ul),
        "config" / Int64ul,
        "sample_period" / Default(Int64ul, 0),
        "sample_type" / Default(Int64ul, 0),
        Padding(8),
        "flags"
        / BitsSwapped(
            BitStruct(
                *(_flag("disabled"), _flag("inherit"), Padding(3), _flag("exclude_kernel")),
                *(Padding(3), _flag("comm"), Padding(3), _flag("task"), Padding(21)),
                *(_flag("inherit_thread"), Padding(28)),
            )
        ),
        Padding(32),
        "sample_regs_user" / Default(Int64ul, 0),
        "sample_stack_user" / Default(Int32ul, 0),
    ),
)


class Machine(NamedTuple):
    call_number: int
    register_mask: int
    register_names: tuple[str, ...]  # one for each bit of the mask


MACHINES = {
    X86_64: Machine(
        298,
        0xFF01FF,
        (
            *("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "rip"),
            *(f"r{number}" for number in range(8, 16)),
        ),
    ),
    AARCH64: Machine(241, (1 << 33) - 1, AARCH64.register_names[:33]),
}

_system_call = ctypes.CDLL(None, use_errno=True).syscall
_system_call.argtypes = (ctypes.c_long, ctypes.c_char_p, *[ctypes.c_long] * 4)


def attributes(**values: object) -> bytes:
    built: bytes = _ATTRIBUTES.build(values)
    return built


def open_event(arch: Arch, attributes: bytes, tid: int, cpu: int) -> int:
    """A file descriptor, or `OSError`."""
    number = MACHINES[arch].call_number
    descriptor: int = _system_call(number, attributes, tid, cpu, -1, _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class Ring:
    """The records of one processor. `size` is a power of two."""

    def __init__(self, descriptor: int, size: int) -> None:
        self.was_full = False  # then the kernel has yet to say how much it dropped
        self._size = size
        self._memory = mmap.mmap(descriptor, mmap.PAGESIZE + size)
        self._control = memoryview(self._memory).cast("Q")

    def close(self) -> None:
        self._control.release()
        self._memory.close()

    def records(self) -> Iterator[tuple[int, int, int]]:
        """The type, `misc` and position of each new record's body, which `read` takes."""
        control = self._control
        head, tail = control[_HEAD], control[_TAIL]
        if head > tail:
            self.was_full = head - tail > self._size - (1 << 16)
        while tail < head:
            kind, misc, size = _HEADER.unpack_from(self._memory, mmap.PAGESIZE + tail % self._size)
            yield kind, misc, tail + _HEADER.size
            tail = control[_TAIL] = tail + size

    def read(self, position: int, size: int) -> bytes:
        start = mmap.PAGESIZE + position % self._size
        data = self._memory[start : start + size]
        if len(data) < size:
            data += self._memory[mmap.PAGESIZE : mmap.PAGESIZE + size - len(data)]
        return data
