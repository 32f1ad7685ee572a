"""Encodings that changed without a trace in the tables."""

from sa.hotspot.layouts import feature_release
from sa.types import Image


def compressed_ints_avoid_zero(vm: Image) -> bool:
    return feature_release(vm) >= 20


def anonymous_class_bit(vm: Image) -> int:
    """The bit of InstanceKlass::_misc_flags that marks an anonymous class.

    It is 0 for later VMs, which say so in the data of the class's loader.
    """
    return 1 << 3 if feature_release(vm) == 8 else 0


def anonymous_classes_named_by_hash(vm: Image) -> bool:
    """Whether `getName()` appends the mirror's identity hash, and not the Klass address."""
    return feature_release(vm) < 11


def nmethod_states(vm: Image) -> tuple[str, ...]:
    """The names of `nmethod::_state` from 0 up. Zombie and unloaded code is alike dead."""
    if feature_release(vm) == 8:
        return ("in_use", "not_entrant", "dead", "dead")
    return ("in_use", "not_entrant", "not_entrant", "dead", "dead")


def opcodes_are_known(vm: Image) -> bool:
    """Whether the VM's own opcodes are numbered as they have been since JDK 8."""
    return feature_release(vm) < 28 and "FlatArrayKlass" not in vm.types
