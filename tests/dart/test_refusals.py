"""What cannot be read is refused with its cause, and damage never passes for an answer."""

import random
import shutil
import warnings

import pytest

import sa
from sa.dart import layout
from sa.target.batch import read_batch
from sa.target.memory import Memory
from tests.harness import vms
from tests.harness.cli import refusal, sa_json
from tests.harness.dart import SHAPES, analysis_server, running_dart


@pytest.fixture(scope="module")
def copy(scratch):
    """A program on a copy of the VM, whose files the tests may spoil."""
    sdk, folder = vms.dart_sdk("3.12"), scratch()
    (folder / "bin" / "snapshots").mkdir(parents=True)
    for name in ("dartvm", "dartvm.sym", "snapshots/kernel-service.dart.snapshot"):
        shutil.copy(sdk / "bin" / name, folder / "bin" / name)
    with running_dart([folder / "bin" / "dartvm", SHAPES], folder) as dart:
        dart.core = dart.gcore()
        yield dart


@pytest.fixture
def spoil(copy):
    """Replaces a file of the copy, or removes it, until the test ends."""
    moved = []

    def replace(name, content=None):
        path = copy.folder / "bin" / name
        moved.append((path.rename(f"{path}.kept"), path))
        if content is not None:
            path.write_bytes(content)

    yield replace
    for kept, path in moved:
        kept.replace(path)


def sdk_file(version, name):
    return (vms.dart_sdk(version) / "bin" / name).read_bytes()


def test_an_aot_program(sdk, tmp_path):
    with analysis_server(sdk, tmp_path, ["dartaotruntime"], "analysis_server_aot") as dart:
        assert "AOT-compiled Dart program, which has no JIT" in refusal("methods", dart.pid)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: None, "cannot be read without dartvm.sym"),
        (lambda: b"", "cannot read .*dartvm.sym"),
        (lambda: sdk_file("3.12", "dartvm.sym")[:1000], "another build"),
        (lambda: sdk_file("3.11", "dartvm.sym"), "another build"),
        (
            lambda: sdk_file("3.12", "dartvm.sym").replace(b"RecordAfterGC", b"RecordLaterGC"),
            "not understood: it has no function dart::Heap::RecordAfterGC",
        ),
        (
            lambda: (
                sdk_file("3.12", "dartvm.sym")
                .replace(b"ICData::Hash\0", b"ICData::Gone\0")
                .replace(b"ICData::Init\0", b"ICData::Hash\0")
            ),
            "not understood: the code of dart::ICData::Hash has an unknown shape",
        ),
    ],
    ids=["missing", "empty", "cut", "other", "renamed", "reshaped"],
)
def test_symbols_that_do_not_fit(copy, spoil, content, cause):
    spoil("dartvm.sym", content())
    with pytest.raises(sa.SaError, match=cause):
        sa.attach(copy.pid)


@pytest.mark.parametrize("field", ["Class::id_", "Function::token_pos_"])
def test_a_misread_offset_is_caught_against_the_target(copy, monkeypatch, field):
    clue = "int32_t", "Function::HasOptimizedCode", r"rcx, \[rax \+ (\w+)\]"
    monkeypatch.setitem(layout._OBJECT_FIELDS, field, clue)
    with pytest.raises(sa.SaError, match="is not understood"):
        sa.attach(copy.pid)


def test_a_core_whose_sdk_was_replaced(copy, spoil):
    spoil("dartvm", sdk_file("3.11", "dartvm"))
    assert "is not the file that ran" in refusal("methods", copy.core)
    (row,) = sa_json("profile", copy.core, "classify", "--jdk", vms.dart_sdk("3.12"))["methods"]
    assert sorted(row["edges"]) == [0, 300, 700, 1000]


@pytest.mark.parametrize("change", ["other version", "shifted"])
def test_a_core_whose_snapshot_was_replaced(copy, spoil, change):
    name = "snapshots/kernel-service.dart.snapshot"
    spoil(
        name, bytes(16) + sdk_file("3.12", name) if change == "shifted" else sdk_file("3.11", name)
    )
    answer = sa_json("methods", copy.core, status=3)
    assert "kernel-service.dart.snapshot is a different build" in " ".join(answer["warnings"])
    assert "classify" in {row["name"] for row in answer["methods"]}
    assert not any(row["library"].startswith("package:front_end") for row in answer["methods"])


def test_damaged_objects_give_a_partial_answer(copy, monkeypatch):
    chance = random.Random(9)
    with sa.open_core(copy.core) as vm:
        program = [group for group in vm.isolate_groups() if not group.is_system]
        monkeypatch.setattr("sa.dart.search.isolate_groups", lambda vm: program)

        def damaged(address, size):
            data = bytearray(vm.target.read(address, size))
            for _ in range(size // 3000):
                at = chance.randrange(size - 8) & -8
                data[at : at + 8] = chance.choice([bytes(8), b"\xff" * 8, chance.randbytes(8)])
            return bytes(data)

        class Damaging(Memory):
            read = staticmethod(damaged)

        memory = Damaging()
        monkeypatch.setattr("sa.dart.heap.read_batch", lambda _, *at: read_batch(memory, *at))
        queries = [
            vm.deopts,
            lambda: [p.sites for p in vm.profiles()],
            lambda: vm.disassemble("a*"),
        ]
        for query in queries * 3:
            with warnings.catch_warnings(record=True) as notices:
                warnings.simplefilter("always")
                query()
            assert {notice.category for notice in notices} == {sa.Incomplete}
