"""From the copy of one thread to its physical frames, and those of the thread that it carries."""

from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import Damaged
from sa.runtime.java_thread import JavaThread
from sa.stacks.capture import ThreadCopy
from sa.stacks.continuations import ENTER, YIELD
from sa.stacks.sites import Sites
from sa.stacks.walk import Frame, Position, ReturnBarrier, Walker, anchored
from sa.target.stack import Cpu, Stack

SWITCHING = "it was caught while its frames were moving to or from the heap"


class Walk(NamedTuple):
    """Physical frames, and why the rest of them is missing."""

    frames: list[Frame]
    problem: str | None = None


def collect(frames: Iterator[Frame]) -> Walk:
    found: list[Frame] = []
    try:
        found.extend(frames)
    except Damaged as error:
        return Walk(found, error.cause)
    return Walk(found)


def walk_thread(sites: Sites, thread: JavaThread, copy: ThreadCopy) -> tuple[Walk, Walk | None]:
    """The thread's own frames, and those of the virtual thread that it carries."""
    walker = Walker(sites, thread.address)
    stack, continuation = copy.stack, copy.continuation
    frames: list[Frame] = []
    try:
        if stack is not None:
            frames, position = _start(sites, walker, thread, copy, stack)
            if continuation and _is_switching(walker, thread, stack, frames, position):
                raise Damaged(SWITCHING)
            frames.extend(walker.frames(stack, position))
        elif thread.state == "in_Java":
            raise Damaged("it is running, and its registers are not known")
    except ReturnBarrier as barrier:
        if not (continuation and stack):
            return Walk(frames, barrier.cause), None
        older = collect(continuation.frames(walker))
        carrier = collect(continuation.carrier_frames(sites, walker, stack, barrier.sp))
        return carrier, Walk(frames + older.frames, older.problem)
    except Damaged as error:
        return _split(Walk(frames, error.cause), copy, walker)
    return _split(Walk(frames), copy, walker)


def _is_switching(
    walker: Walker, thread: JavaThread, stack: Stack, frames: list[Frame], start: Position | None
) -> bool:
    """Then some frames of the virtual thread may be in both places, or in neither."""
    if not thread.state.startswith("in_Java") or not (frames or start):
        return False
    try:
        newest = frames[0] if frames else next(walker.frames(stack, start))
    except ReturnBarrier:
        return True
    return any(
        each.name in (ENTER, YIELD) and each.class_name.endswith(".Continuation")
        for each in newest.site.frames[:1]
    )


def _split(walk: Walk, copy: ThreadCopy, walker: Walker) -> tuple[Walk, Walk | None]:
    if not copy.continuation:
        return walk, None
    names = [frame.site.frames[0].name if frame.site.frames else "" for frame in walk.frames]
    entry = names.index(ENTER) if ENTER in names else -1
    if entry < 0 and walk.problem:  # it broke off before the carrier's frames
        return Walk([], walk.problem), walk
    carrier = Walk(walk.frames[entry + 1 :], walk.problem)
    if any(names[: max(entry, 0)]):
        return carrier, Walk(walk.frames[:entry])
    # It is being mounted or unmounted, and all its frames are in the heap.
    return carrier, collect(copy.continuation.frames(walker))


def _start(
    sites: Sites, walker: Walker, thread: JavaThread, copy: ThreadCopy, stack: Stack
) -> tuple[list[Frame], Position | None]:
    if thread.deoptimizing:
        raise Damaged("its newest frames are being rebuilt for a deoptimization")
    noted = anchored(copy.anchor, stack) if copy.anchor else None
    registers, state = copy.registers, thread.state
    if registers is None or registers.sp not in stack:
        return [], noted
    if state.startswith("in_Java"):
        # C1 leaves a note for some calls that are no safepoints, such as a contended unlock.
        is_unnoted = not noted or bool(copy.continuation) or not walker.can_start(stack, noted)
        is_unnoted |= sites.is_generated(registers.pc)
    else:  # the note is also clear for a moment in the VM, around a call of Java code from there
        has_called_java = sites.entry_return.to_bytes(8, "little") in stack.data
        is_unnoted = not noted and state.startswith("in_vm") and has_called_java
    if is_unnoted:
        from sa.stacks.running import find_start  # it loads the disassembler

        if start := find_start(sites, walker, Cpu.of(sites.vm.target.arch, stack, registers)):
            return start
        if not noted:
            raise Damaged(f"it was caught at {registers.pc:#x}, where its frame cannot be made out")
    return [], noted
