"""Reading jstack's format, and starting the program whose threads are all at rest."""

import re

from tests.harness.hangs import fixed_threads
from tests.harness.rest import resting

STACKS_FLAGS = (
    "-Xbatch",
    "-XX:CompileCommand=dontinline,Stacks::gate",
    "-XX:CompileCommand=exclude,Stacks::main",
)


def stacks(jdk, folder, *flags):
    return resting(jdk, "Stacks", folder=folder, flags=(*STACKS_FLAGS, *fixed_threads(jdk), *flags))


def parse(dump):
    """By thread name: its state line, and its frame and lock lines."""
    threads = {}
    dump = dump.replace(")\t", ")\n\t")  # older VMs forget to end the line of an eliminated lock
    for block in re.split(r'\n(?=")', dump.partition("Found one Java-level")[0]):
        if heading := re.match(r'"(.*?)" #\d+', block, re.S):
            body = block.partition("Locked ownable")[0]
            threads[heading[1]] = re.findall(
                r"^(?:\t|   (?=java.lang.Thread.State))(.*)", body, re.M
            )
    return threads


def synchronizers(dump):
    """By thread name, the address and class of what `-l` lists, for those that have any."""
    found = {}
    for block in re.split(r'\n(?=")', dump.partition("Found one Java-level")[0]):
        if owned := re.findall(r"- <(\w+)> \(a (.*)\)", block.partition("Locked ownable")[2]):
            found[block.split('"')[1]] = {(int(address, 16), name) for address, name in owned}
    return found


def frames_of(lines):
    return [line for line in lines if line.startswith("at ")]
