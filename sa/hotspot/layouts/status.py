"""Bits in which the VM notes how a method may be inlined, and what has happened to a class."""

from collections.abc import Iterable
from typing import NamedTuple

from sa.hotspot.layouts import feature_release, refuse
from sa.hotspot.layouts.profiles import status_bits
from sa.hotspot.layouts.value_classes import has_value_classes
from sa.hotspot.vm import HotSpot
from sa.target.memory import WORD
from sa.types import per_vm

_REWRITTEN = 1  # the first bit of InstanceKlassFlags, which every linked class has
_OLD_REDEFINED = 1 << 7  # among the flags, up to JDK 20


class Bit(NamedTuple):
    """Something in a struct that is either set or not."""

    offset: int  # of a 64-bit word
    mask: int

    def set_in(self, vm: HotSpot, structs: Iterable[int]) -> set[int]:
        """The addresses of those structs in which it is set."""
        addresses = list(structs)
        rows = vm.target.unpack_each(WORD, [at + self.offset for at in addresses])
        return {at for at, row in zip(addresses, rows, strict=True) if row and row[0] & self.mask}


class InliningBits(NamedTuple):
    """What the JDK's annotations @ForceInline and @DontInline set in a Method."""

    is_forced: Bit
    is_forbidden: Bit


@per_vm
def inlining_bits(vm: HotSpot) -> InliningBits:
    method, constants = vm.types["Method"], vm.types.constants
    if forced := constants.get("Method::_force_inline"):
        offset, forbidden = method["_flags"].offset, vm.types.constant("Method::_dont_inline")
    elif "JVM_ACC_QUEUED" in constants:  # bit fields after the one byte of the intrinsic's id
        offset, forced, forbidden = method["_intrinsic_id"].offset + 1, 1 << 2, 1 << 5
    else:  # MethodFlags
        offset, forced, forbidden = status_bits(vm).offset, 1 << 11, 1 << 12
    return InliningBits(Bit(offset, forced), Bit(offset, forbidden))


class ClassBits(NamedTuple):
    """Where an InstanceKlass keeps the status bits that sa reads."""

    was_redefined: Bit  # or retransformed
    has_handles: Bit | None  # a method handle has named one of its methods; None if not noted


@per_vm
def class_bits(vm: HotSpot) -> ClassBits:
    klass, release = vm.types["InstanceKlass"], feature_release(vm)
    if flags := klass.get("_misc_flags"):
        redefined = vm.types.constants.get(
            "InstanceKlass::_misc_has_been_redefined", _OLD_REDEFINED
        )
        handles = {11: Bit(flags.offset, 1 << 15), 17: Bit(flags.offset, 1 << 13)}.get(release)
        member_names = klass["_oop_map_cache"].offset + 8  # a pointer to their table
        if release == 8 and klass["_jni_ids"].offset == member_names + 8:
            handles = Bit(member_names, -1)
        if release < 21:
            return ClassBits(Bit(flags.offset, redefined), handles)
    # InstanceKlassFlags, which is the flags and a byte of status, fills the last gap there.
    end = klass["_init_thread"].offset
    last = max(each.offset for each in klass.fields.values() if each.offset < end)
    width = 4 if has_value_classes(vm) else 2
    offset = last + width & -width
    if (status := offset + width) >= end or not vm.target.u8(
        vm.well_known_class("Object") + offset
    ) & _REWRITTEN:
        raise refuse("a class's status", "it does not lie before InstanceKlass::_init_thread")
    if release < 21:  # JDK 20 has the flags there, but no status yet
        return ClassBits(Bit(offset, _OLD_REDEFINED), None)
    return ClassBits(Bit(status, 1 << 2), Bit(status, 1 << 1))
