"""From one frame to the next. Each is checked before it is believed, so none is made up."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.layouts.frames import UPCALL_THREAD_OFFSET, upcall_data_fields
from sa.runtime.java_thread import Anchor
from sa.stacks.sites import COMPILED, DEOPTIMIZED, ENTRY, STUB, Code, FrameSite, Sites
from sa.target.stack import USER_ADDRESS, Stack

_RELATIVE = 1 << 24  # a pointer in a frame that is nearer to zero counts words from the frame
_SIGN = 1 << 63


class Chunk(Stack):
    """Frames of a virtual thread that lie in the heap. Their pointers are all relative."""

    end: int  # of its frames; the arguments of the oldest follow
    is_compressed: bool  # its references are narrow, whatever the frames say


class Frame(NamedTuple):
    """A physical frame. A compiled one may stand for several methods."""

    site: FrameSite
    stack: Stack
    pc: int
    sp: int  # before an adapter or an interpreted callee extended the frame
    fp: int
    is_running: bool = False  # it is between safepoints, where the VM describes no values

    def pointer(self, offset: int) -> int:
        """An address in a slot of an interpreted frame, or 0."""
        value = (self.stack.word(self.fp + offset) ^ _SIGN) - _SIGN
        return self.fp + 8 * value if value and abs(value) < _RELATIVE else value


class Position(NamedTuple):
    pc: int
    sp: int
    fp: int


class ReturnBarrier(Damaged):
    """The frame's caller has not been copied back from the heap, or else this is damage."""

    def __init__(self, position: Position) -> None:
        super().__init__(f"a frame returns to {position.pc:#x}, where no call is")
        self.sp = position.sp


def anchored(anchor: Anchor, stack: Stack) -> Position | None:
    """The newest Java frame that a thread noted when it left Java code, if it has any."""
    if not anchor.sp:
        return None
    return Position(anchor.pc or stack.word(anchor.sp - 8) & USER_ADDRESS, anchor.sp, anchor.fp)


class Walker:
    def __init__(self, sites: Sites, thread_address: int = 0) -> None:
        self._sites = sites
        self._layout = sites.layout
        self._thread_address = thread_address

    def frames(self, stack: Stack, position: Position | None) -> Iterator[Frame]:
        """The frames up to the thread's first or the end of the chunk, or else until `Damaged`."""
        floor = 0
        while position:
            frame = self.frame_at(stack, position)
            extent = frame.sp if frame.site.code else frame.fp
            if extent <= floor:
                raise Damaged(f"the frame at {extent:#x} does not lie above the one that it called")
            floor = extent
            yield frame
            position = self.caller(frame)

    def can_start(self, stack: Stack, position: Position) -> bool:
        """Whether the frame there and its caller are sound."""
        try:
            list(islice(self.frames(stack, position), 2))
        except Damaged as error:
            return isinstance(error, ReturnBarrier)
        return True

    def frame_at(self, stack: Stack, position: Position) -> Frame:
        pc, sp, fp = position
        sites, layout = self._sites, self._layout
        if pc in sites.interpreter:
            if not sp <= fp + layout.monitors:
                raise Damaged(f"the interpreted frame at {sp:#x} has no frame pointer")
            site = sites.at_bytecode(stack.word(fp + layout.method), stack.word(fp + layout.bcp))
            return Frame(site, stack, pc, sp, fp)
        site = sites.at_return(pc)
        if site.kind == DEOPTIMIZED and (code := site.code):
            pc = stack.word(sp + code.debug.nmethod.orig_pc_offset)
            site = sites.at_return(pc)
            if site.code is not code or site.kind != COMPILED:
                raise Damaged(f"the deoptimized frame at {sp:#x} has lost its place")
        if site.kind == STUB and site.code and site.code.frame_size <= 0:
            raise ReturnBarrier(position)
        if site.kind == COMPILED and sp & 15 and not isinstance(stack, Chunk):
            raise Damaged(f"the compiled frame at {sp:#x} is not aligned")
        return Frame(site, stack, pc, sp, fp)

    def caller(self, frame: Frame) -> Position | None:
        """The position of a frame's caller; None for the first frame of a thread or chunk."""
        site, stack, _, sp, fp, _ = frame
        if site.kind == ENTRY:
            wrapper = stack.word(fp + self._layout.call_wrapper)
            return self._saved_anchor(
                stack, wrapper + self._sites.vm.types["JavaCallWrapper"]["_anchor"].offset
            )
        if site.code is None:
            link, caller_sp = fp, frame.pointer(self._layout.sender_sp)
        elif site.kind in (COMPILED, STUB):
            caller_sp = sp + site.code.frame_size
            link = caller_sp - 16
        else:
            return self._saved_anchor(stack, self._upcall_data(frame, site.code))
        if not isinstance(stack, Chunk):
            return Position(stack.word(link + 8) & USER_ADDRESS, caller_sp, stack.word(link))
        end = caller_sp + 16 if site.code else frame.pointer(self._layout.locals) + 8
        return None if end >= stack.end else self.in_chunk(stack, link, caller_sp)

    def in_chunk(self, chunk: Chunk, link: int, sp: int) -> Position:
        """The frame whose frame pointer and pc are saved at `link`."""
        pc, fp = chunk.word(link + 8) & USER_ADDRESS, chunk.word(link)
        return Position(pc, sp, link + 8 * fp if pc in self._sites.interpreter else fp)

    def _saved_anchor(self, stack: Stack, address: int) -> Position | None:
        return anchored(Anchor.in_copy(self._sites.vm, stack, address), stack)

    def _upcall_data(self, frame: Frame, code: Code) -> int:
        vm, blob = self._sites.vm, code.blob
        for at in upcall_data_fields(vm, blob.header_size):
            data = frame.sp + vm.target.i32(blob.address + at)
            owner = data + UPCALL_THREAD_OFFSET
            if owner in frame.stack and frame.stack.bits(owner) == self._thread_address:
                return data
        raise Damaged(f"the upcall frame at {frame.sp:#x} does not name its thread")
