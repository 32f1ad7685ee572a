"""The roots that threads have, from the copies of their stacks. The VM runs again by then."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sa.code.blob import NMethod
from sa.errors import Damaged
from sa.gc.registry import collector_of
from sa.graph.roots import NO_FRAME, RootKind, Roots
from sa.heap.class_ties import ClassTies
from sa.heap.pointers import Pointers
from sa.heap.root_copy import RootCopy, ThreadHandles, as_words, read_constants
from sa.heap.shapes import Shapes
from sa.hotspot.vm import HotSpot
from sa.stacks.capture import ThreadCopy
from sa.stacks.results import JavaFrame
from sa.stacks.sites import STUB, Code, FrameSite, Sites
from sa.stacks.thread_objects import thread_fields
from sa.stacks.thread_walk import Walk, walk_thread
from sa.stacks.values import Form, FrameContext, frame_values
from sa.stacks.walk import Chunk, Frame

# These stubs run between a call and its callee, so only their frames hold the arguments.
_CALL_STUBS = ("resolve_", "wrong_method", "ic_miss")


class RootThread(NamedTuple):
    """A platform or virtual thread that roots name."""

    object_address: int  # of its java.lang.Thread; 0 while it attaches
    frames: tuple[JavaFrame, ...]  # innermost first, and without their modules
    tid: int | None = None

    def label(self, frozen: HotSpot) -> str:
        """The thread's name, as a thread dump gives it."""
        with suppress(Damaged):
            fields = thread_fields(frozen)
            if address := self.object_address:
                return fields.name(address) or f"#{fields.id(address)}"
        return f"thread {self.tid}"


class CodeTies:
    """What a frame keeps alive by the code that it runs: its classes, and its constants."""

    def __init__(
        self,
        sites: Sites,
        shapes: Shapes,
        classes: ClassTies,
        copy: RootCopy,
        are_in_place: Callable[[], bool],
    ) -> None:
        self.sites = sites
        self._shapes, self._classes, self._are_in_place = shapes, classes, are_in_place
        self._constants = copy.constants
        self._lasting = set((classes.mirrors - classes.mortal_mirrors).tolist())

    def kind_of(self, frame: JavaFrame) -> int:
        """The kind of the class that holds a frame's method."""
        return self._shapes.kind_of.get(self.sites.method(frame.method.address).holder.address, 0)

    def mirrors(self, site: FrameSite) -> list[int]:
        """The Class of the holder of each method at a site; 0 for one that is never unloaded."""
        return [int(self._classes.mortal_mirrors[self.kind_of(frame)]) for frame in site.frames]

    def constants(self, code: Code) -> dict[int, int]:
        """The constants of some code, by slot.

        The pause cannot know the code that only parked virtual threads are in.
        """
        if (start := code.range.start) not in self._constants:
            read = read_constants(self.sites.vm, code)
            self._constants[start] = read if self._are_in_place() else {}
        return self._constants[start]

    def mortal_constants(self, codes: Iterable[Code]) -> set[int]:
        return {each for code in codes for each in self.constants(code).values()} - self._lasting


class _Row(NamedTuple):
    word: int  # as it is stored, at full width
    kind: RootKind
    thread: int
    depth: int
    is_guess: bool  # it may be stale, as the VM was not looking
    may_be_number: bool


