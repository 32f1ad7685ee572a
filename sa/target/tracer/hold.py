"""One pause: which threads are stopped, and which are left asleep and watched.

A thread that sleeps in a fragile call is left asleep, since a stop would make the call fail or its
timeout start again. If it wakes, the pause is broken off, and the next one leaves fewer asleep.
"""

import os
import time

from sa.target.tracer import channel
from sa.target.tracer.calls import FOREVER, SystemCall, call_of, state_of
from sa.target.tracer.ptrace import CAN_REPEAT_CALLS, Tracees
from sa.target.tracer.sleepers import Sleepers, thread_ids
from sa.target.tracer.watchdog import INTERVAL, Watchdog

_TRIAL = 0.01  # seconds for which a fragile call must sleep before it is trusted to sleep on
_SHORT_TIMEOUT = 1.0  # seconds
_WATCH_INTERVAL = 0.001  # seconds
_LAST_RESORT = 2  # broken pauses, after which every call that can be made again is stopped
_MOST_BROKEN = 3  # after that many a pause goes on, disturbed, when a sleeper wakes
_MEMORY = 120  # seconds for which they count; a query may take several pauses, and some hold
_MAX_LISTINGS = 100  # threads that still run can start others

Registers = dict[int, bytes | None]


class Woke(Exception):
    """A thread that was left asleep has run."""


class SleeperChoice:
    """Which sleepers to leave asleep. It learns from the pauses that they broke."""

    def __init__(self, sleepers: Sleepers) -> None:
        self.sleepers = sleepers
        self.broken = 0
        self._restless: set[int] = set()
        self._last_broken = 0.0

    def learn(self, woken: list[int]) -> None:
        self.broken += 1
        self._restless.update(woken)
        self._last_broken = time.monotonic()

    def choose(self, mode: str) -> list[int]:
        if time.monotonic() > self._last_broken + _MEMORY:
            self.broken, self._restless = 0, set()
        sleepers = self.sleepers
        new = {call.tid for call in sleepers.look()}
        caution = max(self.broken, mode == channel.PATIENT)
        chosen = [tid for tid, call in sleepers.calls.items() if self._leaves(call, caution)]
        if new.intersection(chosen):
            time.sleep(_TRIAL)
        return chosen

    def _leaves(self, call: SystemCall, caution: int) -> bool:
        if not _is_at_risk(call):
            return False
        if not CAN_REPEAT_CALLS:
            return True
        if call.tid in self._restless:
            return False
        if not call.can_be_repeated:
            return True
        timeout = call.timeout
        is_short = timeout is not None and timeout <= _SHORT_TIMEOUT
        return not (timeout == FOREVER or (caution and is_short) or caution >= _LAST_RESORT)


def _is_at_risk(call: SystemCall | None) -> bool:
    """A stop does not reach a thread that waits for a disk."""
    return call is not None and call.is_fragile and state_of(call.tid) == "S"


class Hold:
    """It must be made, used and released in one thread, which must then end."""

    def __init__(
        self, policy: SleeperChoice, mode: str, asleep: list[int], watchdog: Watchdog
    ) -> None:
        self.asleep = set(asleep)
        self.spared = set(asleep if mode == channel.SPARING else ())  # those that have not run
        self.was_disturbed = False
        self._began: float | None = None
        self._policy = policy
        self._sleepers = policy.sleepers
        self._mode = mode
        self._watchdog = watchdog
        self._tracees = Tracees(watchdog.tick)
        self._listed: set[int] = set()
        self._held: set[int] = set()

    def begin(self) -> Registers:
        # All is seized before anything is stopped, so a second `sa` is refused without harm.
        living = self._seize_new()
        calls = self._sleepers.calls
        self._sleepers.woken(list(calls))
        self.asleep.intersection_update(calls)
        self.spared.intersection_update(calls)
        # Those that sleep feel nothing until they would wake, so they come first.
        awake = sorted(set(living) - self.asleep, key=lambda tid: tid not in calls)
        self._began = time.monotonic()
        return self._stop(awake)

    def hold_woken(self) -> Registers | None:
        """Stop the sleepers that have run. None if there are none."""
        if not (woken := self._sleepers.woken(self.asleep)):
            return None
        self.asleep.difference_update(woken)
        self.spared.difference_update(woken)
        return self._stop(woken)

    def watch(self) -> float:
        """Check what has to be checked all along, and say in how many seconds to do so again."""
        self._watchdog.tick()
        if self._mode == channel.SPARING or not self.asleep:
            return INTERVAL
        began = time.monotonic()
        if self._mode == channel.PATIENT or self._policy.broken >= _MOST_BROKEN:
            self.was_disturbed |= self.hold_woken() is not None
        elif woken := self._sleepers.woken(self.asleep):
            self._policy.learn(woken)
            raise Woke
        return min(INTERVAL, max(_WATCH_INTERVAL, 10 * (time.monotonic() - began)))

    def release(self) -> float:
        """Returns for how many seconds threads were held."""
        self._tracees.release()
        return time.monotonic() - self._began if self._began else 0.0

    def _stop(self, tids: list[int]) -> Registers:
        """These, and the threads that are started before they have stopped."""
        registers: Registers = {}
        for _ in range(_MAX_LISTINGS):
            if not CAN_REPEAT_CALLS:
                tids = self._without_new_sleepers(tids)
            registers |= self._tracees.stop(tids)
            self._held.update(registers)
            if self._are_all_known() or not (tids := self._seize_new()):
                break
        return registers

    def _without_new_sleepers(self, tids: list[int]) -> list[int]:
        if at_risk := [tid for tid in tids if _is_at_risk(call_of(tid))]:
            self._sleepers.look_at(at_risk)
            self.asleep.update(tid for tid in at_risk if tid in self._sleepers.calls)
        return [tid for tid in tids if tid not in self.asleep]

    def _are_all_known(self) -> bool:
        """A folder's links count the threads much sooner than they can be listed."""
        try:
            count = os.stat(f"/proc/{self._sleepers.pid}/task").st_nlink - 2
        except OSError:
            return True
        return count == len(self._held) + len(self.asleep)

    def _seize_new(self) -> list[int]:
        new = [tid for tid in thread_ids(self._sleepers.pid) if tid not in self._listed]
        self._listed.update(new)
        return self._tracees.seize(new)
