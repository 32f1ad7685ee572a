"""How the VM was started."""

import re

from sa.errors import bounded
from sa.hotspot.vm import HotSpot


def vm_arguments(vm: HotSpot) -> list[str]:
    """The options that the VM was given, from the command line and the environment alike."""
    count = bounded(vm.static("Arguments::_num_jvm_args"), 100_000, "the number of VM arguments")
    pointers = vm.target.array(vm.static("Arguments::_jvm_args_array"), "Q", count)
    return [vm.target.c_string(pointer) for pointer in pointers]


def java_command(vm: HotSpot) -> str | None:
    """The main class or jar with the program's arguments. An embedded VM has none."""
    return vm.static_text("Arguments::_java_command")


def main_of(command: str) -> str:
    """The main class or jar alone. The VM joins arguments by spaces, which a path may hold too."""
    spaced_jar = re.match(r"\.{0,2}/\S*(?: [^-/\s=][^\s=]*)*?\.[jw]ar(?= |$)", command)
    return spaced_jar[0] if spaced_jar else command.partition(" ")[0]
