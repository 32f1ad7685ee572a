"""How stale a frame is under generational ZGC, which mends a stack lazily, from its top down.

Each thread has a stack watermark, which the VM does not export. It is found by the two pointers
that lead back to its thread.
"""

from sa.hotspot.layouts.probing import words_at
from sa.hotspot.vm import HotSpot
from sa.target.memory import Row
from sa.types import per_vm

_STATE, _THREAD, _ITERATOR = 1, 4, 5  # words of a StackWatermark
_WORDS = 48
_OLD_WATERMARKS = 3  # pairs of a colour and an sp; the index of the newest follows them
_LOW_HALF = 0xFFFFFFFF


def frame_colour(vm: HotSpot, thread: int, sp: int) -> int | None:
    """The colour that was good when a frame was last mended; None if that cannot be told.

    An `sp` of 0 stands for any frame of the thread.
    """
    known = _known_offsets(vm)
    for offset in known or range(0, vm.types["JavaThread"].size, 8):
        (address,) = words_at(vm.target, thread + offset, 1) or (0,)
        head = words_at(vm.target, address, _THREAD + 1)
        # The state is the colour of its last start, and a bit that says whether that is done.
        if head and head[_THREAD] == thread and _is_colour((head[_STATE] & _LOW_HALF) >> 1):
            known[:] = [offset]
            return _colour_at(vm, thread, words_at(vm.target, address, _WORDS), sp)
    return None


@per_vm
def _known_offsets(vm: HotSpot) -> list[int]:
    """Where a thread points to its watermark, once that is found."""
    return []


def _colour_at(vm: HotSpot, thread: int, words: Row, sp: int) -> int | None:
    if not words:
        return None
    colour, is_done = divmod(int(words[_STATE]) & _LOW_HALF, 2)
    if is_done:
        return colour
    owner, last_mended = words_at(vm.target, words[_ITERATOR], 2) or (0, 0)
    if owner != thread or not sp:
        return None
    if sp <= last_mended:
        return colour
    for at in range(_ITERATOR + 1, _WORDS - 2 * _OLD_WATERMARKS):
        newest = words[at + 2 * _OLD_WATERMARKS] & _LOW_HALF
        if _is_colour(words[at]) and newest < _OLD_WATERMARKS:
            pairs = [words[at + 2 * each :][:2] for each in range(newest, -1, -1)]
            return next((int(old) for old, limit in pairs if not limit or sp <= limit), None)
    return None


def _is_colour(word: int) -> bool:
    """Whether a word can be one of ZGC's colours.

    Such a word has one of the four remapped bits, or on AArch64 three, and none above them.
    """
    return word >> 16 == 0 and (word >> 12).bit_count() in (1, 3) and not word & 0xF
