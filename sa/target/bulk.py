"""Copying much from a process in one step, where /proc/PID/mem goes page by page."""

import ctypes
import errno
from bisect import bisect_right
from itertools import accumulate

_MAX_PIECES = 1024  # IOV_MAX
_Vector = ctypes.c_size_t * 2
_read_vectors = ctypes.CDLL(None, use_errno=True).process_vm_readv
_POINTER, _LONG = ctypes.c_void_p, ctypes.c_ulong
_read_vectors.argtypes = (ctypes.c_int, _POINTER, _LONG, _POINTER, _LONG, _LONG)
_read_vectors.restype = ctypes.c_ssize_t


def copy_from_process(pid: int, address: int, buffer: memoryview) -> bool:
    """Whether the whole buffer was filled."""
    size = len(buffer)
    if not size or not 0 <= address < 1 << 64:
        return False
    local = _Vector(_address_of(buffer), size)
    return bool(_read_vectors(pid, local, 1, _Vector(address, size), 1, 0) == size)


def gather_from_process(pid: int, pieces: memoryview, buffer: memoryview) -> list[int] | None:
    """`Memory.gather`, at a thousand pieces to a system call.

    None if the call is of no use: a sandbox forbids it, or the process is gone.
    """
    starts = [0, *accumulate(pieces[1::2].tolist())]  # of each piece in the buffer
    here, there, count = _address_of(buffer), _address_of(pieces), len(pieces) // 2
    failed, done = [], 0
    while done < count:
        stop = min(count, done + _MAX_PIECES)
        local = _Vector(here + starts[done], starts[stop] - starts[done])
        copied = _read_vectors(pid, local, 1, there + 16 * done, stop - done, 0)
        if copied < 0 and ctypes.get_errno() != errno.EFAULT:
            return None
        done = bisect_right(starts, starts[done] + max(copied, 0), done, stop + 1) - 1
        if done < stop:  # the kernel stops at the first piece that it cannot read
            failed.append(done)
            done += 1
    return failed


def _address_of(buffer: memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))
