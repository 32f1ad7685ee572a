"""The child of a fork has its parent's list of threads, but only the thread that forked."""

from sa.errors import notice
from sa.stacks.capture import ThreadCopy
from sa.target.base import NativeThread, Target


def survivors_of_fork(
    target: Target, copies: list[ThreadCopy], natives: list[NativeThread]
) -> list[ThreadCopy] | None:
    """The threads that exist in the child of a fork; None if the target is no such child.

    Any VM that has started runs several Java threads of its own, such as the reference handler.
    """
    alive = [copy for copy in copies if copy.native]
    listed = [copy for copy in copies if copy.thread and copy.tid]
    # A core that was cut short may have lost the notes of its threads.
    if not natives or target.truncation or sum(bool(copy.native) for copy in listed) > 1:
        return None
    if (gone := sum(not copy.native for copy in listed)) < 2:
        return None
    for copy in alive:
        copy.tid = copy.native and copy.native.tid
    notice(
        f"{target.name} was forked from a JVM, and only the thread that forked lives on in it; "
        f"its parent's {gone} other Java threads are left out"
    )
    return alive
