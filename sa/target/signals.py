"""The frame that Linux pushes for a signal handler: what the signal was, and where it struck."""

import signal
import struct
from typing import Literal, NamedTuple

from sa.errors import Damaged, Unreadable
from sa.target.arch import AARCH64, X86_64, Arch
from sa.target.memory import Memory
from sa.target.stack import Cpu

_SIGINFO = struct.Struct("<i4xi4xQ")
_FAULT_CODES: dict[int, str] = {
    signal.SIGILL: "ILL_ILLOPC ILL_ILLOPN ILL_ILLADR ILL_ILLTRP ILL_PRVOPC ILL_PRVREG ILL_COPROC",
    signal.SIGFPE: "FPE_INTDIV FPE_INTOVF FPE_FLTDIV FPE_FLTOVF FPE_FLTUND FPE_FLTRES FPE_FLTINV",
    signal.SIGSEGV: "SEGV_MAPERR SEGV_ACCERR SEGV_BNDERR SEGV_PKUERR",
    signal.SIGBUS: "BUS_ADRALN BUS_ADRERR BUS_OBJERR BUS_MCEERR_AR BUS_MCEERR_AO",
}
_SI_KERNEL = 0x80
_OTHER_CODES = {0: "SI_USER", -1: "SI_QUEUE", -6: "SI_TKILL", _SI_KERNEL: "SI_KERNEL"}
_X86_TRAP = struct.Struct("<152xQQ")  # after the registers: the error code, and the trap's number
_PAGE_FAULT, _WRITE, _FETCH = 14, 1 << 1, 1 << 4

Action = Literal["read", "write", "execute"]


class _Layout(NamedTuple):
    trampoline: bytes  # the code that a handler returns to, which calls rt_sigreturn
    info_offset: int  # from the stack pointer there
    registers_offset: int
    registers: list[str]


_LAYOUTS = {
    X86_64: _Layout(
        bytes.fromhex("48c7c00f0000000f05"),
        304,
        40,
        [
            *(f"r{n}" for n in range(8, 16)),
            "rdi",
            "rsi",
            "rbp",
            "rbx",
            "rdx",
            "rax",
            "rcx",
            "rsp",
            "rip",
            "eflags",
        ],
    ),
    AARCH64: _Layout(
        bytes.fromhex("681180d2010000d4"), 0, 312, [*(f"x{n}" for n in range(31)), "sp", "pc"]
    ),
}


class Signal(NamedTuple):
    """A signal, as the kernel described it to its handler."""

    number: int
    code: int  # above 0 for a fault, else it was sent
    detail: int  # the fault's address, or the sender's ids
    pc: int | None = None  # where it struck
    context: int | None = None  # the address at which the registers of that moment are saved

    @property
    def name(self) -> str:
        return signal_name(self.number)

    @property
    def code_name(self) -> str:
        faults = dict(enumerate(_FAULT_CODES.get(self.number, "").split(), 1))
        return (faults | _OTHER_CODES).get(self.code, str(self.code))

    @property
    def fault_address(self) -> int | None:
        return self.detail if self.code > 0 and self.number in _FAULT_CODES else None

    @property
    def is_without_address(self) -> bool:
        """Whether it is a fault whose `fault_address` means nothing."""
        return self.code == _SI_KERNEL

    @property
    def sender_pid(self) -> int | None:
        return self.detail & 0xFFFFFFFF if self.code <= 0 else None


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"


def parse_signal(siginfo: bytes) -> Signal:
    if len(siginfo) < _SIGINFO.size:
        raise Damaged("the description of a signal is cut short")
    return Signal(*_SIGINFO.unpack_from(siginfo))


def interrupted(memory: Memory, cpu: Cpu) -> tuple[Signal, Cpu] | None:
    """If the pc is where a handler returns to: the signal, and the state that it interrupted."""
    layout = _LAYOUTS[cpu.arch]
    try:
        if memory.read(cpu.pc, len(layout.trampoline)) != layout.trampoline:
            return None
    except Unreadable:
        return None
    start = cpu.sp + layout.registers_offset
    registers = {name: cpu.stack.word(start + 8 * n) for n, name in enumerate(layout.registers)}
    pc, info = registers[cpu.arch.pc], cpu.stack.data[cpu.sp + layout.info_offset - cpu.stack.low :]
    found = parse_signal(info)._replace(pc=pc, context=start)
    return found, Cpu(cpu.arch, cpu.stack, pc, registers, {})


def saved_registers(memory: Memory, arch: Arch, context: int) -> dict[str, int]:
    names = _LAYOUTS[arch].registers
    return dict(zip(names, memory.array(context, "Q", len(names)), strict=True))


def failed_action(memory: Memory, arch: Arch, fault: Signal) -> Action | None:
    if fault.pc is not None and fault.fault_address == fault.pc:
        return "execute"
    if arch is X86_64 and fault.context:
        error, trap = _X86_TRAP.unpack(memory.read(fault.context, _X86_TRAP.size))
        if trap == _PAGE_FAULT:
            return "execute" if error & _FETCH else "write" if error & _WRITE else "read"
    return None
