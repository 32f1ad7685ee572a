"""The newest frames of a thread that was caught running, and so has left no note of them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from sa.code.scopes import Scope
from sa.errors import Damaged
from sa.stacks.sites import STUB, Code, FrameSite, Sites
from sa.stacks.walk import Frame, Position, ReturnBarrier, Walker
from sa.target.lookahead import FROM_TABLE, CodePath, End, paths, tail_called
from sa.target.stack import Cpu

_MAX_HOPS = 8
_MAX_PATHS = 6
_DEOPT_HANDLER_SIZE = 24

# The frames that are between safepoints, and the position from which the usual walk goes on.
Start = tuple[list[Frame], Position | None]


def find_start(sites: Sites, walker: Walker, cpu: Cpu) -> Start | None:
    return next(_Search(sites, walker, cpu).starts(cpu, _MAX_HOPS), None)


def caller_by(path: CodePath, code: Code) -> Cpu:
    """The caller of an nmethod's frame, from where one path through its code ends."""
    if path.end == End.RETURN:
        return path.cpu
    # At a safepoint or a switch the frame is whole.
    return tail_called(path.cpu) if path.end == End.JUMP else caller_of_whole(path.cpu, code)


def caller_of_whole(cpu: Cpu, code: Code) -> Cpu:
    top = cpu.sp + code.frame_size
    return cpu.returned_to(cpu.load(top - 8), top, cpu.load(top - 16))


