"""Fill in what gdb left out of a core. gdb runs this as `mend_gcore.py PID CORE`, while attached.

An old gdb gives up on a mapping at its first unreadable page, and leaves zeros for the rest. Under
glibc 2.42 that page is a stack's guard, and the rest are the stacks of other threads.
"""

import os
import sys

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

PAGE = 4096


def mend(pid, path):
    with open(f"/proc/{pid}/mem", "rb") as memory, open(path, "r+b") as core:
        for load in ELFFile(core).iter_segments("PT_LOAD"):
            start, size = load["p_vaddr"], load["p_filesz"]
            if load["p_flags"] & P_FLAGS.PF_W and len(read(memory, start, size)) < size:
                for at in range(0, size, PAGE):
                    page = read(memory, start + at, PAGE)
                    os.pwrite(core.fileno(), page, load["p_offset"] + at)


def read(memory, address, size):
    try:
        return os.pread(memory.fileno(), size, address)
    except OSError:
        return b""


if __name__ == "__main__":
    mend(*sys.argv[1:])
