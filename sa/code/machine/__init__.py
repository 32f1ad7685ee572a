"""What machine code does, found by following the values that its registers must hold."""

from sa.code.machine.aarch64 import AArch64
from sa.code.machine.ppc64 import Ppc64
from sa.code.machine.tracker import THREAD, Effect, Tracker, Value
from sa.code.machine.x86 import X86
from sa.target.arch import AARCH64, PPC64LE, X86_64, Arch

__all__ = ["THREAD", "TRACKERS", "Effect", "Tracker", "Value"]

TRACKERS: dict[Arch, type[Tracker]] = {X86_64: X86, AARCH64: AArch64, PPC64LE: Ppc64}
