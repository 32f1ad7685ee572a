"""Where the VM keeps the class-file attributes that its tables leave out."""

from collections.abc import Callable
from typing import NamedTuple

from sa.hotspot.layouts import feature_release, refuse
from sa.types import Image, per_vm

OVERPASS = 1 << 6  # in a ConstMethod's flags: the VM made this method, for a default method


class Annotations(NamedTuple):
    """The four pointers of the VM's struct of this name."""

    of_class: int = 0
    of_fields: int = 0
    of_class_types: int = 0
    of_field_types: int = 0


class AttributeOffsets(NamedTuple):
    """Offsets of class attributes in InstanceKlass; None where the VM is older than one."""

    nest_members: int | None = None
    nest_host_index: int | None = None
    permitted_subclasses: int | None = None
    record_components: int | None = None


@per_vm
def attribute_offsets(vm: Image) -> AttributeOffsets:
    """Where this VM keeps the attributes.

    They fill the gap between two exported fields, and its size tells which are there.
    """
    klass, release = vm.types["InstanceKlass"], feature_release(vm)
    start = klass["_inner_classes"].offset + 8
    end = klass["_source_debug_extension"].offset
    words = (end - start) // 8
    if release < 11 and words == 0:
        return AttributeOffsets()
    if release < 14 and words == 3:
        return AttributeOffsets(start, start + 8)
    if release == 14 and words == 4:
        return AttributeOffsets(start, start + 8, None, end - 8)
    if words == 5:
        return AttributeOffsets(start, start + 8, end - 16, end - 8)
    if words == 4:
        exported = klass.get("_nest_host_index")
        host = exported.offset if exported else klass["_itable_len"].offset + 4
        return AttributeOffsets(start, host, end - 16, end - 8)
    raise refuse("a class file", f"{words} words follow InstanceKlass::_inner_classes")


class RecordComponent(NamedTuple):
    annotations: int
    type_annotations: int
    name_index: int
    descriptor_index: int
    generic_signature_index: int


def record_component(
    vm: Image, address: int, is_signature: Callable[[int], bool]
) -> RecordComponent:
    annotations, type_annotations = vm.target.array(address, "Q", 2)
    name, descriptor, third, fourth = vm.target.array(address + 16, "H", 4)
    # The third is the signature, or in older VMs the number of attributes, which it then follows.
    could_be_count = third == bool(annotations) + bool(type_annotations)
    signature = fourth or (third if not could_be_count and is_signature(third) else 0)
    return RecordComponent(annotations, type_annotations, name, descriptor, signature)
