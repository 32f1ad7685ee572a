"""Oop maps are laid out as HotSpot does, in JDK 8's form and in the packed one."""

import random
import struct
from types import SimpleNamespace

import pytest

from sa.code.oop_maps import OopMapEntry, OopMaps
from sa.errors import Damaged
from tests.harness.fake import FakeVm

CODE, FIRST_SLOT = 0x7000_0000, 616
NAMES = ("oop", "narrowoop", "callee_saved", "derived_oop")
# The bits of each kind, and how many bits they take.
ENCODINGS = {8: ((1, 4, 8, 16), 5), 11: ((1, 2, 4, 8), 4), 21: ((0, 1, 2, 3), 2)}


def make_vm(release):
    codes, shift = ENCODINGS[release]
    constants = {f"OopMapValue::{n}_value": code for n, code in zip(NAMES, codes, strict=True)}
    vm = FakeVm(release, constants | {"OopMapValue::register_shift": shift})
    vm.set_static("VMRegImpl::stack0", FIRST_SLOT)
    if release == 8:
        vm.declare("OopMapSet", _om_count="int", _om_data="OopMap**")
        vm.declare(
            "OopMap", _pc_offset="int", _omv_count="int", _omv_data_size="int", _omv_data="u1*"
        )
    else:
        vm.declare("ImmutableOopMapSet", _count="int", _size="int")
        vm.declare("ImmutableOopMap", _count="int")
    return vm


def random_map(vm, rng):
    (codes, shift), entries, data = ENCODINGS[vm.release], [], b""
    for _ in range(rng.randrange(12)):
        kind, place = rng.randrange(4), rng.randrange(2 * FIRST_SLOT)
        other = [rng.randrange(700)] * (kind >= 2)
        data += vm.stream(place << shift | codes[kind], *other)
        register = place if place < FIRST_SLOT else None
        entries.append(OopMapEntry(NAMES[kind], register, 4 * (place - FIRST_SLOT), sum(other)))
    return entries, data


def lay_out(vm, maps):
    """`maps` has a count and the bytes of its entries for each pc."""
    if vm.release == 8:
        each = [
            vm.new(
                "OopMap",
                _pc_offset=pc - CODE,
                _omv_count=count,
                _omv_data=vm.target.put(data),
                _omv_data_size=len(data),
            )
            for pc, (count, data) in maps.items()
        ]
        table = vm.target.put(struct.pack(f"<{len(each)}Q", *each))
        address = vm.new("OopMapSet", _om_count=len(each), _om_data=table)
    else:
        pairs = body = b""
        for pc, (count, data) in maps.items():
            pairs += struct.pack("<2i", pc - CODE, len(body))
            body += struct.pack("<i", count) + data + bytes(-len(data) % 4)
        size = 8 + len(pairs + body)
        address = vm.new("ImmutableOopMapSet", pairs + body, _count=len(maps), _size=size)
    return OopMaps(SimpleNamespace(vm=vm, oop_maps=address, code_begin=CODE))


@pytest.mark.parametrize("release", ENCODINGS)
def test_maps_read_back(release):
    rng = random.Random(release)
    for _ in range(100):
        vm = make_vm(release)
        made = {CODE + 2 * at: random_map(vm, rng) for at in sorted(rng.sample(range(999), 5))}
        maps = lay_out(vm, {pc: (len(entries), data) for pc, (entries, data) in made.items()})
        for pc, (entries, _) in made.items():
            assert pc in maps and maps.at(pc) == entries
            assert pc + 1 not in maps and maps.at(pc + 1) == []


@pytest.mark.parametrize("release", ENCODINGS)
@pytest.mark.parametrize("count", [-1, 5, 1 << 30])
def test_a_count_beyond_the_data_is_damage(release, count):
    vm = make_vm(release)
    with pytest.raises(Damaged):
        lay_out(vm, {CODE: (count, vm.stream(1, 1, 1, 1))}).at(CODE)