class ThreadRoots:
    """The roots that the threads hold. `problems` names the stacks that are not whole."""

    def __init__(
        self,
        frozen: HotSpot,
        shapes: Shapes,
        pointers: Pointers,
        copy: RootCopy,
        code: CodeTies | None,
    ) -> None:
        self._vm, self._model, self._code = frozen, shapes.model, code
        self._reserved = collector_of(shapes.vm).reserved
        self.threads: list[RootThread] = []
        self.problems: list[str] = []
        self._rows: list[_Row] = []
        self._resolved: list[tuple[int, RootKind, int, int]] = []
        self._codes: dict[int, Code] = {}  # of the frames, by where each starts
        self._moved: dict[int, int] = {}  # of the thread at hand
        for index, (thread, handles) in enumerate(
            zip(copy.stacks.copies, copy.handles, strict=True)
        ):
            self._add_thread(thread, handles, copy.stacks.walks.get(index))
        words, kinds, threads, depths, guesses, numbers = _columns(self._rows, len(_Row._fields))
        stored = Roots.of(kinds, pointers.outside(as_words(words)), threads, depths, guesses)
        is_object = ~np.array(numbers, np.bool_) | pointers.are_objects(shapes, stored.objects)
        addresses, kinds, threads, depths = _columns(self._resolved, 4)
        resolved = Roots.of(kinds, as_words(addresses), threads, depths)
        self.roots = Roots.joined([stored.select(is_object), resolved])

    def is_code_intact(self, vm: HotSpot) -> bool:
        """Whether no frame's nmethod has made room for another since the pause."""
        nmethods = [code.nmethod for code in self._codes.values() if code.nmethod]
        ids = NMethod.rows(vm, [each.address for each in nmethods], NMethod.compile_id)
        return ids == [(each.compile_id,) for each in nmethods]

    def _add_thread(
        self, copy: ThreadCopy, handles: ThreadHandles, walks: tuple[Walk, Walk | None] | None
    ) -> None:
        self._moved = handles.moved
        if not walks and self._code and copy.thread and copy.anchor:
            walks = walk_thread(self._code.sites, copy.thread, copy)
        own, carried = walks or (Walk([]), None)
        self._add_stack(
            copy, copy.object_address, own._replace(problem=copy.problem or own.problem)
        )
        for kind, words in handles.by_kind:
            self._add(filter(self._reserved.__contains__, words), kind, may_be_number=True)
        if carried:
            self._add_stack(copy, copy.virtual_thread, carried)
        newest = (carried or own).frames[:1]
        self._add_guesses(_loose_words(copy, newest), 0 if self.threads[-1].frames else NO_FRAME)

    def _add_stack(self, copy: ThreadCopy, address: int, walk: Walk) -> None:
        methods = tuple(each for frame in walk.frames for each in frame.site.frames)
        self.threads.append(thread := RootThread(address, methods, copy.tid))
        self._add_resolved([address], RootKind.THREAD, NO_FRAME)
        problem, depth, callee = walk.problem, 0, None
        for frame in walk.frames:
            try:
                if self._code and frame.site.frames:
                    self._add_frame(
                        self._code, FrameContext(self._code.sites, 0, frame, callee), depth
                    )
            except Damaged as error:
                lost = f"the values of {frame.site.frames[0]} cannot be read: {error.cause}"
                problem = problem or lost
            depth, callee = depth + len(frame.site.frames), frame
        if problem:
            self.problems.append(
                f'the stack of "{thread.label(self._vm)}" is incomplete: {problem}'
            )

    def _add_frame(self, ties: CodeTies, context: FrameContext, depth: int) -> None:
        frame, values = context.frame, frame_values(context)
        for inner, mirror in enumerate(ties.mirrors(frame.site)):
            self._add_resolved([mirror], RootKind.FRAME, depth + inner)
        constants = ties.constants(code) if (code := frame.site.code) else {}
        if code and code.range.start not in self._codes:
            self._codes[code.range.start] = code
            self._add_resolved(constants.values(), RootKind.CODE, depth)
        is_compressed = isinstance(frame.stack, Chunk) and frame.stack.is_compressed
        for address, form, inner in values.holdings():
            if form == Form.CONSTANT:
                self._add_resolved([constants.get(address, 0)], RootKind.FRAME, depth + inner)
            elif form == Form.UNKNOWN:
                self._add_guesses([values.bits_at(address)], depth)
            else:
                word = values.bits_at(address)
                word = self._widened(word) if form == Form.NARROW or is_compressed else word
                is_operand = form == Form.OPERAND
                self._add([word], RootKind.FRAME, depth + inner, frame.is_running, is_operand)

    def _add_guesses(self, words: list[int], depth: int) -> None:
        """Words of which the VM does not say which are references, or how wide."""
        if self._model.compressed_oops:
            words = words + [self._widened(half) for w in words for half in divmod(w, 1 << 32)]
        self._add(set(words), RootKind.FRAME, depth, is_guess=True)

    def _widened(self, word: int) -> int:
        narrow = word & 0xFFFFFFFF
        return narrow and self._model.oop_base + (narrow << self._model.oop_shift)

    def _add(
        self,
        words: Iterable[int],
        kind: RootKind,
        depth: int = NO_FRAME,
        is_guess: bool = False,
        may_be_number: bool = False,
    ) -> None:
        thread, moved = len(self.threads) - 1, self._moved
        self._rows += (
            _Row(moved.get(word, word), kind, thread, depth, is_guess, is_guess or may_be_number)
            for word in words
            if word >> 16  # below lie null, and the return address of a subroutine
        )

    def _add_resolved(self, addresses: Iterable[int], kind: RootKind, depth: int) -> None:
        self._resolved += ((each, kind, len(self.threads) - 1, depth) for each in addresses if each)


def _loose_words(copy: ThreadCopy, newest: list[Frame]) -> list[int]:
    """What a thread holds in no frame that the VM describes: in registers, and in stubs."""
    if not (copy.thread and copy.stack):
        return []
    words: list[int] = []
    if copy.registers and copy.thread.state.startswith("in_Java"):
        words += copy.registers.named.values()
        words += (
            word for frame in newest for word in copy.stack.words(copy.registers.sp, frame.sp)
        )
    for frame in newest:
        stub = frame.site.code if frame.site.kind == STUB else None
        if stub and any(name in stub.name for name in _CALL_STUBS):
            words += frame.stack.words(frame.sp, frame.sp + stub.frame_size)
    return words


def _columns(rows: Iterable[tuple[int, ...]], count: int) -> Iterator[tuple[int, ...]]:
    return iter(list(zip(*rows, strict=True)) or [()] * count)
