"""Crashes in native code: registers, addresses and frames against hs_err and gdb."""

import gzip
import json
import re
import shutil

import pytest

import sa
from sa.stacks.results import NativeFrame
from sa.target import elf
from sa.target.disassembler import MachineInstruction
from sa.target.operands import memory_operands
from sa.target.symbol_files import jump_targets
from sa.triage.recursion import Recursion, folded, recursions_in
from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.doomed import SECRET, build_library, doom
from tests.harness.java import PROGRAMS, ROOT
from tests.harness.rest import resting
from tests.harness.triage import gdb, triage, values_of

SOURCE = (PROGRAMS / "doomed.c").read_text().splitlines()
NOWHERE = 0x7654321000


@pytest.fixture(scope="module")
def library(scratch):
    return build_library(scratch())


@pytest.fixture
def die(library, tmp_path):
    yield lambda jdk, how, *flags: doom(jdk, how, library, tmp_path, flags)
    shutil.rmtree(tmp_path)


@pytest.fixture(params=sorted({vms.WANTED[0], vms.WANTED[-1]}), ids=lambda it: f"jdk{it}")
def some_jdk(request):
    return vms.jdk(request.param)


def line_of(text):
    return next(number for number, line in enumerate(SOURCE, 1) if text in line)


def registers_in(text):
    return {name: int(it, 16) for name, it in re.findall(r"^(\w+) +(0x\w+) ", text, re.M)}


def test_a_field_of_a_null_pointer(jdk, die):
    crashed = die(jdk, "null")
    ours, report = triage(crashed)
    access, registers = ours["access"], {each["name"]: each for each in ours["registers"]}
    assert (access["kind"], access["action"], access["offset"]) == ("null", "read", 24)
    assert "+ 0x18]" in ours["instruction"]["text"]
    assert [(each["symbol"], each["file"], each["line"]) for each in ours["frames"][:2]] == [
        ("look_up", "doomed.c", line_of("the null field")),
        ("Java_Doomed_nullField", "doomed.c", line_of("return look_up")),
    ]
    assert registers["rdi"]["text"] == registers["rsi"]["text"] == SECRET
    assert registers["rsi"]["points_to"] == "object of java.lang.String"
    assert registers["rsp"]["points_to"].startswith('stack of thread "doomed"')
    assert registers["rip"]["points_to"].startswith("look_up in libdoomed.so")
    for name in re.findall(r"^(R\w+) ?=\w+ is a thread", report, re.M):
        assert registers[name.lower()]["points_to"] == 'thread "doomed"'
    for each in ours["related_events"]:
        assert "oading class" not in each["text"] and "Compilation" not in each["ring"]
    loaded = [each for each in ours["events"] if "libdoomed.so" in each["text"]]
    assert all(each in ours["related_events"] for each in loaded)


