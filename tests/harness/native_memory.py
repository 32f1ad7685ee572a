"""Running NativeMemory.java, which takes the memory that it is told to."""

import subprocess
from contextlib import contextmanager

from tests.harness import vms
from tests.harness.java import PROGRAMS, running

MB = 1 << 20


def library(folder):
    include = vms.jdk(21).home / "include"
    command = [vms.tool("gcc"), "-shared", "-fPIC", "-fno-builtin", "-pthread", f"-I{include}"]
    command += [f"-I{include}/linux", PROGRAMS / "native_memory.c", "-o", folder / "libmemory.so"]
    subprocess.run(command, check=True)
    return folder / "libmemory.so"


@contextmanager
def native_memory(jdk, library, folder, *flags, env=None):
    """Without a compiler, its memory stays still."""
    flags = ("-Xint", "-Xmx128m", "-XX:MaxDirectMemorySize=256m", *flags)
    env = {"MALLOC_ARENA_MAX": "4", **(env or {})}
    with running(jdk, "NativeMemory", library, folder=folder, flags=flags, env=env) as java:
        yield java


def take(java, what, count, size):
    java.send(f"{what} {count} {size}")
    java.wait_for("READY")
