"""References are coloured and objects forwarded as ZGC's source does it, on a fake VM."""

import random
import struct

import pytest

from sa.gc.zgc import open_collector
from sa.target.arch import AARCH64, X86_64
from tests.harness.fake import FakeVm

GRANULE, GRANULES, HEAP_BITS = 1 << 21, 8, 42
REMEMBERED = 0x30


def wang(key):
    key = (~key + (key << 15)) % 2**32
    key ^= key >> 12
    key = (key + (key << 2)) % 2**32
    key ^= key >> 4
    key = key * 2057 % 2**32
    return key ^ key >> 16


def words(vm, *values):
    return vm.target.put(struct.pack(f"<{len(values)}Q", *values))


def relocate(vm, rng, page, to):
    """Moves some objects of one page to another. Gives a map with their table, and the moves."""
    indexes = rng.sample(range(GRANULE // 8), 40)
    moves = {page * GRANULE + 8 * old: to * GRANULE + 16 * n for n, old in enumerate(indexes)}
    table = [0] * 64
    for index, new in zip(indexes, moves.values(), strict=True):
        slot = wang(index) % 64
        while table[slot]:
            slot = (slot + 1) % 64
        table[slot] = index << 46 | new << 1 | 1
    head = {"_virtual": page * GRANULE, "_object_alignment_shift": 3, "_entries": 64}
    forwarding = vm.new("ZForwarding", struct.pack("<64Q", *table), **head)
    return words(vm, *(forwarding * (each == page) for each in range(GRANULES))), moves


def zgc_vm(release, **masks):
    vm = FakeVm(release)
    vm.declare("ZForwarding", _virtual="u8", _object_alignment_shift="u8", _entries="u8")
    vm.declare("ZCollectedHeap", _heap="u8")
    vm.declare("ZHeap", _page_allocator="u8", _page_table="u8", _pages="u8", _forwarding_table="u8")
    vm.types["ZHeap"].size = 8 * 13
    values = {"_ZAddressOffsetMask": 2**HEAP_BITS - 1, **masks}
    vm.declare("ZGlobalsForVMStructs", **dict.fromkeys(values, "u8*"))
    pointers = {name: words(vm, value) for name, value in values.items()}
    vm.set_static("ZGlobalsForVMStructs::_instance_p", vm.new("ZGlobalsForVMStructs", **pointers))
    heap = words(vm, 0, GRANULES, words(vm, *[0] * GRANULES), *[0] * 10)
    vm.set_static("Universe::_collectedHeap", heap)
    return vm, heap


def test_one_generation_forwards_only_references_of_a_bad_colour():
    marked_0, marked_1, remapped = (1 << HEAP_BITS + bit for bit in range(3))
    for seed in range(20):
        vm, heap = zgc_vm(17, _ZAddressWeakBadMask=marked_0 | marked_1)
        table, moves = relocate(vm, rng := random.Random(seed), 1, 5)
        vm.target.write(heap + 24, struct.pack("<2Q", GRANULES, table))
        zgc = open_collector(vm)
        for old, new in moves.items():
            assert zgc.resolve(rng.choice([marked_0, marked_1]) | old) == remapped | new
            assert zgc.resolve(remapped | old) == remapped | old  # a new object in its place
        assert zgc.resolve(marked_0 | 3 * GRANULE) == remapped | 3 * GRANULE
        assert zgc.resolve(0) == 0


@pytest.mark.parametrize("arch", [X86_64, AARCH64], ids=lambda arch: arch.name)
@pytest.mark.parametrize("good", range(4))
def test_two_generations_forward_by_the_flips_that_a_reference_has_missed(arch, good):
    def bits(colour):
        return (1 << colour if arch is X86_64 else 0xF ^ 1 << colour) << 12

    def coloured(offset, colour, low=0x10):
        return (
            (2**HEAP_BITS | offset) << (13 + colour if arch is X86_64 else 16) | bits(colour) | low
        )

    vm, heap = zgc_vm(25, _ZPointerLoadGoodMask=bits(good))
    vm.target.arch, rng = arch, random.Random(good)
    (young, of_young), (old, of_old) = relocate(vm, rng, 1, 5), relocate(vm, rng, 2, 6)
    generations = (0, heap, heap + 8, GRANULES, young, 1, heap, heap + 8, GRANULES, old)
    vm.target.write(heap + 24, struct.pack("<10Q", *generations))
    zgc = open_collector(vm)
    # A young relocation flips bit 0 of the good colour, and an old one bit 1.
    for missed, moved in enumerate([{}, of_young, of_old, of_young | of_old]):
        for offset in [*of_young, *of_old]:
            found = zgc.resolve(coloured(offset, good ^ missed))
            assert found == 2**HEAP_BITS | moved.get(offset, offset)
    for offset in [*of_young, *of_old]:  # both remembered bits: from an old object to an old one
        found = zgc.resolve(coloured(offset, good ^ 3, REMEMBERED))
        assert found == 2**HEAP_BITS | of_old.get(offset, offset)
    assert zgc.resolve(bits(good) | REMEMBERED) == 0  # a null has a colour too
