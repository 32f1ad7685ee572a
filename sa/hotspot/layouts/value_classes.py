"""Value classes, which JDK 28 has as a preview.

Such a VM has more bytecodes and profile records even while the preview is off, and sa reads those.
With it on, objects lie flat inside others and calls pass their fields, and sa reads neither.
"""

from sa.errors import Unsupported
from sa.hotspot.vm import HotSpot
from sa.types import per_vm

ACC_IDENTITY = 0x20  # which such a VM adds to the InnerClasses entries of older class files


@per_vm
def has_value_classes(vm: HotSpot) -> bool:
    return "FlatArrayKlass" in vm.types


def refuse_value_classes(what: str) -> Unsupported:
    return Unsupported(
        f"sa cannot read {what} in a VM with value classes",
        "docs/support.md lists what works on which VM.",
    )
