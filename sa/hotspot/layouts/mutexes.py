"""The VM's own mutexes, found from the threads that sleep on them. That needs no symbol.

A newer VM's mutex is its owner and then a pthread mutex, so a thread that wants it sleeps on an
address inside it. An older VM's lists the ParkEvents of such threads, each of which sleeps on an
address inside its own event and has the mutex on its stack.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.layouts import feature_release
from sa.hotspot.layouts.probing import rows_at, words_at
from sa.hotspot.vm import HotSpot

_NEW_HEAD = struct.Struct("<Qi4xi")  # the owner, then glibc's lock word and the owner's id
_CONTENDED = 2
_NAME_POINTERS = (96, 104)  # after the mutex and its condition, whose size goes by the processor
_OLD_HEAD = struct.Struct("<4Q")  # the lock bit with the newest event, the owner, two more lists
_OLD_NAME, _OLDEST_NAME = 49, 56  # the name itself follows a flag, and up to JDK 10 a counter
_EVENT_SIZE = 256  # and its alignment
_STACK_WORDS = 64
_NAME = re.compile(r"[A-Za-z][ -~]{2,63}")


class FutexWait(NamedTuple):
    """A thread that sleeps in the kernel until a word changes."""

    tid: int
    word: int  # its address
    sp: int


class ContendedMutex(NamedTuple):
    """A mutex of the VM that one thread has and others want."""

    address: int
    name: str | None
    owner: int  # the address of a Thread
    waiters: tuple[int, ...]  # their ids


def contended_mutexes(
    vm: HotSpot, waits: list[FutexWait], among: Iterable[int] | None = None
) -> list[ContendedMutex]:
    """The VM's mutexes that threads wait for.

    The caller checks the owners. `among` has the addresses of the only ones to look at.
    """
    if feature_release(vm) >= 13:
        return list(_with_pthreads(vm, waits, among))
    if among is None:
        among = {word for each in waits for word in words_at(vm.target, each.sp & ~7, _STACK_WORDS)}
    return list(_with_events(vm, waits, among))


def _with_pthreads(
    vm: HotSpot, waits: list[FutexWait], among: Iterable[int] | None
) -> Iterator[ContendedMutex]:
    addresses = {each.word - 8 for each in waits} if among is None else among
    for address, (owner, state, owner_id) in rows_at(vm.target, _NEW_HEAD, addresses):
        waiters = tuple(each.tid for each in waits if each.word == address + 8)
        if state == _CONTENDED and owner and owner_id > 0 and waiters:
            names = (at for each in _NAME_POINTERS for at in words_at(vm.target, address + each, 1))
            yield ContendedMutex(address, _name(vm, names), owner, waiters)


def _with_events(
    vm: HotSpot, waits: list[FutexWait], among: Iterable[int]
) -> Iterator[ContendedMutex]:
    events = {each.word & -_EVENT_SIZE: each.tid for each in waits if each.word >> 16}
    for address, (lock, owner, *lists) in rows_at(vm.target, _OLD_HEAD, among):
        queued = [each for each in {lock & -_EVENT_SIZE, *lists} if each in events]
        if lock % _EVENT_SIZE != 1 or not owner or not queued:
            continue
        name = _name(vm, [address + (_OLDEST_NAME if feature_release(vm) < 11 else _OLD_NAME)])
        if not name:  # every mutex has one, but registers that were saved on a stack have none
            continue
        for event in queued:  # its only link to another event is to the next in its list
            links = set(words_at(vm.target, event, _EVENT_SIZE // 8)) & events.keys()
            queued += links.difference(queued)
        yield ContendedMutex(address, name, owner, tuple(sorted(events[each] for each in queued)))


def _name(vm: HotSpot, places: Iterable[int]) -> str | None:
    for place in places:
        with suppress(Damaged):
            if words_at(vm.target, place & ~7, 1):
                text = vm.target.c_string(place, 4096)
                if _NAME.fullmatch(text):
                    return text
    return None
