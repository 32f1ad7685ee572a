"""Decoding many profiles together: none may depend on its neighbours, sound or damaged."""

import os
import random

import pytest
from elftools.elf.elffile import ELFFile

import sa
from sa.errors import Damaged
from sa.oops.bytecodes import instruction_at
from sa.oops.method import Method
from sa.oops.method_names import find_declared
from sa.profiles import batch
from sa.profiles.flow import counted_blocks, most_hits
from sa.profiles.operands import named_by
from sa.profiles.reader import decode_profiles
from tests.harness import vms
from tests.harness.rest import resting

# Whatever runs gets a profile, the JDK's own start-up too.
FLAGS = ("-XX:Tier0ProfilingStartPercentage=0", "-XX:Tier3InvocationThreshold=2", "-Xbatch")
FLAGS += ("-XX:Tier0InvokeNotifyFreqLog=1", "-XX:TypeProfileLevel=222", "-Xshare:off")
SEEDS = int(os.environ.get("SA_TEST_DAMAGE", "60"))


@pytest.fixture(scope="module", params=[8, 25])
def core(request, scratch):
    with resting(vms.jdk(request.param), "Profiled", folder=scratch(), flags=FLAGS) as java:
        return java.kernel_core()


def test_lines_and_names_are_those_of_each_bytecode_alone(core):
    with sa.open_core(core) as vm:
        profiles = vm.profiles()
        assert sum(len(each.sites) for each in profiles) > 1000
        for profile in profiles:
            method = Method(vm, profile.method.address)
            for site in profile.sites:
                bytecode = instruction_at(method.bytecodes, site.bci)
                assert (site.line, site.bytecode) == (method.line_at(site.bci), bytecode.name)
                if site.kind != "handler":
                    assert site.member == named_by(method.constants, bytecode)
                    assert site.target == bytecode.branch_target


def test_no_block_has_more_hits_than_its_quick_bound(core):
    with sa.open_core(core) as vm:
        pairs = [
            (block.hits or 0, most_hits(profile, block.body[-1].bci))
            for profile in vm.profiles()
            for block in counted_blocks(Method(vm, profile.method.address), profile)
            if block.body[-1].branch_target is None
        ]
    assert all(hits <= bound for hits, bound in pairs)
    assert sum(0 < hits == bound for hits, bound in pairs) > 20


def test_bisection_finds_each_method_of_each_class(core):
    with sa.open_core(core) as vm:
        for each in vm.methods("java.lang.*"):
            method = Method(vm, each.address)
            pool, const = method.constants, method.const
            name, signature = pool.slot(const.name_index), pool.slot(const.signature_index)
            assert find_declared(method.holder, name, signature) == each.address
            assert find_declared(method.holder, name, name) == 0


def test_the_size_of_the_batches_changes_nothing(core, monkeypatch):
    with sa.open_core(core) as vm:
        together = vm.profiles()
        monkeypatch.setattr(batch, "_BATCH_BYTES", 5000)
        assert vm.profiles() == together


def test_damage_to_one_method_costs_no_other(core):
    with sa.open_core(core) as vm:
        whole = [each for each in vm.profiles(limit=40) if each.sites]
        spans = []
        for each in whole:
            method = Method(vm, each.method.address)
            const, data = method.const, method.data
            spans.append([(const.address, 8 * const.size_in_words), (data.address, data.size)])
    noticed = 0
    with open(core, "r+b") as file:
        offsets = ELFFile(file).address_offsets
        for seed in range(SEEDS):
            chance = random.Random(seed)
            victim = chance.randrange(len(whole))
            start, size = chance.choice(spans[victim])
            offset = next(offsets(start))
            sound = os.pread(file.fileno(), size, offset)
            damaged = bytearray(sound)
            for _ in range(chance.choice([1, 5, 40])):
                damaged[chance.randrange(size)] = chance.choice([0, 255, chance.randrange(256)])
            os.pwrite(file.fileno(), damaged, offset)
            try:
                with sa.open_core(core) as vm:
                    found = decode_profiles(vm, [each.counts for each in whole])
            finally:
                os.pwrite(file.fileno(), sound, offset)
            hurt = found.pop(victim)
            assert found == whole[:victim] + whole[victim + 1 :], seed
            noticed += isinstance(hurt, Damaged) or bool(hurt.lost)
    assert noticed >= SEEDS // 10
