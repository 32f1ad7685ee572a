"""What a stop does to the system call in which a thread sleeps. See signal(7).

The kernel resumes most calls as if nothing had happened. The others are *fragile*: they fail with
EINTR, or return having done part of their work. A call that is not known here counts as fragile.
"""

import os

_COMMON = "io_uring_enter=426 epoll_pwait2=441 futex_waitv=449"
_NUMBERS = {
    "x86_64": """read=0 write=1 poll=7 readv=19 writev=20 select=23 pause=34 nanosleep=35
        sendfile=40 connect=42 accept=43 sendto=44 recvfrom=45 sendmsg=46 recvmsg=47 wait4=61
        semop=65 msgsnd=69 msgrcv=70 flock=73 rt_sigtimedwait=128 rt_sigsuspend=130 futex=202
        io_getevents=208 restart_syscall=219 semtimedop=220 clock_nanosleep=230 epoll_wait=232
        waitid=247 pselect6=270 ppoll=271 splice=275 epoll_pwait=281 accept4=288 recvmmsg=299
        sendmmsg=307 preadv2=327 pwritev2=328 io_pgetevents=333""",
    "aarch64": """io_getevents=4 epoll_pwait=22 flock=32 read=63 write=64 readv=65 writev=66
        sendfile=71 pselect6=72 ppoll=73 splice=76 waitid=95 futex=98 nanosleep=101
        clock_nanosleep=115 restart_syscall=128 rt_sigsuspend=133 rt_sigtimedwait=137 msgrcv=188
        msgsnd=189 semtimedop=192 semop=193 accept=202 connect=203 sendto=206 recvfrom=207
        sendmsg=211 recvmsg=212 accept4=242 recvmmsg=243 wait4=260 sendmmsg=269 preadv2=286
        pwritev2=287 io_pgetevents=292""",
    "ppc64le": """restart_syscall=0 read=3 write=4 pause=29 wait4=114 select=142 flock=143
        readv=145 writev=146 nanosleep=162 poll=167 rt_sigsuspend=178 sendfile=186 futex=221
        epoll_wait=238 clock_nanosleep=248 waitid=272 pselect6=280 ppoll=281 splice=283
        epoll_pwait=303 connect=328 accept=330 send=334 sendto=335 recv=336 recvfrom=337
        sendmsg=341 recvmsg=342 recvmmsg=343 accept4=344 sendmmsg=349 preadv2=380 pwritev2=381""",
}
MACHINE = os.uname().machine
NAMES = {
    int(number): name
    for name, number in (
        each.split("=") for each in f"{_NUMBERS.get(MACHINE, '')} {_COMMON}".split()
    )
}

_RESUMED = {
    *("futex", "futex_waitv", "nanosleep", "clock_nanosleep", "restart_syscall", "flock"),
    *("poll", "ppoll", "select", "pselect6", "wait4", "waitid", "pause", "rt_sigsuspend"),
    *("msgrcv", "msgsnd"),
}
_READS = {"read", "readv", "preadv2"}
_RESUMED_READS = ("pipe:", "anon_inode:", "/dev/pts/", "/dev/tty")
WRITES = {
    *("write", "writev", "pwritev2", "sendfile", "splice"),
    *("send", "sendto", "sendmsg", "sendmmsg"),
}
# When one of these has failed with EINTR it has done nothing, so it can be made again.
REPEATABLE = {
    *_READS,
    *WRITES,
    *("recv", "recvfrom", "recvmsg", "recvmmsg", "accept", "accept4", "connect"),
    *("epoll_wait", "epoll_pwait", "epoll_pwait2", "rt_sigtimedwait", "semop", "semtimedop"),
    *("io_getevents", "io_pgetevents", "io_uring_enter"),
}
_TIMEOUT_POINTERS = {"epoll_pwait2": 3, "rt_sigtimedwait": 2, "semtimedop": 3, "io_getevents": 4}
_FLAGS = {"recv": 3, "recvfrom": 3, "recvmsg": 2}
_MSG_WAITALL = 0x100
FOREVER = float("inf")


class SystemCall:
    """The system call in which a thread sleeps."""

    def __init__(self, tid: int, number: int, arguments: list[int], sp: int, pc: int) -> None:
        self.tid = tid
        self.name = NAMES.get(number, "")
        self.arguments = arguments
        self.sp = sp
        self.pc = pc

    @property
    def is_fragile(self) -> bool:
        if self.name in _READS:
            try:
                file = os.readlink(f"/proc/{self.tid}/fd/{self.arguments[0] & 0xFFFFFFFF}")
            except OSError:
                return True
            return not file.startswith(_RESUMED_READS)
        return self.name not in _RESUMED

    @property
    def can_be_repeated(self) -> bool:
        """Whether it has done nothing yet. A timeout would start again, though."""
        if self.name in _FLAGS and self.arguments[_FLAGS[self.name]] & _MSG_WAITALL:
            return False
        return self.name in REPEATABLE and self.name not in WRITES

    @property
    def timeout(self) -> float | None:
        """In seconds, where the arguments tell."""
        if self.name in ("epoll_wait", "epoll_pwait"):
            milliseconds = self.arguments[3] & 0xFFFFFFFF
            return FOREVER if milliseconds >> 31 else milliseconds / 1000
        if self.name in _TIMEOUT_POINTERS:
            return None if self.arguments[_TIMEOUT_POINTERS[self.name]] else FOREVER
        return FOREVER if self.name == "semop" else None


def call_of(tid: int) -> SystemCall | None:
    """None if the thread runs, waits for a page, or has ended."""
    fields = read_small(f"/proc/{tid}/task/{tid}/syscall").split()
    if len(fields) != 9:
        return None
    *arguments, sp, pc = (int(each, 16) for each in fields[1:])
    return SystemCall(tid, int(fields[0]), arguments, sp, pc)


def state_of(tid: int) -> str:
    """The letter that `ps` shows, or X if the thread has ended."""
    return read_small(f"/proc/{tid}/task/{tid}/stat").rpartition(b") ")[2][:1].decode() or "X"


def read_small(path: str) -> bytes:
    """A file of /proc, or nothing if it cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 1 << 16)
        finally:
            os.close(descriptor)
    except OSError:
        return b""
