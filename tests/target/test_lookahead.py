"""Following code forwards, on hand-assembled prologues and epilogues and on random bytes."""

import random
import struct

import pytest

from sa.errors import Unreadable
from sa.target.arch import AARCH64, X86_64
from sa.target.demangle import demangle
from sa.target.lookahead import End, paths
from sa.target.memory import Memory
from sa.target.stack import Cpu, Stack

CODE, SP = 0x10000, 0x7000
STACK = Stack(SP - 256, struct.pack("<64Q", *(0xA000 + n for n in range(-32, 32))))


class Code(Memory):
    def __init__(self, code):
        self.code = code.ljust(4096, b"\xf4")

    def read(self, address, size):
        if not CODE <= address <= CODE + len(self.code) - size:
            raise Unreadable(address, size)
        return self.code[address - CODE :][:size]


def follow(arch, code, **registers):
    cpu = Cpu(arch, STACK, CODE, {arch.sp: SP, arch.fp: 0xF0, **registers}, {})
    return paths(Code(code), cpu, range(CODE, CODE + len(code)))


@pytest.mark.parametrize(
    ("arch", "code", "caller"),
    [
        # push rbp; sub rsp, 32; call; add rsp, 32; pop rbp; ret
        (X86_64, "55 4883ec20 e800100000 4883c420 5d c3", (0xA000, SP + 8, 0xF0)),
        (X86_64, "4883c420 5d c3", (0xA005, SP + 48, 0xA004)),
        # stp x29, x30, [sp, #-16]!; bl; ldp x29, x30, [sp], #16; ret
        (AARCH64, "fd7bbfa9 00040094 fd7bc1a8 c0035fd6", (0xB000, SP, 0xF0)),
        # ldp x29, x30, [sp, #32]; add sp, sp, #48; ret
        (AARCH64, "fd7b42a9 ffc30091 c0035fd6", (0xA005, SP + 48, 0xA004)),
    ],
)
def test_the_caller_is_found_from_before_and_inside_a_frame(arch, code, caller):
    ((end, cpu),) = follow(arch, bytes.fromhex(code), x30=0xB000)
    assert (end, (cpu.pc, cpu.sp, cpu.fp)) == (End.RETURN, caller)


@pytest.mark.parametrize("arch", [X86_64, AARCH64], ids=lambda arch: arch.name)
def test_random_bytes_end_without_an_error(arch):
    chance = random.Random(7)
    found = [path for _ in range(300) for path in follow(arch, chance.randbytes(256))]
    assert found and all(path.cpu.stack is STACK for path in found)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZNK6Method4nameEv", "Method::name"),
        ("_ZN7CompileC2EP5ciEnv", "Compile::Compile"),
        ("_ZN10JavaThread17thread_main_innerEv.part.0", "JavaThread::thread_main_inner"),
        ("_ZN13GrowableArrayIiE4growEi", "GrowableArray<int>::grow"),
        ("_ZN6Events5_logsE", "Events::_logs"),
        ("_Z99short", "_Z99short"),
        ("start_thread", "start_thread"),
    ],
)
def test_demangling(symbol, name):
    assert demangle(symbol) == name
