"""The types at branch targets, for bytecodes whose types the test knows by construction."""

import random
from contextlib import suppress
from types import SimpleNamespace

import pytest

from sa.classfile.typeflow import THIS, TOP, TypeFlow
from sa.errors import Damaged
from sa.oops.bytecodes import OPCODES, instructions
from sa.oops.method import Handler

CLASSES = {1: "A", 2: "B", 3: "[I", 4: "Failure"}
MEMBERS = {5: ("A", "<init>", "()V"), 6: ("A", "take", "(LBase;)V")}
POOL = SimpleNamespace(class_names=CLASSES, member=MEMBERS.__getitem__, tags=bytes(7))
SLOTS = 8


def op(name, *operands):
    return bytes([OPCODES[name], *operands])


def jump(name, distance):
    return op(name, *distance.to_bytes(2, signed=True))


def cast(index):
    return op("aconst_null") + op("checkcast", 0, index)


def of(*descriptors):
    return frozenset(descriptors)


# Code that leaves one value, the instruction that stores it, and its words.
VALUES = [
    (op("iconst_1"), "istore", ["I"]),
    (op("lconst_0") + op("lconst_1") + op("lcmp"), "istore", ["I"]),
    (op("iconst_2") + op("i2f"), "fstore", ["F"]),
    (op("lconst_1") + op("iconst_3") + op("lshl"), "lstore", ["J", TOP]),
    (op("dconst_1") + op("dup2") + op("dmul"), "dstore", ["D", TOP]),
    (op("aconst_null"), "astore", [of()]),
    (cast(1), "astore", [of("LA;")]),
    (op("iconst_1") + op("newarray", 10), "astore", [of("[I")]),
    (op("iconst_1") + op("anewarray", 0, 2) + op("iconst_0") + op("aaload"), "astore", [of("LB;")]),
    (op("new", 0, 1) + op("dup") + op("invokespecial", 0, 5), "astore", [of("LA;")]),
]


def flow(code, handlers=(), name="run", is_static=True):
    method = SimpleNamespace(
        name=name,
        signature="()V",
        is_static=is_static,
        holder=SimpleNamespace(internal_name="B"),
        const=SimpleNamespace(exception_table=list(handlers), max_locals=SLOTS),
    )
    return TypeFlow(method, POOL, list(instructions(code)))


def stores(rng, slots):
    """Random stores, and the locals after them by the rules of the JVM's specification."""
    code, slots = b"", list(slots)
    for _ in range(rng.randrange(6)):
        (push, store, words), slot = rng.choice(VALUES), rng.randrange(SLOTS - 1)
        code += push + rng.choice([op(store, slot), op("wide", OPCODES[store], 0, slot)])
        if slot and slots[slot - 1] in ("J", "D"):
            slots[slot - 1] = TOP
        slots[slot : slot + len(words)] = words
    return code, slots


def joined(one, other):
    are_references = isinstance(one, frozenset) and isinstance(other, frozenset)
    return one | other if are_references else one if one == other else TOP


def test_both_arms_of_a_branch_meet():
    rng = random.Random(4)
    for _ in range(500):
        head, before = stores(rng, [TOP] * SLOTS)
        (left, after_left), (right, after_right) = stores(rng, before), stores(rng, before)
        right += op("nop")
        code = head + op("iconst_0") + jump("ifeq", 6 + len(left)) + left
        code += jump("goto", 3 + len(right)) + right
        frames = flow(code + op("return")).frames
        assert frames == {
            len(code) - len(right): (tuple(before), ()),
            len(code): (tuple(map(joined, after_left, after_right)), ()),
        }


def test_a_loop_widens_its_own_head():
    head = cast(1) + op("astore_0")
    body = op("aload_0") + op("invokestatic", 0, 6) + cast(2) + op("astore_0")
    found = flow(head + body + jump("goto", -len(body)))
    assert found.frames[len(head)].locals[0] == of("LA;", "LB;")
    assert found.uses == {of("LA;", "LB;"): {"LBase;"}}


def test_a_handler_sees_every_state_of_its_range():
    head = op("iconst_0") + op("istore_0") + op("iconst_0") + op("istore_1")
    code = head + op("fconst_0") + op("fstore_1") + op("return")
    frames = flow(code + op("athrow"), [Handler(len(head), len(code), len(code), 4)]).frames
    assert frames[len(code)] == (("I", *[TOP] * (SLOTS - 1)), (of("LFailure;"),))


def test_objects_are_raw_until_their_constructor():
    first = op("new", 0, 1) + jump("goto", 3)
    second = op("invokespecial", 0, 5) + op("aload_0") + op("invokespecial", 0, 5) + jump("goto", 3)
    frames = flow(first + second + op("return"), name="<init>", is_static=False).frames
    assert [(each.locals[0], each.stack) for each in frames.values()] == [
        (THIS, (0,)),
        (of("LB;"), ()),
    ]


@pytest.mark.parametrize("code", [op("pop") + op("return"), jump("goto", 1), op("nop")])
def test_nonsense_is_damage(code):
    with pytest.raises(Damaged):
        flow(code)


def test_noise_gives_frames_or_damage():
    rng, answered = random.Random(6), 0
    for _ in range(3000):
        code = bytearray(stores(rng, [TOP] * SLOTS)[0] + jump("goto", 3) + op("return"))
        code[rng.randrange(len(code))] = rng.randrange(200)
        with suppress(Damaged):
            answered += bool(flow(bytes(code)).frames)
    assert 0 < answered < 3000
