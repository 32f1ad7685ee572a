"""Copying megabytes from a process in one step, where /proc/PID/mem goes page by page."""

import ctypes

_libc = ctypes.CDLL(None)
_libc.process_vm_readv.restype = ctypes.c_ssize_t
_IoVector = ctypes.c_size_t * 2


def copy_from_process(pid: int, address: int, buffer: memoryview) -> bool:
    """Whether the whole buffer was filled."""
    size = len(buffer)
    if not size or not 0 <= address < 1 << 64:
        return False
    local = _IoVector(ctypes.addressof(ctypes.c_char.from_buffer(buffer)), size)
    one, no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    copied: int = _libc.process_vm_readv(pid, local, one, _IoVector(address, size), one, no_flags)
    return copied == size
