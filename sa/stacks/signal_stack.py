"""A thread in a signal handler that runs on a stack of its own, as Go's libraries arrange."""

from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.runtime.java_thread import JavaThread
from sa.target.arch import Registers
from sa.target.guards import LARGE_FRAME, readable_part, stack_in_use
from sa.target.signals import saved_registers
from sa.target.stack import Cpu, Stack
from sa.target.unwind import Unwinder, UnwindStep


class SignalHandler(NamedTuple):
    """The frames on that stack, and what they interrupted."""

    steps: list[UnwindStep]  # the last is the kernel's
    interrupted: Registers


def handler_of(thread: JavaThread, registers: Registers) -> SignalHandler | None:
    """None unless these registers lead to a signal that struck on the thread's own stack."""
    target, arch, steps = thread.vm.target, thread.vm.target.arch, []
    own_stack = range(thread.stack_base - thread.stack_size - LARGE_FRAME, thread.stack_base)
    with suppress(Damaged):
        if span := stack_in_use(target, registers, 0):
            stack = Stack(span[0], readable_part(target, *span))
            for step in Unwinder(target).steps(Cpu.of(arch, stack, registers)):
                steps.append(step)
                if step.signal and step.signal.context:
                    saved = saved_registers(target, arch, step.signal.context)
                    if (sp := saved[arch.sp]) in own_stack:
                        return SignalHandler(
                            steps, Registers(saved[arch.pc], sp, saved[arch.fp], saved)
                        )
    return None
