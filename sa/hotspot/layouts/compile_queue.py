"""The compile queues. No table names them, but each compiler thread points to its own."""

import re
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.layouts import feature_release
from sa.types import Image

_QUEUE_NAME = re.compile(r"(C1|C2|JVMCI) ?\w* ?queue", re.IGNORECASE)


class CompilerPlaces(NamedTuple):
    compiler: str  # "C1", "C2" or "JVMCI"
    task: int  # the address of the thread's pointer to its CompileTask
    queue_length: int  # the address of an int


def compiler_places(vm: Image, thread: int) -> CompilerPlaces | None:
    """Where a compiler thread's task and queue are; None for any other JavaThread."""
    env = thread + vm.types["CompilerThread"]["_env"].offset
    with suppress(Damaged):
        queue = vm.target.word(env + 24)
        if name := _QUEUE_NAME.fullmatch(vm.target.c_string(vm.target.word(queue), 64)):
            has_lock = feature_release(vm) == 8
            return CompilerPlaces(name[1], env + 16, queue + (40 if has_lock else 32))
    return None
