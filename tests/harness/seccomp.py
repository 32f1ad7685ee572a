"""A system call refused to one process and its children, as Docker or Yama would refuse it."""

import ctypes
import errno
import struct

_PTRACE, _PERF_EVENT_OPEN = 101, 298
_SET_SECCOMP, _NO_NEW_PRIVILEGES, _FILTER = 22, 38, 2
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_FAIL, _ALLOW = 0x00050000, 0x7FFF0000


def forbid_perf_events():
    """A `preexec_fn`."""
    _forbid(_PERF_EVENT_OPEN)


def forbid_ptrace():
    _forbid(_PTRACE)


def _forbid(call):
    rows = [
        (_LOAD, 0, 0, 0),
        (_JUMP_IF_EQUAL, 0, 1, call),
        (_RETURN, 0, 0, _FAIL | errno.EPERM),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
    program = struct.pack("HP", len(rows), ctypes.addressof(code))
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
    assert prctl(_NO_NEW_PRIVILEGES, ctypes.c_ulong(1), zero, zero, zero) == 0
    assert prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER), program, zero, zero) == 0
