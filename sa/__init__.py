"""Read a running JVM or its core file from outside: its threads, heap, memory and compiled code.

import sa

with sa.attach(pid) as vm:  # or sa.open_core(path)
    for method in vm.methods("java.util.*"):
        print(method, method.invocation_count)
"""

from sa.errors import Incomplete, Notice, SaError, collect_notices
from sa.jvm import Jvm
from sa.progress import watch_progress
from sa.version import __version__ as __version__
from sa.vms import attach, open_core, processes

__all__ = [
    "Incomplete",
    "Jvm",
    "Notice",
    "SaError",
    "attach",
    "collect_notices",
    "open_core",
    "processes",
    "watch_progress",
]
