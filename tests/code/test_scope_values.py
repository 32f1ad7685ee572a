"""Values are written as HotSpot's debugInfo.cpp writes them, and must read back."""

import random
from contextlib import suppress
from types import SimpleNamespace

import pytest

from sa.code.scope_values import Constant, ConstantOop, Location, Monitor, Replaced, ScopeValues
from sa.errors import Damaged
from sa.hotspot.streams import compressed_stream
from tests.harness.fake import FakeVm

TYPES = {"normal": 1, "oop": 2, "int_in_long": 3, "lng": 4, "float_in_dbl": 5, "dbl": 6}
TYPES["narrowoop"] = 8
OOPS = range(0x5000, 0x5000 + 8 * 9)


class Writer:
    """Makes random values, each with its bytes."""

    def __init__(self, release, seed):
        self.vm = FakeVm(release, {f"Location::{name}": code for name, code in TYPES.items()})
        self.rng = random.Random(seed)
        self.objects = []

    def signed(self, bits):
        value = bits - (bits >> 31 << 32)
        return self.vm.signed_stream(value)

    def value(self, depth=0):
        rng, ints = self.rng, self.vm.stream
        bits = rng.getrandbits(rng.choice([3, 31, 64]))
        high, low = bits >> 32, bits & 0xFFFFFFFF
        kind, place = rng.choice(list(TYPES)), rng.randrange(5000)
        match rng.randrange(9 if depth < 3 else 7):
            case 0:
                return Location(kind, None, 4 * place), ints(0, place << 5 | TYPES[kind])
            case 1:
                return Location(kind, place, 4 * place), ints(0, place << 5 | 16 | TYPES[kind])
            case 2:
                return Constant("normal", low), ints(1) + self.signed(low)
            case 3:
                return Constant("lng", bits), ints(3) + self.signed(low) + self.signed(high)
            case 4:
                halves = (int(f"{half:032b}"[::-1], 2) for half in (high, low))
                return Constant("dbl", bits), ints(4, *halves)
            case 5:
                return self.oop()
            case 6:
                return None, ints(0, 0)  # an invalid location, as a dead value has
            case 7 if self.objects:
                number = rng.randrange(len(self.objects))
                return self.objects[number], ints(6, number)
        (mirror, head), (fields, tail) = self.oop(), self.values(depth + 1)
        self.objects.append(Replaced(mirror, fields))
        is_root = bytes([rng.randrange(2)] * (self.vm.release >= 21))
        return self.objects[-1], ints(5, len(self.objects) - 1) + is_root + head + tail

    def oop(self):
        index = self.rng.randrange(10)
        return ConstantOop(OOPS[8 * index - 8] if index else 0), self.vm.stream(2, index)

    def values(self, depth=0):
        made = [self.value(depth) for _ in range(self.rng.randrange(6))]
        data = b"".join(data for _, data in made)
        return [value for value, _ in made], self.vm.stream(len(made)) + data

    def reader(self, data):
        debug = SimpleNamespace(
            nmethod=SimpleNamespace(vm=self.vm, oops_section=OOPS),
            stream_at=lambda offset: compressed_stream(self.vm, b"\xff" + data, offset),
        )
        return ScopeValues(debug, 0)


@pytest.mark.parametrize("release", [8, 17, 21])
def test_values_read_back(release):
    for seed in range(300):
        writer = Writer(release, seed)
        values, data = writer.values()
        assert writer.reader(data).values(1) == values


@pytest.mark.parametrize("release", [8, 21])
def test_monitors_read_back(release):
    for seed in range(100):
        writer = Writer(release, seed)
        owners = [writer.value() for _ in range(3)]
        ints = writer.vm.stream
        rows = (ints(seed << 5) + data + bytes([n % 2]) for n, (_, data) in enumerate(owners))
        expected = [Monitor(owner, n == 1) for n, (owner, _) in enumerate(owners)]
        assert writer.reader(ints(3) + b"".join(rows)).monitors(1) == expected


def test_a_stream_that_is_cut_short_is_damage():
    for seed in range(200):
        writer = Writer(21, seed)
        _, data = writer.values()
        with pytest.raises(Damaged):
            writer.reader(data[: writer.rng.randrange(len(data))]).values(1)


def test_noise_gives_values_or_damage():
    answered = 0
    for seed in range(1000):
        writer = Writer(17, seed)
        with suppress(Damaged):
            data = bytes(writer.rng.choices(range(12), k=60))
            assert len(writer.reader(data).values(1)) == data[0]
            answered += 1
    assert 0 < answered < 1000


def test_objects_nested_without_end_are_refused():
    writer = Writer(17, 0)
    with pytest.raises(Damaged, match="depth"):
        writer.reader(writer.vm.stream(1, *[5, 0, 2, 1, 1] * 1000)).values(1)
