"""Where a loader's data keeps its list of classes, which JDK 8 does not export."""

from sa.hotspot.layouts import refuse
from sa.hotspot.vm import HotSpot
from sa.target.memory import WORD
from sa.types import per_vm


@per_vm
def class_list_offset(vm: HotSpot) -> int:
    if field := vm.types.find("ClassLoaderData::_klasses"):
        return field.offset
    # In the boot loader's data, it is the word that leads to a class of that loader.
    owner = vm.types.field("Klass::_class_loader_data", "InstanceKlass::_class_loader_data").offset
    boot = vm.target.word(vm.well_known_class("Object") + owner)
    words = vm.target.array(boot, "Q", min(vm.types["ClassLoaderData"].size // 8, 64))
    owners = vm.target.unpack_each(WORD, [word and word + owner for word in words])
    if (boot,) not in owners:
        raise refuse("the list of classes", "no field of the boot loader's data points to a class")
    return 8 * owners.index((boot,))
