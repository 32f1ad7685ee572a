"""Counts against a generated program's own, under seeded mixes of what makes a VM miss calls."""

import os
import random
from functools import cache

import pytest

import sa
from tests.harness import self_counting, vms
from tests.harness.rest import resting

RUNS = int(os.environ.get("SA_TEST_COUNTS", "8"))
RUNS_OF_A_PROGRAM = 25
LOSES_TIER_2_CODE = 64  # a seed whose AOT cache has a loop start at tier 2, in a VM without C2


@pytest.fixture(scope="module")
def program_of(scratch):
    return cache(lambda seed: self_counting.build(seed, scratch() / "program"))


def mix(seed, jar):
    chance = random.Random(seed)
    jdk = vms.jdk(vms.RELEASES[seed % len(vms.RELEASES)])
    flags = [*chance.choice(self_counting.TIER_FLAGS)]
    if chance.random() < 0.5:
        flags.append("-Xbatch")
    if chance.random() < 0.4:
        flags.append(f"-javaagent:{jar}")
    if chance.random() < 0.5:
        flags += self_counting.FLUSHING
    if chance.random() < 0.7 and jdk.release >= 25:
        flags += self_counting.trained(jdk, jar, "SelfCounting", "train")
    return jdk, ["-XX:+IgnoreUnrecognizedVMOptions", *flags]


@pytest.mark.parametrize("seed", sorted({*range(RUNS), LOSES_TIER_2_CODE}))
def test_no_exact_count_differs_and_no_lower_bound_exceeds(seed, program_of, tmp_path):
    program = program_of(seed // RUNS_OF_A_PROGRAM)
    jdk, flags = mix(seed, program.jar)
    with (
        resting(jdk, "SelfCounting", folder=tmp_path, flags=flags, classes=program.jar) as java,
        sa.attach(java.pid) as vm,
    ):
        found = vm.methods("SelfCounting$*")
    ours = {f"{each.class_name.partition('$')[2]}_{each.name}": each for each in found}
    lines = [line.split() for line in java.output if line.startswith("TALLY")]
    tallies = {name: int(count) for _, name, count in lines}
    tallies |= dict.fromkeys(("Quiet_plain", "Quiet_apply", "Quiet_get"), 103)
    checked = tallies.keys() & ours.keys()
    assert len(checked) > 10
    for name in checked:
        counts, truth = ours[name], tallies[name]
        seen = f"{name}: {counts[1:]}; JDK {jdk.release} with {flags}"
        calls, loops = counts.invocation_count, counts.backedge_count
        assert calls <= truth if counts.is_lower_bound else calls == truth, f"{truth} in {seen}"
        if name in program.has_loops:
            truth = tallies[f"loops_{name}"]
            is_right = loops <= truth if counts.is_lower_bound else loops == truth
            assert is_right, f"{truth} loops in {seen}"
    lets_counts_decay = 9 <= jdk.release <= 11 and "-XX:+NeverActAsServerClassMachine" in flags
    for name in ("Quiet_plain", "Quiet_apply", "Quiet_get"):
        assert ours[name].is_lower_bound == lets_counts_decay, (name, jdk.release, flags)


def test_backedges_that_the_vm_counts_too_often_are_taken_off(jdk, tmp_path):
    # Tier 3 takes over, asks for OSR code 40,960 later, and the loop ends before it gets there.
    rounds = 60_416 + 40_960 + 100
    with (
        resting(jdk, "Loops", rounds, folder=tmp_path, flags=["-Xbatch"]) as java,
        sa.attach(java.pid) as vm,
    ):
        found = {each.name: each for each in vm.methods("Loops.*")}
    assert found["leavesForOsr"].tier == 4
    assert rounds - 5 <= found["leavesForOsr"].backedge_count <= rounds
    assert found["interpreted"].backedge_count == 50_000
    assert found["testsAtTheEnd"].tier == 3
    assert 2000 * 3 - 1000 <= found["testsAtTheEnd"].backedge_count <= 2000 * 3
    assert jdk.release == 8 or found["testsAtTheEnd"].backedge_count == 2000 * 3
