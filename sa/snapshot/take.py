"""Taking a snapshot.

A live VM is paused while its regions are copied. What collections change is read once it runs
again, and if one came too soon, it is all done again with a pause that covers more.
No reader of a snapshot can wait for a better moment, so a bad one is turned down here.
"""

import os
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sa.errors import Damaged, give_notices, withhold_notices
from sa.gc.moving import paused
from sa.gc.registry import collector_of
from sa.heap.pause import is_outside_vm
from sa.hotspot.vm import HotSpot
from sa.output import check_output, whole_file
from sa.schema import json_form
from sa.secrets.policy import SecretKind
from sa.snapshot.recording import SnapshotDraft, survey_of
from sa.snapshot.writer import write_snapshot
from sa.target.compression import FORMATS
from sa.target.steady import until_steady

_BETWEEN_MOMENTS = 0.03  # seconds, in which a thread can get further


@json_form(path="file", size="bytes", has_secrets="secrets")
class Snapshot(NamedTuple):
    """A snapshot that was written."""

    path: Path
    size: int  # of the file
    memory: int  # how many bytes of the target it holds
    has_secrets: bool
    left_out: tuple[SecretKind, ...]
    pause_seconds: float | None  # None for a core


class _Pause(Enum):
    """What is read while the VM is held."""

    REGIONS = auto()
    OBJECTS = auto()  # and the regions
    ALL = auto()


def take_snapshot(vm: HotSpot, path: Path, force: bool, secrets: bool) -> Snapshot:
    check_output(path, force)
    vm.target.expect_pause()
    vm.target.refresh()
    held_before = vm.target.held_seconds
    recording = _record(vm, secrets)
    pause = vm.target.held_seconds - held_before if vm.target.is_live else None
    libraries = recording.keep_the_rest()
    kind = next((each for each in FORMATS if each.suffix == path.suffix), FORMATS[0])
    with whole_file(path, force) as file, kind.open(file, "wb").file as packed:
        memory = write_snapshot(packed, recording, libraries)
    return Snapshot(path, os.path.getsize(path), memory, secrets, recording.policy.left_out, pause)


def _record(vm: HotSpot, secrets: bool) -> SnapshotDraft:
    was_calm = collector_of(vm).watch() if vm.target.is_running else None
    survey = survey_of(vm)
    pause, drafts = _Pause.ALL, list[SnapshotDraft]()
    if was_calm:
        pause = _Pause.REGIONS if was_calm() else _Pause.OBJECTS

    def attempt() -> SnapshotDraft:
        nonlocal pause
        while True:
            if drafts:
                drafts.pop().recorder.close()  # the next needs the room
            drafts.append(recording := SnapshotDraft(vm, survey, secrets))
            with withhold_notices() as notices:
                needed = _steps(vm, recording, pause)
            if needed is None:
                give_notices(notices)
                return recording
            pause = needed

    return until_steady(
        vm.target, attempt, lambda it: not it.is_of_bad_moment, interval=_BETWEEN_MOMENTS
    )


def _steps(vm: HotSpot, recording: SnapshotDraft, pause: _Pause) -> _Pause | None:
    """Fill the recording, or else give the longer pause that this takes."""
    with paused(vm, suits=partial(is_outside_vm, vm)):
        are_in_place = collector_of(vm).watch() if pause == _Pause.REGIONS else None
        recording.keep_the_moment()
        if pause != _Pause.REGIONS:
            recording.keep_what_collections_move()
        if pause == _Pause.ALL:
            recording.keep_what_unloading_frees()
            return None
    try:
        if are_in_place:
            were_found = collector_of(recording.vm).watch()
            recording.keep_what_collections_move()
            is_sound = recording.has_oops_of_the_pause() and are_in_place() and were_found()
            if recording.has_restless_threads or not is_sound:
                return _Pause.OBJECTS
        recording.keep_what_unloading_frees()
        return None if recording.has_classes_of_the_pause() else _Pause.ALL
    except Damaged:
        return _Pause.ALL
