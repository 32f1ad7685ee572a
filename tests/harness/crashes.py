"""Crashing any JDK inside a compilation, which leaves a core beside the VM's own replay file."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from sa.target.elf import SYMBOL
from tests.harness.java import SMALL, Java, compiled, kernel_core_in

# -Xbatch keeps the Java thread, and so every counter, still.
FLAGS = (
    *SMALL,
    "-Xbatch",
    "-XX:+UseSerialGC",
    "-XX:+TieredCompilation",
    "-XX:ErrorFile=hs_err.log",
    "-XX:ReplayDataFile=replay.log",
)


class Crashed(NamedTuple):
    core: Path
    replay: Path  # the VM's own
    hs_err: Path
    classes: Path


@cache
def function_offset(jdk, prefix="_ZN5ciEnv15register_methodE"):
    """Where a function lies in libjvm.so, in hex. By default, the last step of a compilation."""
    with open(jdk.libjvm, "rb") as stream:
        file = ELFFile(stream)
        table, names = (file.get_section_by_name(name).data() for name in (".symtab", ".strtab"))
    for name, _, _, _, value, _ in SYMBOL.iter_unpack(table):
        if (
            names.startswith(prefix.encode(), name)
            and b"." not in names[name : names.find(0, name)]
        ):
            return f"{value:x}"
    raise AssertionError(f"no {prefix} in {jdk.libjvm}")


def crash(jdk, folder, program, *arguments, flags=(), **options):
    """Run a program until it dies. It patches its own libjvm to make sure of that."""
    classes = compiled(program)
    java = Java(jdk, [*FLAGS, *flags, "-cp", classes, program, *arguments], folder, **options)
    try:
        output = java.finish()
    finally:
        java.kill()
    assert (java.folder / "hs_err.log").exists(), output
    return Crashed(
        kernel_core_in(folder), java.folder / "replay.log", java.folder / "hs_err.log", classes
    )


def crash_in_compiler(jdk, compiler, folder, flags=(), **options):
    """Die while "c1" or "c2" compiles Crash.hot."""
    flags = ("-XX:CompileCommand=exclude,Crash::main", *flags)
    return crash(jdk, folder, "Crash", compiler, function_offset(jdk), flags=flags, **options)
