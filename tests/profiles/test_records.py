"""Recovering the sound records of made-up profiles."""

import random
from types import SimpleNamespace

import pytest

import sa
from sa.oops.method import Method
from sa.oops.method_data import Kind, ProfileLayout
from tests.harness import vms
from tests.harness.rest import resting


class Flags(dict):
    number = dict.__getitem__


def made_up(rng, counters):
    """Cells, and the start, bci and kind of each record in them."""
    cells, records, bci = [], [], 0
    for _ in range(rng.randint(3, 30)):
        cases = rng.randint(1, 5)
        kind, size = rng.choice(
            [
                (Kind.COUNTER, 1),
                (Kind.JUMP, 2),
                (Kind.BRANCH, 3),
                (Kind.VIRTUAL_CALL, counters + 4),
                (Kind.MULTI_BRANCH, 1 + 2 * cases),
            ]
        )
        bci += rng.randint(1, 9)
        records.append((len(cells), bci, kind))
        cells += [bci << 16 | kind, *(rng.randrange(60_000) for _ in range(size))]
        if kind == Kind.MULTI_BRANCH:
            cells[-size] = 2 * cases
    return cells, records


@pytest.mark.parametrize("counters", [1, 2])
def test_one_bad_header_or_length_loses_one_record(counters):
    rng = random.Random(counters)
    vm = SimpleNamespace(flags=Flags(TypeProfileWidth=2, BciProfileWidth=2))
    for _ in range(500):
        cells, records = made_up(rng, counters)
        expected = [(bci, (kind,)) for _, bci, kind in records]
        walked = ProfileLayout(vm, 2).records(cells, len(cells))
        assert [(each.start, each.bci, each.kind) for each in walked] == records
        start, _, kind = records.pop(rng.randrange(len(records)))
        cells[start + (kind == Kind.MULTI_BRANCH and rng.randrange(2))] = rng.getrandbits(64)
        sound = ProfileLayout(vm, 2).recover(cells, len(cells), expected)
        assert [(each.start, each.bci, each.kind) for each in sound] == records


@pytest.mark.parametrize("release", [21, 25])
def test_a_first_profile_that_fits_both_layouts_picks_the_right_one(release, tmp_path):
    flags = ["-Xbatch", "-XX:TypeProfileLevel=2", "-XX:CompileCommand=exclude,OneCall::main"]
    jdk = vms.jdk(release)
    with resting(jdk, "OneCall", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        (found,) = vm.methods("OneCall.call")
        profile = Method(vm, found.method.address).data
        (record,) = profile.records
        assert profile.cells[record.receivers[0]] == vm.classes("OneCall")[0].address
