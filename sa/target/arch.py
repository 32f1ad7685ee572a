"""The processors that can be read, and the order in which Linux saves their registers."""

import struct
from typing import NamedTuple

from sa.errors import BadTarget, Damaged


class Registers(NamedTuple):
    pc: int
    sp: int
    fp: int
    named: dict[str, int]


class Arch(NamedTuple):
    name: str
    elf_machine: int
    register_names: tuple[str, ...]  # as in NT_PRSTATUS, for ptrace and cores alike
    pc: str
    sp: str
    fp: str
    relative_relocation: int  # the number of R_*_RELATIVE
    status_size: int  # of a whole NT_PRSTATUS

    @property
    def registers_size(self) -> int:
        return 8 * len(self.register_names)

    def registers(self, saved: bytes) -> Registers:
        if len(saved) < self.registers_size:
            raise Damaged(f"{len(saved)} bytes are too few for the registers of {self.name}")
        values = struct.unpack_from(f"<{len(self.register_names)}Q", saved)
        named = dict(zip(self.register_names, values, strict=True))
        return Registers(named[self.pc], named[self.sp], named[self.fp], named)

    def general(self, named: dict[str, int]) -> dict[str, int]:
        """The registers that a debugger shows, in its order, as far as they are known."""
        shown = _X86_64_SHOWN if self.name == "x86_64" else self.register_names
        if not any(value for name, value in named.items() if name not in (self.sp, self.pc)):
            shown = (self.sp, self.pc)  # they are from `registers_at`
        return {name: named[name] for name in shown if name in named}

    def registers_at(self, sp: int, pc: int) -> Registers:
        """Of a thread that sleeps, whose other registers are unknown and stand as 0."""
        named = dict.fromkeys(self.register_names, 0) | {self.sp: sp, self.pc: pc}
        return Registers(pc, sp, named[self.fp], named)


_X86_64_NAMES = (
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss "
    "fs_base gs_base ds es fs gs"
)
_X86_64_SHOWN = (
    *("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp"),
    *(f"r{n}" for n in range(8, 16)),
    *("rip", "eflags"),
)
_AARCH64_NAMES = (*(f"x{n}" for n in range(31)), "sp", "pc", "pstate")
_PPC64_NAMES = (*(f"r{n}" for n in range(32)), "nip", "msr", "orig_r3", "ctr", "link", "xer", "ccr")

X86_64 = Arch("x86_64", 62, tuple(_X86_64_NAMES.split()), "rip", "rsp", "rbp", 8, 336)
AARCH64 = Arch("aarch64", 183, _AARCH64_NAMES, "pc", "sp", "x29", 1027, 392)
PPC64LE = Arch("ppc64le", 21, _PPC64_NAMES, "nip", "r1", "r1", 22, 504)


def arch_of(elf_machine: int) -> Arch:
    for arch in (X86_64, AARCH64, PPC64LE):
        if arch.elf_machine == elf_machine:
            return arch
    raise BadTarget(
        f"the target is for another processor (ELF machine {elf_machine})",
        "sa reads x86-64, AArch64 and PPC64LE.",
    )
