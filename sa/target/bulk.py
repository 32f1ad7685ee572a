"""Copying much from a process in one step, where /proc/PID/mem goes page by page."""

import ctypes
import errno
from array import array

MAX_PIECES = 1024  # IOV_MAX
_Vector = ctypes.c_size_t * 2
read_vectors = ctypes.CDLL(None, use_errno=True).process_vm_readv
_POINTER, _LONG = ctypes.c_void_p, ctypes.c_ulong
read_vectors.argtypes = (ctypes.c_int, _POINTER, _LONG, _POINTER, _LONG, _LONG)
read_vectors.restype = ctypes.c_ssize_t


def copy_from_process(pid: int, address: int, buffer: memoryview) -> bool:
    """Whether the whole buffer was filled."""
    size = len(buffer)
    if not size or not 0 <= address < 1 << 64:
        return False
    local = _Vector(ctypes.addressof(ctypes.c_char.from_buffer(buffer)), size)
    return bool(read_vectors(pid, local, 1, _Vector(address, size), 1, 0) == size)


def gather_from_process(
    pid: int, addresses: list[int], size: int
) -> tuple[bytearray, list[int]] | None:
    """`size` bytes from each address, side by side, and the indexes of those that are not mapped.

    None if the call is of no use: a sandbox forbids it, or the process is gone.
    """
    count = len(addresses)
    data = bytearray(count * size)
    pieces = array("Q", [size]) * (2 * count)
    pieces[::2] = array("Q", addresses)
    here, there = ctypes.addressof(ctypes.c_char.from_buffer(data)), pieces.buffer_info()[0]
    failed, done = [], 0
    while done < count:
        batch = min(count - done, MAX_PIECES)
        local = _Vector(here + done * size, batch * size)
        copied = read_vectors(pid, local, 1, there + 16 * done, batch, 0)
        if copied < 0 and ctypes.get_errno() != errno.EFAULT:
            return None
        done += (whole := max(copied, 0) // size)
        if whole < batch:  # the kernel stops at the first piece that it cannot read
            failed.append(done)
            done += 1
    return data, failed
