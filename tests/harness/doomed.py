"""Running Doomed.java, which dies in the native code of doomed.c."""

import subprocess

from tests.harness import vms
from tests.harness.crashes import FLAGS, Crashed
from tests.harness.java import PROGRAMS, Java, compiled, kernel_core_in

SECRET = "this-is-the-old-passane"


def build_library(folder):
    include = vms.jdk(21).home / "include"
    command = [vms.tool("gcc"), "-g", "-O1", "-shared", "-fPIC", "-pthread", f"-I{include}"]
    command += [f"-I{include}/linux", PROGRAMS / "doomed.c", "-o", folder / "libdoomed.so"]
    subprocess.run(command, check=True)
    return folder / "libdoomed.so"


def doom(jdk, how, library, folder, flags=()):
    """Some of these deaths leave no hs_err file."""
    classes = compiled("Doomed")
    usual = [each for each in FLAGS if not (flags and each == "-XX:+UseSerialGC")]
    java = Java(jdk, [*usual, *flags, "-cp", classes, "Doomed", how, library], folder)
    try:
        java.finish()
    finally:
        java.kill()
    return Crashed(kernel_core_in(folder), folder / "replay.log", folder / "hs_err.log", classes)
