"""Line tables, on seeded entries and on each way of cutting them short."""

import random

import pytest

from sa.oops.lines import LineDecoder
from tests.harness.fake import FakeVm


def entry(vm, bci, line):
    if 0 <= bci < 32 and 0 <= line < 8 and 0 < (code := bci << 3 | line) < 0xFF:
        return bytes([code])
    return b"\xff" + vm.signed_stream(bci, line)


@pytest.mark.parametrize("release", [8, 21])
def test_steps_come_back_and_a_cut_table_has_no_end(release):
    vm, chance = FakeVm(release), random.Random(release)
    decoder = LineDecoder(vm)
    for _ in range(200):
        limits = chance.choices([8, 300, 65536], k=chance.randrange(1, 8))
        steps = [(chance.randrange(it), chance.randrange(-it // 4, it)) for it in limits]
        table = b"".join(entry(vm, *step) for step in steps) + b"\0"
        assert decoder.match(table + b"\1\0")[0] == table
        found = decoder.steps(table[:-1])
        assert list(zip(found.bcis, found.lines, strict=True)) == steps
        assert not any(decoder.match(table, 0, end) for end in range(len(table)))


@pytest.mark.parametrize("table", [b"\1\xff\0", b"\1\xff\2\0", b"\1\xff\xc0\0\1\0"])
def test_a_zero_inside_an_escape_ends_no_table(table):
    assert LineDecoder(FakeVm(21)).match(table) is None
