"""What the VM's tables do not say. This package is the only place that compares versions.

Each entry is checked against the target before it is trusted, and a failed check refuses that one
feature by name.
"""

from sa.errors import Unsupported
from sa.types import Image, per_vm


@per_vm
def feature_release(vm: Image) -> int:
    """The JDK's release: 8, 11, 17 and so on. For use inside this package only."""
    # Before JDK 9 the VM had its own numbers, with no third one, and a single code heap.
    has_third = vm.types.find("Abstract_VM_Version::_vm_security_version")
    if not has_third and vm.types.find("CodeCache::_heap"):
        return 8
    return vm.static("Abstract_VM_Version::_vm_major_version")


def refuse(feature: str, check: str) -> Unsupported:
    return Unsupported(
        f"{feature} cannot be read from this VM, whose layout is not the known one: {check}",
        "docs/adding-a-jdk.md says how to teach sa a new layout.",
    )
