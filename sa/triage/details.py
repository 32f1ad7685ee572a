"""The details of a crash: registers, the instruction, its address, source lines and events."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from sa.errors import Damaged, withhold_notices
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread, killed_thread
from sa.stacks.results import JavaFrame, NativeFrame
from sa.target.disassembler import UNKNOWN, MachineInstruction, disassemble
from sa.target.signals import saved_registers
from sa.target.source_lines import LineTable
from sa.triage.access import FaultState
from sa.triage.crash import Crash
from sa.triage.last_events import related_events
from sa.triage.pointees import Pointees
from sa.triage.recursion import recursions_in

_LONGEST_INSTRUCTION = 15
_MAX_LINES = 100  # places in the code; each may cost the line table of a large source file


def with_details(vm: HotSpot, crash: Crash) -> Crash:
    """What the target does not hold stays None, and leaves the answer whole."""
    crash = replace(crash, recursions=recursions_in(crash.frames))
    crash = replace(crash, related_events=related_events(crash))
    with withhold_notices():
        crash = replace(crash, frames=list(_with_lines(vm, crash)))
        with suppress(Damaged):
            crash = _with_registers(vm, crash)
    return crash


def _with_registers(vm: HotSpot, crash: Crash) -> Crash:
    arch, signal = vm.target.arch, crash.signal_info
    if not (values := _register_values(vm, crash)):
        return crash
    pc, pointees = values[arch.pc], Pointees(vm, values[arch.sp])
    instruction = access = None
    if signal and signal.sender_pid is None:
        instruction = _instruction_at(vm, pc)
        stack = crash.thread and (crash.thread.carrier or crash.thread)
        thread = JavaThread(vm, stack.address or 0) if stack and stack.kind == "platform" else None
        with suppress(Damaged):
            access = FaultState(vm, signal, values, instruction, thread).access(pointees)
    registers = [pointees.register(name, value) for name, value in values.items()]
    return replace(crash, pc=pc, registers=registers, instruction=instruction, access=access)


def _register_values(vm: HotSpot, crash: Crash) -> dict[str, int] | None:
    """As the kernel saved them for the handler or, if none ran, for the core."""
    arch, signal = vm.target.arch, crash.signal_info
    if signal and signal.context:
        return arch.general(saved_registers(vm.target, arch, signal.context))
    killed = killed_thread(vm)
    if signal and killed and killed.registers:
        return arch.general(killed.registers.named)
    return None


def _instruction_at(vm: HotSpot, pc: int) -> MachineInstruction | None:
    code = b""
    with suppress(Damaged):  # it may be the last that can be read
        for at in range(pc, pc + _LONGEST_INSTRUCTION):
            code += vm.target.read(at, 1)
    found = next(disassemble(vm.target.arch, code, pc), None)
    is_cut_off = found and found.mnemonic == UNKNOWN and len(code) < _LONGEST_INSTRUCTION
    mapping = vm.target.mapping_at(pc)
    return found if mapping and "x" in mapping.permissions and not is_cut_off else None


def _with_lines(vm: HotSpot, crash: Crash) -> Iterator[JavaFrame | NativeFrame]:
    table_of = cache(LineTable)
    known: dict[int, NativeFrame] = {}
    # All but the newest frame, and one that a signal interrupted, are at a return address.
    is_exact = crash.signal is not None
    for frame in crash.frames:
        if isinstance(frame, JavaFrame) or frame.signal or not frame.library:
            yield frame
        else:
            pc = frame.pc - (not is_exact)
            if pc not in known and len(known) < _MAX_LINES:
                module = vm.target.module_at(pc)
                file, line = (module and table_of(module).at(pc)) or (None, None)
                known[pc] = frame._replace(source_file=file, line=line)
            yield known.get(pc, frame)
        is_exact = isinstance(frame, NativeFrame) and frame.signal is not None
