"""Value classes, which JDK 28 has as a preview.

Such a VM has more bytecodes and profile records even while the preview is off, and sa reads those.
With it on, objects lie flat inside others and calls pass their fields, and sa reads neither.
"""

from sa.errors import Unsupported
from sa.hotspot.vm import HotSpot
from sa.types import per_vm

PREVIEW_MINOR_VERSION = 0xFFFF
ACC_IDENTITY = 0x20  # which such a VM adds to the InnerClasses entries of older class files


@per_vm
def has_value_classes(vm: HotSpot) -> bool:
    return "FlatArrayKlass" in vm.types


def refuse_value_classes(what: str) -> Unsupported:
    return Unsupported(f"sa does not yet know {what}, which came with this VM's value classes")


def flat_field_bits(vm: HotSpot) -> int:
    """The flags of a field that holds an object's own fields in place of a reference."""
    names = ("flat", "null_marker") if has_value_classes(vm) else ()
    return sum(1 << vm.types.shift(f"FieldInfo::FieldFlags::_ff_{name}") for name in names)


def check_not_flat(vm: HotSpot, array_class: int) -> None:
    if has_value_classes(vm):
        field = vm.types["Klass"]["_kind"]
        flat = vm.types.constant("Klass::KlassKind::FlatArrayKlassKind")
        if vm.scalar(field, array_class + field.offset) == flat:
            raise refuse_value_classes("flat arrays")


def check_frames_are_fixed(vm: HotSpot) -> None:
    """A method that takes an object as its fields may extend the frame of its caller."""
    if has_value_classes(vm) and vm.flags.number("ValueTypePassFieldsAsArgs"):
        raise refuse_value_classes("the stack frames of --enable-preview")
