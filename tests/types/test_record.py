import random
import struct

import pytest

from sa.errors import Damaged, Unreadable, Unsupported
from sa.types import CField, Image, Record, TypeDatabase, integer, nullable
from tests.harness.fake import BASE, FakeTarget


class Node(Record, ctype="Node"):
    value = integer("_new_name", "_value")
    absent = integer("_absent")
    next = nullable(lambda: Node, "_next")


def image(data, value_offset, size, is_unsigned=False):
    types = TypeDatabase()
    number = types.declare("number")
    number.size, number.is_integer, number.is_unsigned = size, True, is_unsigned
    types.add_field(CField("Node", "_value", "volatile number", value_offset))
    types.add_field(CField("Node", "_next", "Node*", 0))
    return Image(FakeTarget(data), types)


def test_offset_width_and_sign_come_from_each_vms_table():
    rng = random.Random(3)
    data = rng.randbytes(100_000)
    for _ in range(200):
        offset, size, is_unsigned = (
            rng.randrange(8, 64),
            rng.choice([1, 2, 4, 8]),
            rng.random() < 0.5,
        )
        vm = image(data, offset, size, is_unsigned)
        places = [rng.randrange(len(data) - 80) for _ in range(20)]
        expected = [
            int.from_bytes(data[at + offset :][:size], "little", signed=not is_unsigned)
            for at in places
        ]
        assert [Node(vm, BASE + at).value for at in places] == expected
        rows = Node.rows(vm, [BASE + at for at in places], Node.value, Node.next)
        assert [value for value, _ in rows] == expected


def test_what_is_missing_is_never_zero():
    vm = image(bytes(16), 8, 8)
    with pytest.raises(Unsupported, match="_absent"):
        _ = Node(vm, BASE).absent
    assert Node.rows(vm, [0, BASE + 100, BASE], Node.value) == [None, None, (0,)]


def test_a_table_that_makes_an_integer_a_float_is_refused():
    vm = image(bytes(16), 8, 8)
    vm.types.add_field(CField("Node", "_value", "double", 8))
    with pytest.raises(Unsupported, match="_value is a double"):
        _ = Node(vm, BASE).value


def test_a_list_that_loops_is_damage():
    vm = image(struct.pack("<4Q", BASE + 16, 1, BASE, 2), 8, 8)
    with pytest.raises(Damaged, match="loops"):
        list(Node.chain(vm, BASE, Node.next, 100))


class Peeking(FakeTarget):
    def peek(self, address, size):
        return bytes(self.data[address - BASE :][:size]) if address >= BASE else b""


class Tailed(Node):
    usual_size = 40


@pytest.mark.parametrize("memory", [FakeTarget, Peeking])
def test_reading_ahead_changes_no_value(memory):
    rng = random.Random(5)
    for _ in range(300):
        length, width = rng.choice([0, 1, 63, 64, 507, 508, 509, 3000]), rng.choice([1, 2, 8])
        content = rng.randbytes(length * width)
        data = struct.pack("<i", length) + content + bytes(rng.choice([0, 1, 600]))
        assert memory(data).counted(BASE, struct.Struct("<i"), 4, width, 3000) == content
        with pytest.raises(Unreadable):
            memory(data[: 3 + len(content)]).counted(BASE, struct.Struct("<i"), 4, width, 3000)
        with pytest.raises(Damaged, match="outside the limit"):
            memory(data).counted(BASE, struct.Struct("<i"), 4, width, length - 1)
        data, offset = rng.randbytes(100), rng.randrange(8, 64)
        vm = image(data, offset, 1, is_unsigned=True)
        vm.target = memory(data)
        node, start, size = Tailed(vm, BASE), rng.randrange(50), rng.randrange(50)
        assert (node.value, node.bytes_at(BASE + start, size)) == (
            data[offset],
            data[start:][:size],
        )
        sound, lost = Node.read_together(vm, [BASE, BASE + 99])
        assert sound.value == data[offset]
        with pytest.raises(Unreadable):
            _ = lost.value
