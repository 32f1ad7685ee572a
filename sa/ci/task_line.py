"""What a compiler thread is at, in the words of the VM's thread dump."""

from sa.ci.compilation import env_of
from sa.hotspot.layouts.ci import add_ci_fields
from sa.oops.access import ACC_SYNCHRONIZED
from sa.runtime.java_thread import JavaThread


def task_line(thread: JavaThread) -> str | None:
    """A compiler thread's task, as a thread dump prints it; None if it has none.

    The VM is not paused, so the task may end meanwhile.
    """
    vm = thread.vm
    add_ci_fields(vm)
    if not ((env := env_of(thread)) and (task := env.task)):
        return None
    method, is_osr = task.method, task.entry_bci >= 0
    marks = {
        "%": is_osr,
        "s": method.access_flags & ACC_SYNCHRONIZED,
        "!": method.const.exception_table,
        "b": not vm.flags.get("BackgroundCompilation", True),
    }
    letters = "".join(letter if is_set else " " for letter, is_set in marks.items())
    tier = f"{task.tier} " if vm.flags.get("TieredCompilation") else ""
    entry = f" @ {task.entry_bci}" if is_osr else ""
    name = f"{method.class_name}::{method.name}{entry} ({method.const.code_size} bytes)"
    return f"{task.compile_id:4} {letters}  {tier}      {name}"
