"""What a thread is doing, in VMs that export the field and in those that export only the next."""

import struct

import pytest

from sa.errors import Unsupported
from sa.hotspot.layouts.thread_dump import activity_of
from tests.harness.fake import FakeVm

SLEEPING = struct.pack("<QQii", 0, 0, 7, 1)  # the start routine, its argument, state, interrupted


@pytest.mark.parametrize(
    ("release", "exported"), [(8, ["_interrupted"]), (9, ["_interrupted"]), (17, ["_state"])]
)
def test_the_state_is_found_by_what_is_exported(release, exported):
    vm = FakeVm(release)
    vm.declare("OSThread", _start="u8", _argument="u8", _state="int", _interrupted="int")
    for name in {"_state", "_interrupted"}.difference(exported):
        del vm.types["OSThread"].fields[name]
    assert activity_of(vm, vm.target.put(SLEEPING)) == "sleeping"


def test_without_either_field_it_is_refused():
    vm = FakeVm(17)
    vm.declare("OSThread", _start="u8")
    with pytest.raises(Unsupported, match="OSThread"):
        activity_of(vm, vm.target.put(SLEEPING))
