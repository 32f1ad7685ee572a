"""Seeded damage to real cores: no traceback, no hang, no run above 1 GB.

SA_TEST_DAMAGE=5000 runs that many cases, and SA_TEST_DAMAGE_FROM=N starts at case N.
"""

import gc
import os
import random
import resource
import subprocess
import traceback
from collections import Counter
from contextlib import contextmanager, nullcontext

import psutil
import pytest

from sa.target.core import Core
from sa.target.memory import Memory
from tests.harness import vms
from tests.harness.answers import ask
from tests.harness.crashes import crash_in_compiler

FIRST = int(os.environ.get("SA_TEST_DAMAGE_FROM", "0"))
CASES = range(FIRST, FIRST + int(os.environ.get("SA_TEST_DAMAGE", "60")))
RELEASES = vms.RELEASES if len(CASES) > 100 else vms.RELEASES[-1:]
CPU_SECONDS = 60
MAX_KILOBYTES = (1024 - 100) << 10  # beyond the start, which takes a plain `sa` less than 100 MB
RAISED = 99
QUICK = [
    ["info"],
    ["flags"],
    ["props"],
    ["perf"],
    ["methods", "Crash*.*"],
    ["profile", "Crash*.*"],
    ["deopts", "Crash*.*"],
    ["why", "Crash*.*"],
    ["code", "Crash*.*"],
    ["disasm", "Crash.lambda"],
    ["ci"],
    ["replay"],
    ["replay", "--method", "Crash.lambda"],
    ["threads"],
    ["threads", "--native", "--locals"],
    ["classes", "Crash*"],
    ["dumpclass", "Crash", "-o", "classes.jar", "--force"],
    ["types", "Method"],
    ["histo"],
    ["leaks"],
]
SLOW = [["heapdump", "-o", "heap", "--force"], ["snapshot", "-o", "snapshot", "--force"]]
SLOW += [["report", "-o", "report", "--force"], ["finalizers"]]
HEADERS = [(0, 64), (64, 8000), (8000, 30_000)]  # the ELF header, the segments, the notes


def places_read(core, question, monkeypatch):
    """Spans of the file that a clean run reads. Damage elsewhere would test nothing.

    They are in the order of the reads, so that a seed picks the same fields in every core.
    """
    places, read = {}, Core.read

    def note_and_read(self, address, size):
        offset, held = self._locate(address)
        if held > 0 and size > 0:
            places[offset, offset + min(size, held)] = None
        return read(self, address, size)

    with monkeypatch.context() as patch:
        patch.setattr(Core, "read", note_and_read)
        patch.setattr(Core, "peek", Memory.peek)  # these two would read neighbours too
        patch.setattr(Core, "surroundings", lambda self, address, size: b"")
        patch.setattr(Core, "runs", None)  # which columns would read in place
        patch.setattr(Core, "piece_cost", 1)
        outcome = ask(question[0], core, *question[1:])
    assert outcome.status in (0, 1) and "internal error" not in outcome.stderr, outcome.stderr
    return places


def damaged(chance, data):
    kind = chance.randrange(4)
    if kind == 0:
        return bytes([data[0] ^ 1 << chance.randrange(8)])
    if kind == 1:
        return chance.choice([b"\xff" * 8, b"\xff\xff\xff\x7f", bytes(8), chance.randbytes(8)])
    # A piece is cut out, and zeros or what follows takes its place.
    size = chance.choice([16, 200, 4096])
    return bytes(size) if kind == 2 else data[size : 2 * size]


@contextmanager
def patched(core, chance, places):
    with open(core, "r+b") as file:
        saved = []
        for _ in range(chance.choice([1, 3, 10, 30, 100])):
            offset = chance.randrange(
                *chance.choice(places if chance.random() < 0.995 else HEADERS)
            )
            data = os.pread(file.fileno(), 8192, offset)
            saved.append((offset, data))
            os.pwrite(file.fileno(), damaged(chance, data)[: len(data)], offset)
        yield core
        for offset, data in reversed(saved):
            os.pwrite(file.fileno(), data, offset)


def truncated(core, chance):
    copy = core.with_name("truncated")
    subprocess.run(["cp", "--sparse=always", core, copy], check=True)
    size = copy.stat().st_size
    os.truncate(copy, size - int(size * chance.random() ** 6))
    return nullcontext(copy)


def run_limited(arguments):
    """The exit status, or a text that says what went wrong. A child can be limited and measured."""
    own = psutil.Process().memory_info()
    inherited = own.rss - own.shared >> 10  # which grows with the tests that ran before
    if not (pid := os.fork()):
        try:
            gc.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
            outcome = ask(*arguments)
            if "internal error" in outcome.stderr:
                os.environ["SA_DEBUG"] = "1"
                ask(*arguments)
            assert outcome.status == 0 or outcome.stderr, "there is no message"
            os._exit(outcome.status)
        except BaseException:
            with open("fault", "w") as report:
                traceback.print_exc(-8, report)
        finally:
            os._exit(RAISED)
    _, status, usage = os.wait4(pid, 0)
    status = os.waitstatus_to_exitcode(status)
    if status == RAISED:
        with open("fault") as report:
            return report.read()
    is_sound = status in (0, 1, 3) and usage.ru_maxrss - inherited <= MAX_KILOBYTES
    return status if is_sound else f"exit status {status}, {usage.ru_maxrss} KB"


@pytest.mark.parametrize("release", RELEASES)
def test_damage_never_crashes_or_hangs(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    core = crash_in_compiler(vms.jdk(release), "c2", tmp_path).core
    # Every verb reads the type tables, and would seldom get past them if they had their share.
    tables = places_read(core, ["types", "Method"], monkeypatch)
    questions = [
        (question, [it for it in places_read(core, question, monkeypatch) if it not in tables])
        for question in QUICK
    ]
    questions = [(question, spans or list(tables)) for question, spans in questions]
    questions += [(question, list(tables)) for question in QUICK[::4]]
    faults, statuses = [], Counter()
    for case in CASES[RELEASES.index(release) :: len(RELEASES)]:
        chance = random.Random(case)
        (verb, *rest), spans = chance.choice(questions)
        if chance.random() < 0.02:
            verb, *rest = chance.choice(SLOW)
        form = ["--json"] * chance.randrange(2)
        is_cut_short = chance.random() < 0.04
        with truncated(core, chance) if is_cut_short else patched(core, chance, spans) as path:
            result = run_limited([verb, path, *rest, *form])
        if isinstance(result, str):
            faults.append(f"case {case}, {verb} {rest}: {result}")
            print(faults[-1], flush=True)
        else:
            statuses[result] += 1
    print(f"exit statuses: {dict(statuses)}")
    assert not faults, f"{len(faults)} faults"
    assert statuses[1] + statuses[3] > statuses.total() // 10, "the damage went unnoticed"
