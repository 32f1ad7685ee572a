"""A program that starts from an app-JIT snapshot, whose code has the counts of its training run."""

import pickle
import subprocess

import pytest

import sa
from tests.harness.answers import answer, ask
from tests.harness.dart import EXACT, SHAPES, running_dart
from tests.harness.java import TIMEOUT

TRAINED, NOW = 1000, 77  # calls of classify()


@pytest.fixture(scope="module")
def targets(sdk, scratch):
    """The training run is the whole program, and this run is only its guest."""
    folder, dartvm = scratch(), [sdk / "bin" / "dartvm", *EXACT]
    train = [*dartvm, "--snapshot-kind=app-jit", "--snapshot=shapes.jit", SHAPES]
    env = {"HOME": str(folder)}
    subprocess.run(train, cwd=folder, env=env, input=b"", timeout=TIMEOUT, check=True)
    with running_dart([*dartvm, folder / "shapes.jit", "guest"], folder, ["GUEST"]) as dart:
        yield {kind: dart.target(kind) for kind in ("live", "gcore")}


@pytest.mark.parametrize("kind", ["live", "gcore"])
def test_the_training_runs_counts_are_not_this_runs(targets, kind):
    target, name = targets[kind], "classify (shapes.dart)"
    (row,) = answer("profile", target, name)["methods"]
    assert row["usage"] == 3 * NOW and row["edges"] is None
    assert [(site["count"], site["receivers"]) for site in row["sites"]] == [(None, [])] * 2
    assert [site["count"] for site in row["with_training"]["sites"]] == [TRAINED + NOW] * 2
    assert max(row["with_training"]["edges"]) == TRAINED + NOW
    assert "With the snapshot's training run" in ask("profile", target, name).stdout

    (listing,) = answer("disasm", target, name, "--sites")["listings"]
    assert {each["counter"]["value"] for each in listing["instructions"]} == {None}
    assert max(each["with_training"] for each in listing["instructions"]) == TRAINED + NOW
    assert "(1,077 with the training run)" in ask("disasm", target, name).stdout

    (row,) = answer("deopts", target, "add (shapes.dart)")["methods"]
    assert (row["decompiles"], row["traps"]) == (0, [])
    assert [trap["reason"] for trap in row["with_training"]] == ["BinarySmiOp"]


def test_code_that_this_run_compiled_has_its_own_counts(targets):
    with sa.attach(targets["live"]) as vm:
        profiles = pickle.loads(pickle.dumps(vm.profiles()))
    own = [each for each in profiles if not each.with_training]
    assert own and len(own) < len(profiles) and all(each.edges is not None for each in own)
    # Only a function that has run, which its usage counter shows, can have counted a call.
    assert all(each.function.usage for each in own if any(site.calls for site in each.sites))
