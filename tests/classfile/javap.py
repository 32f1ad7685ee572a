"""Comparing class files by what the JDK's own javap says about them."""

import re
import subprocess

QUICK = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def javap(jdk, *arguments):
    command = [jdk.tool("javap"), *(f"-J{flag}" for flag in QUICK), "-p", *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, encoding="latin-1")
    assert not done.stderr, done.stderr
    return done.stdout


def members(listing):
    """For each class of a `javap -c` listing, its members in any order."""
    classes = re.split(r"(?m)^}\n", listing)[:-1]
    return [sorted(part.strip() for part in re.split(r"(?m)^(?=  \S)", each)) for each in classes]


def details(listing):
    """A `javap -v` listing in parts, without what a rebuilt class may change.

    That is the size of the file, the order of members and attributes, and the constant pool's end.
    """
    listing = re.sub(
        r"(?m)^(Classfile |  Last modified |  \S+ checksum | +#\d+ = ).*\n", "", listing
    )
    members = re.split(r"(?m)^(?=\S|  \S.*[;{]$)", listing)
    return sorted(
        sorted(p.strip() for p in re.split(r"(?m)^(?= {4,6}[A-Z]\w+:)", m)) for m in members
    )
