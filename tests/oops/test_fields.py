"""Field lists are written in both of HotSpot's forms, and must read back."""

import random
import struct
from types import SimpleNamespace

import pytest

from sa.errors import Damaged
from sa.oops.fields import JavaField, fields_from_array, fields_from_stream
from tests.harness.fake import FakeVm

FLAGS = ("initialized", "injected", "generic", "stable", "contended")
CONSTANTS = {f"FieldInfo::FieldFlags::_ff_{name}": bit for bit, name in enumerate(FLAGS)}
CONSTANTS |= {"FieldInfo::field_slots": 6, "FIELDINFO_TAG_SIZE": 2}
POOL = SimpleNamespace(texts=lambda indexes: {index: f"pool {index}" for index in indexes})
VM_SYMBOLS = 8


def make_vm(release):
    vm = FakeVm(release, CONSTANTS)
    vm.declare("Symbol", _length="u2", _body="u1")
    texts = [f"vm {index}".encode() for index in range(VM_SYMBOLS)]
    symbols = [vm.target.put(struct.pack("<H", len(text)) + text) for text in texts]
    vm.set_static("Symbol::_vm_symbols[0]", symbols[0])
    vm.target.put(struct.pack(f"<{VM_SYMBOLS - 1}Q", *symbols[1:]))
    return vm


def random_field(rng, is_injected):
    name, signature = (rng.randrange(1, VM_SYMBOLS if is_injected else 0xFFFF) for _ in range(2))
    value, generic = (0 if is_injected else rng.choice([0, rng.randrange(0xFFFF)]) for _ in "ab")
    texts = (f"{'vm' if is_injected else 'pool'} {index}" for index in (name, signature))
    offset, access = rng.randrange(1 << rng.choice([7, 22])), rng.getrandbits(16) & 0x50DF
    return JavaField(*texts, offset, access, is_injected, name, signature, value, generic)


def random_fields(rng):
    own = [random_field(rng, False) for _ in range(rng.randrange(12))]
    return own, [random_field(rng, True) for _ in range(rng.randrange(3))]


def as_stream(vm, rng, own, injected):
    data = vm.stream(len(own), len(injected))
    for it in own + injected:
        group = rng.choice([0, 0, 7])
        value, generic = it.constant_value_index, it.generic_signature_index
        is_set = (value, it.is_injected, generic, rng.randrange(2), group)
        flags = sum(bool(each) << bit for bit, each in enumerate(is_set))
        data += vm.stream(it.name_index, it.signature_index, it.offset, it.access_flags, flags)
        data += vm.stream(*filter(None, (value, generic, group)))
    return data


def test_a_stream_reads_back():
    rng, vm = random.Random(1), make_vm(21)
    for _ in range(300):
        own, injected = random_fields(rng)
        data = as_stream(vm, rng, own, injected)
        address = vm.target.put(struct.pack("<i", len(data)) + data)
        assert fields_from_stream(vm, POOL, address) == own + injected
        vm.target.write(address, struct.pack("<i", rng.randrange(len(data))))
        with pytest.raises(Damaged):
            fields_from_stream(vm, POOL, address)


def test_an_array_reads_back():
    rng, vm = random.Random(2), make_vm(17)
    for _ in range(300):
        own, injected = random_fields(rng)
        slots = []
        for it in own + injected:
            access = it.access_flags | 0x800 * bool(it.generic_signature_index)
            high, low = divmod(it.offset << 2 | 1, 1 << 16)
            slots += access, it.name_index, it.signature_index, it.constant_value_index, low, high
        slots += filter(None, (it.generic_signature_index for it in own))
        address = vm.target.put(struct.pack(f"<i{len(slots)}H", len(slots), *slots))
        assert fields_from_array(vm, POOL, address, len(own)) == own + injected
