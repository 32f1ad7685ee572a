"""How a compiler crashed, and whether two crashes are the same one."""

import re
from typing import Literal, NamedTuple

Verdict = Literal["reproduced", "not_reproduced", "other_crash", "unknown"]

_SIGNAL = re.compile(r"^#  (SIG\w+) \(0x", re.M)
_ERROR = re.compile(
    r"^#  (?:Internal|Out of Memory) Error \((?:\S*/)?(.*)\), pid=.*\n(?:#  (?:Error: )?(.*))?",
    re.M,
)
_VM_FRAME = re.compile(r"^(?:# )?V  \[[^\]]*\+0x([0-9a-f]+)\](?:  (.*?)(?:\(.*)?\+0x)?", re.M)
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")


class Fault(NamedTuple):
    """A fatal signal or error, with the place in HotSpot where it arose."""

    signal: str | None  # such as "SIGSEGV"; None for an error that the VM found itself
    message: str | None = None  # the first line of that error's message
    source: str | None = None  # its file and line in HotSpot
    function: str | None = None  # a signal's innermost frame in libjvm; None without symbols
    offset: int | None = None  # of that frame's pc in libjvm

    def __str__(self) -> str:
        if self.signal is None:
            message = f": {self.message}" if self.message else ""
            return f"an error in {self.source or 'an unknown place'}{message}"
        offset = "" if self.offset is None else f"[libjvm.so+{self.offset:#x}]"
        place = " ".join(filter(None, (self.function, offset)))
        return f"{self.signal} in {place or 'an unknown place'}"


def fault_in_log(log: str) -> Fault | None:
    """The crash that the text of an hs_err file reports."""
    if signal := _SIGNAL.search(log):
        frame = _VM_FRAME.search(log)
        return Fault(signal[1], None, None, frame and frame[2], frame and int(frame[1], 16))
    error = _ERROR.search(log)
    return Fault(None, error[2], error[1]) if error else None


def is_same(original: Fault, replayed: Fault, is_same_build: bool) -> bool | None:
    """Whether two crashes are the same; None if of one kind, but at incomparable places.

    Offsets and line numbers hold within one build. Across builds, functions and files do.
    """
    if original.signal != replayed.signal:
        return False
    if original.signal is None:
        if not (original.source and replayed.source):
            return None
        first, second = (
            each if is_same_build else each.partition(":")[0]
            for each in (original.source, replayed.source)
        )
        return first == second and _is_same_message(original.message, replayed.message)
    if is_same_build and None not in (original.offset, replayed.offset):
        return original.offset == replayed.offset
    if original.function and replayed.function:
        return original.function.partition("(")[0] == replayed.function.partition("(")[0]
    return None


def _is_same_message(original: str | None, replayed: str | None) -> bool:
    """Apart from ids, sizes and addresses, and from whatever a mask has cut off."""
    if not (original and replayed):
        return True
    first, second = (_NUMBER.sub("0", each.strip()) for each in (original, replayed))
    known, mask, _ = first.partition("**")
    return second.startswith(known) if mask else first == second