class _Search:
    """Each method yields the readings that pass every check, the best founded first."""

    def __init__(self, sites: Sites, walker: Walker, caught: Cpu) -> None:
        self._sites = sites
        self._target = sites.vm.target
        self._walker = walker
        self._caught = caught
        self._tried: set[tuple[int, int]] = set()

    def starts(self, cpu: Cpu, hops: int) -> Iterator[Start]:
        if not hops or cpu.pc <= 0 or (cpu.pc, cpu.sp) in self._tried:
            return
        self._tried.add((cpu.pc, cpu.sp))
        sites = self._sites
        with suppress(Damaged):
            if cpu.pc in sites.interpreter:
                yield from self._in_interpreter(cpu, hops - 1)
            elif not sites.is_generated(cpu.pc):
                yield from self._in_native_code(cpu, hops - 1)
            elif self._is_described(cpu, code := sites.code_at(cpu.pc)):
                yield from self._settled([], cpu)
            elif self._is_in_method(cpu.pc, code):
                yield from self._in_method(cpu, code)
            elif not (cpu.after_call and code.nmethod):
                yield from self._onwards(paths(self._target, cpu, code.range), hops - 1, code)

    def _is_described(self, cpu: Cpu, code: Code) -> bool:
        """Whether the VM itself could walk a frame at this pc."""
        if cpu.pc == self._sites.entry_return:
            return True
        if code.nmethod and cpu.pc in code.nmethod.deopt_handlers:
            return True
        return cpu.after_call and bool(code.nmethod) and cpu.pc in code.oop_maps

    def _is_in_method(self, pc: int, code: Code) -> bool:
        """Whether a pc is in the method proper: after the receiver's check, before the stubs."""
        if not (nmethod := code.nmethod) or code.frame_size <= 0:
            return False
        if any(0 <= pc - handler < _DEOPT_HANDLER_SIZE for handler in nmethod.deopt_handlers):
            raise Damaged("the frame is being deoptimized")
        return (nmethod.is_osr or nmethod.verified_entry <= pc) and pc < nmethod.stub_begin

    def _in_native_code(self, cpu: Cpu, hops: int) -> Iterator[Start]:
        from sa.target.unwind import Unwinder

        if cpu.after_call and not self._target.module_at(cpu.pc):
            return
        for step in Unwinder(self._target).steps(cpu):
            if self._sites.is_generated(step.cpu.pc):
                yield from self.starts(step.cpu, hops)
                return
        yield [], None

    def _in_interpreter(self, cpu: Cpu, hops: int) -> Iterator[Start]:
        found = paths(self._target, cpu, self._sites.interpreter)
        for end, there in found:
            # It goes on to the next bytecode, or calls a method that will return to it.
            is_call = end >= End.JUMP and tail_called(there).pc == FROM_TABLE
            if end == End.TABLE_JUMP or is_call:
                with suppress(Damaged):
                    yield from self._interpreted(there)
        yield from self._onwards(found, hops, None)

    def _interpreted(self, cpu: Cpu) -> Iterator[Start]:
        sites, layout, fp = self._sites, self._sites.layout, cpu.fp
        sender_sp = cpu.load(fp + layout.sender_sp)
        caller = cpu.returned_to(cpu.load(fp + 8), sender_sp, cpu.load(fp))
        is_unbuilt = any(fp + slot in cpu.written for slot in (0, layout.sender_sp, layout.method))
        if is_unbuilt or self._caught.sp > fp + layout.monitors:
            yield from self._settled([], caller)
            return
        frame = self._walker.frame_at(
            cpu.stack, Position(sites.interpreter.start, self._caught.sp, fp)
        )
        if fp == self._caught.fp and self._caught.pc in sites.interpreter:
            # The frame has the bytecode of the last call, and a register the present one.
            method = sites.method(frame.site.frames[0].method.address)
            bcp = self._caught.registers.get(layout.bcp_register, 0)
            if 0 <= bcp - method.const.code_address < method.const.code_size:
                frame = frame._replace(site=sites.at_bytecode(method.address, bcp))
        yield from self._settled([frame._replace(is_running=True)], caller)

    def _in_method(self, cpu: Cpu, code: Code) -> Iterator[Start]:
        found = paths(self._target, cpu, code.range, code.oop_maps)
        frame = Frame(self._site_ahead(cpu, code, found), cpu.stack, cpu.pc, cpu.sp, cpu.fp, True)
        for path in found[:_MAX_PATHS]:
            yield from self._settled([frame], caller_by(path, code))
        if not found:  # an endless loop without a safepoint
            yield from self._settled([frame], caller_of_whole(cpu, code))

    def _site_ahead(self, cpu: Cpu, code: Code, found: list[CodePath]) -> FrameSite:
        """The inlined calls that hold on every path, as only safepoints say where the code is."""
        debug, sites = code.debug, self._sites
        nmethod = debug.nmethod
        if not nmethod.is_osr and cpu.pc < nmethod.code_begin + nmethod.frame_complete_offset:
            return sites.in_method(code, 0)
        # With -XX:+DebugNonSafepoints, the end of each stretch of code has a description.
        exact = debug.pc_desc_at(cpu.pc + (not cpu.after_call), or_next=True)
        if exact and code.range.start + exact.pc_offset not in code.oop_maps:
            return sites.in_scopes(code, debug.scope(exact.scope_offset).chain(), exact)
        stops = [debug.pc_desc_at(path.cpu.pc) for path in found if path.end == End.STOP]
        descs = [desc for desc in stops if desc]
        chains = [debug.scope(desc.scope_offset).chain() for desc in descs]
        if not chains:
            before = [
                each for each in debug.pc_descs if each.pc_offset <= cpu.pc - code.range.start
            ]
            outermost = debug.scope(before[-1].scope_offset).chain()[-1] if before else None
            return sites.in_method(code, max(outermost.bci, 0) if outermost else None)
        depth = _shared_depth(chains) if len(chains) == len(found) else 1
        return sites.in_scopes(code, chains[0][-depth:], descs[0])

    def _onwards(self, found: list[CodePath], hops: int, stub: Code | None) -> Iterator[Start]:
        """Where code without a Java frame of its own leads."""
        for end, cpu in found[:_MAX_PATHS]:
            if stub and "exception" in stub.name.lower():
                # It takes the return address off the stack, or puts a handler in its place.
                slot = cpu.sp - 8
                for pc in (cpu.load(slot), slot in cpu.stack and cpu.stack.word(slot)):
                    yield from self._settled([], cpu.returned_to(pc, cpu.sp, cpu.fp))
            if end == End.RETURN or (end == End.JUMP and self._is_return_address(cpu.pc)):
                yield from self.starts(cpu._replace(after_call=True), hops)
            elif stub or end != End.TABLE_JUMP:
                caller = tail_called(cpu)
                # On its way into the interpreter an adapter moves the arguments. On its way to a
                # slow path it has not, and the register for the caller's sp is stale.
                is_onwards = end != End.JUMP or cpu.pc in self._sites.interpreter
                if stub and "adapters" in stub.name and is_onwards:
                    yield from self._settled([], self._before_adapter(cpu, caller))
                yield from self._settled([], caller)

    def _is_return_address(self, pc: int) -> bool:
        sites = self._sites
        if pc in sites.interpreter:
            return True
        return sites.is_generated(pc) and self._is_described(
            self._caught._replace(pc=pc, after_call=True), sites.code_at(pc)
        )

    def _before_adapter(self, cpu: Cpu, caller: Cpu) -> Cpu:
        sender_sp = cpu.registers.get(self._sites.layout.sender_sp_register, 0)
        return caller.returned_to(caller.pc, sender_sp if sender_sp >= cpu.sp else 0, cpu.fp)

    def _settled(self, frames: list[Frame], caller: Cpu) -> Iterator[Start]:
        """Go on from the caller, if it and its own caller are sound."""
        position = Position(caller.pc, caller.sp, caller.fp)
        try:
            above = list(islice(self._walker.frames(caller.stack, position), 2))
        except ReturnBarrier:
            yield frames, position
        except Damaged:
            return
        else:
            if above[0].site.kind != STUB:
                yield frames, position


def _shared_depth(chains: list[list[Scope]]) -> int:
    """How many of the outermost methods are the same, and were called from the same place."""
    calls = [
        [(scope.method_address, scope.caller and scope.caller.bci) for scope in reversed(chain)]
        for chain in chains
    ]
    levels = [len(set(level)) == 1 for level in zip(*calls, strict=False)]
    return [*levels, False].index(False)
