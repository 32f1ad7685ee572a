"""`sa ps` opens every VM in sight, so what tests it runs where no other VM can be seen."""

import os
import subprocess
import sys
from functools import cache, wraps

from tests.harness import vms
from tests.harness.java import ROOT, TIMEOUT

_INSIDE = "SA_TEST_HAS_OWN_PIDS"
# A JVM that starts removes the counter files of the pids that it cannot see.
_OWN_COUNTER_FILES = 'mkdir -p "$0" && mount -t tmpfs -o mode=755 none "$0" && exec "$@"'


@cache
def unshare():
    """What goes before a command to give it a pid namespace of its own."""
    command = [vms.tool("unshare"), "-Urpfm", "--mount-proc", "--kill-child"]
    command += ["sh", "-c", _OWN_COUNTER_FILES, "/tmp/hsperfdata_root"]
    if subprocess.run([*command, "true"]).returncode:
        vms.missing("the right to make namespaces")
    return command


def in_own_pid_namespace(test):
    """Runs a test in a second pytest, which sees only the processes that it starts."""

    @wraps(test)
    def run(**fixtures):
        if os.environ.get(_INSIDE):
            return test(**fixtures)
        name = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)")
        pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", name]
        options = {"cwd": ROOT, "env": os.environ | {_INSIDE: "1"}, "timeout": TIMEOUT}
        done = subprocess.run([*unshare(), *pytest], capture_output=True, text=True, **options)
        assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr

    return run
