"""Damage in the heap costs no more than it must, and the warnings give its true size."""

import os
import random
import re
import struct
from contextlib import contextmanager

import pytest

import sa
from sa.heap import stretches
from sa.oops.constant_pool import Tag
from sa.oops.klass import instance_klass_at
from sa.oops.objects import JavaObject
from sa.oops.references import object_model
from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.cli import sa_json
from tests.harness.cores import overwrite
from tests.harness.doomed import build_library, doom
from tests.harness.rest import resting
from tests.heap.planted import by_name

ORDERS = 40_000


@pytest.fixture(scope="module")
def library(scratch):
    return build_library(scratch())


@pytest.fixture(scope="module")
def core(library, scratch):
    flags = ["-XX:+UseSerialGC"]
    with resting(vms.jdk(21), "Doomed", "wait", library, folder=scratch(), flags=flags) as java:
        return java.kernel_core()


@pytest.fixture(scope="module")
def whole(core):
    with sa.open_core(core) as vm:
        orders = vm.instances("Doomed$Order")
        arrays = sorted(each.ref("quantities").address for each in orders[:2000])
        holder = vm.instances("[LDoomed$Order;")[0].address
        assert object_model(vm).header_size == 12
        return vm.histogram().bytes, sorted(each.address for each in orders), arrays, holder


@contextmanager
def damaged(core, damage):
    with sa.open_core(core) as vm:
        before = {address: vm.target.read(address, len(data)) for address, data in damage.items()}
    overwrite(core, damage)
    try:
        yield
    finally:
        overwrite(core, before)


def counted_and_lost(core):
    with sa.collect_notices() as notices, sa.open_core(core) as vm:
        counted = vm.histogram().bytes
    return counted, int(str(notices[0]).split()[0].replace(",", ""))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SA_TEST_DAMAGE", "3"))))
def test_what_is_counted_and_what_is_lost_add_up(seed, core, whole):
    total, orders, _, _ = whole
    chance = random.Random(seed)
    places = chance.sample(orders[::10], chance.choice([1, 30]))
    with damaged(core, {each: b"A" * chance.choice([16, 32, 200]) for each in places}):
        counted, lost = counted_and_lost(core)
    assert counted + lost == total and lost <= 250 * len(places)


@pytest.mark.parametrize("length", [1001, 200_001, 1 << 30])
def test_an_array_with_a_wrong_length_does_not_swallow_its_neighbours(length, core, whole):
    total, orders, arrays, _ = whole
    starts = {*orders, *(each + 16 for each in orders)}
    while arrays[0] + 16 + 4 * (length + 1) in starts:  # that would be beyond telling
        length += 2
    with damaged(core, {arrays[0] + 12: struct.pack("<i", length)}):
        assert counted_and_lost(core) == (total - 32, 32)


def test_damage_in_the_buffer_of_a_thread_that_may_be_allocating(core, whole, monkeypatch):
    total, orders, _, _ = whole
    buffer = stretches.Buffer(orders[100], orders[5000], orders[5000], is_busy=True)
    others = stretches.allocation_buffers
    monkeypatch.setattr(stretches, "allocation_buffers", lambda vm: sorted([*others(vm), buffer]))
    with damaged(core, {orders[200]: b"A" * 16}):
        assert counted_and_lost(core) == (total - 16, 16)


def test_from_the_roots_all_that_may_hang_on_a_smashed_object_is_stated(core, whole, tmp_path):
    live = answer("histo", core, "--live")["total"]["bytes"]
    with damaged(core, {whole[3]: b"A" * 16}):
        histogram = sa_json("histo", core, "--live", status=3)
        dump = ask("heapdump", core, "--live", "-o", tmp_path / "dump")
    lost = live - histogram["total"]["bytes"]
    stated = re.search(r"not reached, which is ([\d,]+) of", " ".join(histogram["warnings"]))
    assert ORDERS * 48 < lost <= int(stated[1].replace(",", "")) < 1.2 * lost
    assert dump.status == 3 and stated[0] in dump.stderr


def live_orders(core, guesses, monkeypatch):
    monkeypatch.setattr("sa.heap.thread_roots._loose_words", lambda copy, newest: guesses)
    with sa.open_core(core) as vm:
        return by_name(vm.histogram(live=True))["Doomed$Order"][0]


def test_a_register_that_points_into_unused_memory_is_no_root(core, whole, monkeypatch):
    with sa.open_core(core) as vm:
        (buffer,) = stretches.allocation_buffers(vm)
        order = vm.target.read(whole[1][0], 16)
    leftovers = {buffer.top: order, buffer.top + 64: order, buffer.end - 8: order}
    with damaged(core, leftovers):
        assert live_orders(core, list(leftovers), monkeypatch) == ORDERS


def test_a_half_made_object_in_a_register_is_no_damage(core, whole, monkeypatch):
    _, _, arrays, holder = whole
    with sa.open_core(core) as vm:
        first = vm.inspect("Doomed.orders[0]").address
    assert arrays[9] < 1 << 32  # so a reference is an address
    stale_field = {holder + 16: bytes(4), first + 12: struct.pack("<I", arrays[9] + 16)}
    with damaged(core, stale_field):
        assert live_orders(core, [], monkeypatch) == ORDERS - 1
        assert live_orders(core, [first], monkeypatch) == ORDERS


@pytest.mark.parametrize("release", [17, 21, 25])
def test_a_crash_of_g1_while_its_marks_are_half_made(release, library, tmp_path):
    flags = ["-XX:+UseG1GC", "-XX:ParallelGCThreads=1"]
    # At a random base below 4 GB, the smashed class pointer might lead into the heap.
    flags += ["-XX:+UnlockDiagnosticVMOptions", "-XX:ArchiveRelocationMode=0"]
    core = doom(vms.jdk(release), "gc", library, tmp_path, flags).core
    histogram = sa_json("histo", core, status=3)
    core.unlink()
    orders = next(each for each in histogram["classes"] if each["name"] == "Doomed$Order")
    # The overrun covers the next Order, and only the mark word of the array after that.
    assert orders["instances"] == ORDERS - 1
    assert re.findall(r"(\d+) bytes at", " ".join(histogram["warnings"])) == ["16"]


def test_a_name_that_has_grown_is_not_repeated_in_every_frame(core):
    with sa.open_core(core) as vm:
        mirror = vm.instances("java.lang.Thread")[0].klass.mirror_address
        name = JavaObject(vm, mirror).ref("module").ref("name")
        assert name.text == "java.base"
        length = name.ref("value").address + object_model(vm).header_size
    with damaged(core, {length: struct.pack("<i", 100_000)}):
        frames = [frame for it in answer("threads", core)["threads"] for frame in it["frames"]]
    assert frames and not any(frame["module"] for frame in frames)


def test_a_field_that_a_class_of_the_jdk_has_lost_is_damage(core):
    with sa.open_core(core) as vm:
        string = instance_klass_at(vm, vm.well_known_class("String"))
        pool = string.constants
        texts = (at for at, tag in enumerate(pool.tags) if tag == Tag.UTF8)
        index = next(at for at in texts if pool.text(at) == "value")
        slot, other = pool.address + pool.sizeof(vm) + 8 * index, string.symbol.address
    with damaged(core, {slot: struct.pack("<Q", other)}):
        outcome = ask("threads", core)
    assert outcome.status == 3 and "lacks its field value" in outcome.stderr
