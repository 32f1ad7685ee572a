"""A VM may stop exporting anything. sa must then answer as before, or say that it cannot.

Each case deletes one type, field, constant or flag that a question looks up, and asks again.
By default: those that choose a decoder and a seeded sample of the rest, on the newest JDK.
SA_TEST_ABSENT=all deletes every one, on every JDK.
"""

import json
import os
import random
from contextlib import contextmanager

import pytest

import sa.hotspot.vm
from sa.hotspot.flags import Flags
from sa.hotspot.layouts import method_data
from sa.hotspot.layouts.expected import expected_flags
from tests.harness import vms
from tests.harness.answers import ask
from tests.harness.crashes import crash_in_compiler
from tests.harness.rest import resting

IS_EXHAUSTIVE = os.environ.get("SA_TEST_ABSENT") == "all"
SAMPLE = 6  # for each question
ONLY_STRING = ("-XX:TieredStopAtLevel=3", "-XX:CompileCommand=compileonly,java.lang.String::*")
# Without these, answers were once wrong or memory was blamed.
CHOOSERS = {
    "_vm_security_version",
    "InvocationCounter::count_shift",
    "_resolved_klasses",
    "_can_post_on_exceptions",
    "_type",
    "OopStorage",
    "LogEvents",
    "UseCompiler",
    "UseLoopCounter",
    "MaxNodeLimit",
    "_init_thread",
    "_access_flags",
    "UseCompactObjectHeaders",
    "UseCompressedOops",
}
QUESTIONS = [
    ["info"],
    ["methods", "Crash*.*"],
    ["profile", "Crash*.*"],
    ["deopts", "Crash*.*"],
    ["why", "Crash*.*"],
    ["code", "Crash*.*"],
    ["disasm", "Crash.lambda"],
    ["bytecodes", "Crash.*"],
    ["ci"],
    ["replay"],
    ["replay", "--method", "Crash.lambda"],
    ["threads", "--locals"],
    ["classes", "Crash*"],
    ["inspect", "Crash.SHAPES"],
    ["histo", "--live"],
]


class Spy(dict):
    """Notes the keys that are found in it."""

    def __init__(self, entries, kind, found):
        super().__init__(entries)
        self.kind, self.found = kind, found

    def __contains__(self, key):
        if is_there := super().__contains__(key):
            self.found.add((self.kind, key))
        return is_there

    def __getitem__(self, key):
        self.found.add((self.kind, key))
        return super().__getitem__(key)

    def get(self, key, default=None):
        return super().__getitem__(key) if key in self else default


@contextmanager
def tables(change):
    """Every VM that is opened has each of its tables passed through `change(kind, entries)`."""
    load_types, init_flags = sa.hotspot.vm.load_types, Flags.__init__

    def changed_types(target, libjvm):
        types = load_types(target, libjvm)
        for ctype in types:
            ctype.fields = change(ctype.name, ctype.fields)
        types._types = change("type", types._types)
        types.constants = change("constant", types.constants)
        return types

    def changed_flags(flags, vm):
        init_flags(flags, vm)
        flags._by_name = change("flag", flags._by_name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sa.hotspot.vm, "load_types", changed_types)
        patch.setattr(Flags, "__init__", changed_flags)
        yield


def looked_up(core, question):
    found = set()
    with tables(lambda kind, entries: Spy(entries, kind, found)):
        outcome = ask(question[0], core, *question[1:], "--json")
    return outcome, found


def without(entry, core, question):
    def drop(kind, entries):
        return {k: v for k, v in entries.items() if k != entry[1]} if kind == entry[0] else entries

    with tables(drop):
        return ask(question[0], core, *question[1:], "--json")


def loses_nothing_silently(whole, less):
    """Whether two JSON values are equal, but for nulls and lower bounds in the second."""
    if isinstance(whole, dict) and isinstance(less, dict) and whole.keys() == less.keys():
        keys = [key for key in whole if not (key.endswith("lower_bound") and less[key])]
        return all(loses_nothing_silently(whole[key], less[key]) for key in keys)
    if isinstance(whole, list) and isinstance(less, list) and len(whole) == len(less):
        return all(map(loses_nothing_silently, whole, less))
    if isinstance(whole, str) and isinstance(less, str) and "at least " not in whole:
        less = less.replace("at least ", "")
    return less is None or whole == less


@pytest.fixture(scope="module", params=vms.RELEASES if IS_EXHAUSTIVE else vms.RELEASES[-1:])
def core(request, scratch):
    flags = ("-XX:-UseSerialGC", "-XX:+UseG1GC")
    return crash_in_compiler(vms.jdk(request.param), "c2", scratch(), flags).core


@pytest.mark.parametrize("question", QUESTIONS, ids=" ".join)
def test_an_absent_entry_changes_no_answer(core, question):
    whole, found = looked_up(core, question)
    assert whole.status == 0, whole.stderr
    entries = sorted(found)
    if not IS_EXHAUSTIVE:
        sample = random.Random(len(question[0])).sample(entries, SAMPLE)
        entries = [entry for entry in entries if entry[1] in CHOOSERS or entry in sample]
    wrong = []
    for entry in entries:
        outcome = without(entry, core, question)
        if outcome.status == 0:
            is_right = loses_nothing_silently(json.loads(whole.stdout), json.loads(outcome.stdout))
        else:  # and then it blames the VM's tables, not its memory
            is_right = "this VM" in outcome.stderr and "internal error" not in outcome.stderr
        if not is_right:
            wrong.append((entry, outcome.status, outcome.stderr[:200]))
    assert not wrong


def test_every_expected_entry_is_there(jdk, tmp_path):
    with resting(jdk, "Sites", 1, folder=tmp_path) as java, sa.attach(java.pid) as vm:
        names = {ctype.name for ctype in vm.types}
        lost = {name for name in vm.types.expected - names if not vm.types.lookup(name)}
        assert lost | (expected_flags(vm) - set(vm.flags)) == set()


def test_a_profile_that_does_not_fit_the_placed_fields_is_refused(tmp_path, monkeypatch):
    """As if a VM had moved the fields of MethodData, and kept its size."""
    moved = [(name, kind, offset - 8) for name, kind, offset in method_data._TAIL]
    with resting(vms.jdk(27), "Counts", folder=tmp_path, flags=("-Xcomp", *ONLY_STRING)) as java:
        assert ask("methods", java.pid, "String.*").status == 0
        monkeypatch.setattr(method_data, "_TAIL", moved)
        outcome = ask("methods", java.pid, "String.*")
    assert outcome.status == 1 and "a profile cannot be read from this VM" in outcome.stderr
