"""The decoders on made-up code: frames and register choices that a short run does not produce."""

import random
import struct

import pytest

from sa.code.machine import TRACKERS
from sa.code.prologue import decode_prologue
from sa.target.arch import AARCH64, PPC64LE, X86_64
from sa.target.disassembler import MachineInstruction, disassemble

ARCHES = [X86_64, AARCH64, PPC64LE]
BANG = b"\x89\x84\x24" + struct.pack("<i", -0x14000)
CLASS_BARRIER = bytes.fromhex("49ba0010203040500000 4180ba4101000005 0f8405000000 e900000100")
JUMP = b"\xe9\x10\x20\xf3\xff"


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def x86_prologues(size):
    def sub(amount):
        return b"\x48\x81\xec" + struct.pack("<I", amount)

    bangs = BANG * (1 + size // 4096)
    save = b"\x48\x89\xac\x24" + struct.pack("<I", size - 16)
    for code in (
        bangs + b"\x55" + sub(size - 16),
        bangs + b"\x55\x48\x8b\xec" + sub(size - 16),
        bangs + sub(size - 8) + save,
        sub(size - 8) + save,
    ):
        for whole in (code, CLASS_BARRIER + code):
            yield whole
            if whole[5:7] in (b"\xfe\xff", b"\0\0", b"\x40\x50") or size < 1 << 16:
                yield JUMP + whole[5:]


def aarch64_prologues(size):
    start, push = [0xD503201F, 0xD14053E9, 0xF900013F], 0xA9BF7BFD
    if size < 528:
        yield words(*start, 0xD10003FF | size << 10, 0xA9007BFD | (size - 16) // 8 << 15)
    elif size < 4112:
        yield words(*start, push, 0x910003FD, 0xD10003FF | size - 16 << 10)
    else:
        low, high = (size - 16) & 0xFFFF, (size - 16) >> 16
        yield words(*start, push, 0xD2800008 | low << 5, 0xF2A00008 | high << 5, 0xCB2863FF)


def ppc64_prologues(size):
    mflr, save = 0x7E8802A6, 0xFA810010
    if size <= 0x8000:
        yield words(mflr, save, 0xF8210001 | -size & 0xFFFC)
    else:
        high, low = -size >> 16 & 0xFFFF, -size & 0xFFFF
        yield words(mflr, save, 0x3C000000 | high, 0x60000000 | low, 0x7C21016A)


@pytest.mark.parametrize(
    ("arch", "prologues", "body"),
    [
        (X86_64, x86_prologues, b"\x48\x83\xec\x10\xc3"),
        (AARCH64, aarch64_prologues, words(0xAA0103E0, 0xD10043FF)),
        (PPC64LE, ppc64_prologues, words(0x60000000, 0xF821FFF1)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_frames_of_any_size(arch, prologues, body):
    choose = random.Random(1)
    for _ in range(200):
        size = 16 * choose.randrange(2, 1 << choose.randrange(2, 14))
        for code in prologues(size):
            prologue = decode_prologue(arch, code + body, 0x1000)
            assert (prologue.stack_bytes, prologue.code_bytes) == (size, len(code)), code.hex()


@pytest.mark.parametrize("arch", ARCHES, ids=lambda arch: arch.name)
def test_any_bytes_can_be_decoded(arch):
    choose = random.Random(2)
    for size in (0, 1, 5, 4095, 4096, 4097, 60_001):
        code = choose.randbytes(size)
        decode_prologue(arch, code, 0x1000)
        tracker = TRACKERS[arch](0, lambda address: None)
        effects = list(tracker.run(disassemble(arch, code, 0x1000)))
        ends = [0x1000, *(effect.instruction.end for effect in effects)]
        assert [effect.instruction.address for effect in effects] == ends[:-1]
        assert ends[-1] == 0x1000 + size


def bumps(*lines):
    """The addresses that some x86 code bumps. Each instruction is one byte, from address 0."""
    code = [MachineInstruction(at, 1, *line.partition(" ")[::2]) for at, line in enumerate(lines)]
    effects = TRACKERS[X86_64](0, lambda address: None).run(code)
    return [sorted(effect.memory.offsets) for effect in effects if effect.is_bump]


def test_a_bump_is_followed_through_branches_and_spills():
    assert bumps(
        "movabs rdi, 0x1000",
        "mov qword ptr [rsp + 8], rdi",
        "mov esi, 0x10",
        "je 5",
        "mov esi, 0x20",
        "mov rdi, qword ptr [rsp + 8]",
        "mov rax, qword ptr [rdi + rsi]",
        "lea rax, [rax + 1]",
        "mov qword ptr [rdi + rsi], rax",
    ) == [[0x1010, 0x1020]]


@pytest.mark.parametrize("spoiler", ["xor edi, edi", "call 0x9000", "pop rdi", "xchg rax, rdi"])
def test_a_register_that_was_overwritten_proves_nothing(spoiler):
    assert bumps("movabs rdi, 0x1000", "nop", "inc dword ptr [rdi]") == [[0x1000]]
    assert bumps("movabs rdi, 0x1000", spoiler, "inc dword ptr [rdi]") == []


def test_a_copy_is_no_bump():
    load = ("movabs rdi, 0x1000", "mov eax, dword ptr [rdi]")
    assert bumps(*load, "mov dword ptr [rdi], eax") == []
    assert bumps(*load, "add eax, 2", "mov dword ptr [rdi + 4], eax") == []