def test_a_stack_overflow_that_leaves_no_hs_err(jdk, die):
    crashed = die(jdk, "overflow")
    ours = answer("info", crashed.core)["crash"]
    assert not crashed.hs_err.exists()
    theirs = gdb(jdk, crashed.core, "info registers", "bt 3", "frame function Java_Doomed_recurse")
    assert values_of(ours).items() <= registers_in(theirs).items()
    assert ours["stack_overflow"] and ours["access"]["kind"] == "stack_guard"
    names = [each.get("symbol") or each.get("name") for each in ours["frames"]]
    depth = int(re.search(r"#(\d+) .* in Java_Doomed_recurse", theirs)[1])
    assert names[depth : depth + 3] == ["Java_Doomed_recurse", "recurse", "main"]
    assert ours["recursions"] == [{"start": 0, "length": 2, "times": depth // 2}]
    callers = re.findall(r"^#[12] +\w+ in (\w+) .*doomed.c:(\d+)", theirs, re.M)
    assert callers == [(each["symbol"], str(each["line"])) for each in ours["frames"][1:3]]
    text = ask("info", crashed.core).stdout
    assert "Stack overflow" in text and f"these 2 frames {depth // 2:,} times" in text
    assert text.count("descend") < 5 and "Doomed.main" in text


def test_a_stack_overflow_in_a_thread_that_the_vm_does_not_know(some_jdk, die):
    crashed = die(some_jdk, "thread")
    ours = answer("info", crashed.core)["crash"]
    theirs = gdb(some_jdk, crashed.core, "info registers", "frame function run")
    assert values_of(ours).items() <= registers_in(theirs).items() and ours["stack_overflow"]
    assert ours["frames"][int(re.search(r"#(\d+) .* in run ", theirs)[1])]["symbol"] == "run"


@pytest.mark.parametrize(("release", "how"), [(8, "null"), (25, "overflow")])
def test_a_handler_that_runs_on_another_stack(release, how, die, tmp_path):
    crashed = die(vms.jdk(release), how, "-Daside=true")
    ours, _ = triage(crashed)
    names = [each.get("symbol") or each.get("name") for each in ours["frames"]]
    assert names[0] in ("look_up", "step", "descend") and "main" in names
    assert ours["access"]["kind"] == {"null": "null", "overflow": "stack_guard"}[how]
    assert ask("snapshot", crashed.core, "-o", tmp_path / "small").status == 0
    small = answer("info", tmp_path / "small")["crash"]
    assert (small["pc"], len(small["frames"])) == (ours["pc"], len(names))


def test_a_frame_that_takes_the_rest_of_the_stack(die):
    ours = answer("info", die(vms.jdk(21), "large").core)["crash"]
    names = [each.get("symbol") or each.get("name") for each in ours["frames"]]
    assert ours["stack_overflow"] and names[:3] == ["Java_Doomed_largeFrame", "largeFrame", "main"]


@pytest.mark.parametrize("how", ["overflow", "thread"])
def test_a_snapshot_keeps_an_overflow(how, die, tmp_path):
    core = die(vms.jdk(21), how).core
    assert ask("snapshot", core, "-o", tmp_path / "small").status == 0
    whole, small = (answer("info", each)["crash"] for each in (core, tmp_path / "small"))
    for key in ("stack_overflow", "recursions", "instruction", "access", "pc"):
        assert small[key] == whole[key]


def test_a_mapped_file_that_was_cut_short(some_jdk, die, tmp_path):
    access = triage(die(some_jdk, "bus"))[0]["access"]
    assert (access["kind"], access["file"]) == ("mapped_file", str(tmp_path / "index.dat"))
    assert access["offset"] == 8192 and "index.dat+0x2000" in access["description"]


def test_in_the_vdso(some_jdk, die):
    ours, _ = triage(die(some_jdk, "vdso"))
    newest = ours["frames"][0]
    assert newest["library"] == "linux-vdso.so.1" and "clock_gettime" in newest["symbol"]
    assert "Java_Doomed_badClock" in [each.get("symbol") for each in ours["frames"][:4]]


def test_a_call_through_a_bad_pointer(some_jdk, die):
    ours, _ = triage(die(some_jdk, "call"))
    assert (ours["access"]["action"], ours["pc"], ours["instruction"]) == ("execute", NOWHERE, None)
    assert ours["frames"][1]["line"] == line_of("    nowhere();")


def test_abort(some_jdk, die):
    crashed = die(some_jdk, "abort")
    ours = answer("info", crashed.core)["crash"]
    theirs = registers_in(gdb(some_jdk, crashed.core, "info registers"))
    assert values_of(ours).items() <= theirs.items() and ours["access"] is None
    assert line_of("    abort();") in [it.get("line") for it in ours["frames"] if "library" in it]


def test_in_the_collector(die):
    ours, _ = triage(die(vms.jdk(21), "gc", "-XX:+UseG1GC", "-XX:ParallelGCThreads=1"))
    assert "G1CollectFull" in str(ours["related_events"])
    assert "Compilation events" not in str(ours["related_events"])


@pytest.mark.parametrize("case", ["null", "wild", "wild -Daside=true"])
def test_no_text_in_or_behind_a_register_is_passed_on(case, die, tmp_path):
    how, *flags = case.split()
    crashed = die(vms.jdk(21), how, *flags)
    ours, _ = triage(crashed)
    word = int.from_bytes(SECRET[:8].encode(), "little")
    if how == "wild":
        assert (ours["access"]["kind"], ours["access"]["address"]) == ("invalid", word)
    assert ask("snapshot", crashed.core, "-o", tmp_path / "small").status == 0
    assert SECRET[:8] in ask("info", crashed.core).stdout
    with sa.open_core(crashed.core) as vm, pytest.warns(sa.Notice, match="pages were resident"):
        masked = vm.report().info.crash
    for text in (json.dumps(answer("info", tmp_path / "small")), repr(masked)):
        assert not any(each in text for each in (SECRET[:8], str(word), f"{word:x}"))
    assert SECRET[:8].encode() not in gzip.decompress((tmp_path / "small").read_bytes())
    assert any(each.points_to == 'thread "doomed"' for each in masked.registers)


def test_the_recorded_core_tells_what_it_can():
    ours = answer("info", ROOT / "fixtures" / "c2-crash.core")["crash"]
    assert values_of(ours)["rip"] == ours["pc"] and not ours["stack_overflow"]
    assert not any("line" in each for each in ours["frames"] if each["library"] == "libjvm.so")


def test_the_registers_of_every_thread(library, tmp_path):
    jdk = vms.jdk(21)
    with resting(jdk, "Doomed", "wait", library, folder=tmp_path) as java:
        live = answer("threads", java.pid, "--registers")["threads"]
        core = java.kernel_core()
    ours = {it["tid"]: it["registers"] for it in answer("threads", core, "--registers")["threads"]}
    parts = re.split(r"\nThread \d+ .*LWP (\d+).*", gdb(jdk, core, "thread apply all info reg"))
    theirs = dict(zip(map(int, parts[1::2]), map(registers_in, parts[2::2]), strict=True))
    assert ours.keys() == theirs.keys()
    assert all(len(ours[tid]) == 18 and ours[tid].items() <= theirs[tid].items() for tid in ours)
    finalizer = next(each for each in live if each["name"] == "Finalizer")
    assert finalizer["registers"]["rsp"] == theirs[finalizer["tid"]]["rsp"]
    assert (
        f"rsp={finalizer['registers']['rsp']:#018x}" in ask("threads", core, "--registers").stdout
    )
    assert "registers" not in answer("threads", core, "--native")["threads"][0]
    with sa.open_core(core) as vm:
        module = vm.target.module(library.name)
        table, names = module.dynamic_symbols()
        ((name, *_, start, size),) = elf.SYMBOL.iter_unpack(jump_targets(module, table))
        assert elf.string_at(names, name) == "only_jumps"
        assert module.symbols.at(module.bias + start) == ("run", module.bias + start, size)
    core.unlink()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mov rax, qword ptr [rbx + rcx*8 - 0x10]", [(0x1008, "rbx")]),
        ("mov rax, qword ptr [rip + 0x20]", [(0x124, "rip")]),
        ("mov rax, qword ptr fs:[0x28]", []),
        ("movsb byte ptr [rbx], byte ptr [rcx]", [(0x1000, "rbx"), (3, "rcx")]),
        ("push rbx", [(0x7F8, "rsp")]),
        ("ldr x0, [x1, #-8]", [(0x38, "x1")]),
        ("ldr x0, [x1, w2, sxtw #2]", []),
    ],
)
def test_the_addresses_that_an_instruction_touches(text, expected):
    instruction = MachineInstruction(0x100, 4, *text.split(" ", 1))
    registers = {"rbx": 0x1000, "rcx": 3, "rsp": 0x800, "x1": 0x40}
    assert memory_operands(instruction, registers) == expected


def test_folding_keeps_every_frame_that_is_no_repeat():
    frames = [
        NativeFrame(pc, None, None, None, None) for pc in [9, *[1, 1, 2] * 50, 1, *[3] * 8, 4]
    ]
    cycles = recursions_in(frames)
    assert cycles == [Recursion(1, 3, 50), Recursion(152, 1, 8)]
    shown = [each if each in cycles else each.pc for each in folded(frames, cycles)]
    assert shown == [9, 1, 1, 2, cycles[0], 1, 3, cycles[1], 4]
