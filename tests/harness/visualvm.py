"""VisualVM's heap library, as a second reader of heap dumps."""

from pathlib import Path

from tests.harness import vms
from tests.harness.java import compiled

LIBRARY = Path("/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar")
QUICK = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def visualvm_command(program, *arguments, flags=QUICK):
    """That runs one of fixtures/programs with the library."""
    if not LIBRARY.exists():
        vms.missing("visualvm")
    jdk = vms.debian_jdk()
    classes = compiled(program, jdk=jdk, options=("-cp", str(LIBRARY)))
    return [jdk.tool("java"), *flags, "-cp", f"{classes}:{LIBRARY}", program, *arguments]
