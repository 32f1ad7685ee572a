"""What the VM's own thread dump shows and its tables leave out."""

import struct
from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.hotspot.layouts import feature_release
from sa.hotspot.vm import HotSpot
from sa.target.memory import WORD, Row
from sa.types import per_vm

# The names of OSThread's states, in the order of their numbers.
ACTIVITIES = (
    *("allocated", "initialized", "runnable", "waiting for monitor entry"),
    *("waiting on condition", "in Object.wait()", "at breakpoint", "sleeping", "zombie"),
)
_TAIL = struct.Struct("<32Q")
_BLOCK_BITMAP = 8 * 64  # a block of an OopStorage has 64 slots, and then a bit for each
_MAX_BLOCKS = 1 << 20


class DumpStyle(NamedTuple):
    """How this VM's jstack differs from that of others."""

    has_tasks: bool  # of the compilers
    has_wide_gap: bool  # after what a thread is doing
    has_times: bool
    has_decimal_ids: bool


def dump_style(vm: HotSpot) -> DumpStyle:
    release = feature_release(vm)
    return DumpStyle(release >= 9, release >= 10, release >= 11, release >= 18)


def activity_of(vm: HotSpot, os_thread: int) -> str | None:
    """What the VM has noted in an OSThread, in the words of its thread dump."""
    state = vm.target.u32(os_thread + _state_offset(vm))
    return ACTIVITIES[state] if state < len(ACTIVITIES) else None


@per_vm
def _state_offset(vm: HotSpot) -> int:
    if state := vm.types.find("OSThread::_state"):
        return state.offset
    return vm.types.field("OSThread::_interrupted").offset - 4  # JDK 8 and 9 export only the next


def last_words(vm: HotSpot, java_thread: int) -> Row:
    """The last words of a JavaThread.

    Newer VMs note among them the class whose initialization it awaits.
    """
    end = java_thread + vm.types["JavaThread"].size
    return _TAIL.unpack(vm.target.read(end - _TAIL.size, _TAIL.size))


def handles_in_use(vm: HotSpot, storage: int) -> int:
    """How many handles an OopStorage has given out, the cleared weak ones included."""
    array = vm.target.word(storage + 8)
    count = bounded(vm.target.word(array + 8), _MAX_BLOCKS, "the size of an OopStorage")
    blocks = vm.target.array(array + 24, "Q", count)
    rows = vm.target.unpack_each(WORD, [block + _BLOCK_BITMAP for block in blocks])
    if not all(rows):
        raise Damaged("a block of JNI handles cannot be read")
    return sum(row[0].bit_count() for row in rows if row)
