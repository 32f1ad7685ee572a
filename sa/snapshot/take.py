"""Taking a snapshot.

A live VM is paused while its regions are copied. What collections change is read once it runs
again, and if one came too soon, all is done again in one longer pause.
"""

import os
from pathlib import Path
from typing import NamedTuple

from sa.gc.moving import paused
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.output import check_output, whole_file
from sa.schema import json_form
from sa.secrets.policy import SecretKind
from sa.snapshot.recording import Recording, Survey, survey_of
from sa.snapshot.writer import write_snapshot
from sa.target.compression import FORMATS
from sa.target.steady import until_steady


@json_form(path="file", size="bytes", has_secrets="secrets")
class Snapshot(NamedTuple):
    """A snapshot that was written."""

    path: Path
    size: int  # of the file
    memory: int  # how many bytes of the target it holds
    has_secrets: bool
    left_out: tuple[SecretKind, ...]
    pause_seconds: float | None  # None for a core


def take_snapshot(vm: HotSpot, path: Path, force: bool, secrets: bool) -> Snapshot:
    check_output(path, force)
    vm.target.expect_pause()
    vm.target.refresh()
    held_before = vm.target.held_seconds
    recording = _record(vm, survey_of(vm), secrets)
    pause = vm.target.held_seconds - held_before if vm.target.is_live else None
    libraries = recording.keep_the_rest()
    kind = next((each for each in FORMATS if each.suffix == path.suffix), FORMATS[0])
    with whole_file(path, force) as file, kind.open(file, "wb").file as packed:
        memory = write_snapshot(packed, recording, libraries)
    return Snapshot(path, os.path.getsize(path), memory, secrets, recording.policy.left_out, pause)


def _record(vm: HotSpot, survey: Survey, secrets: bool) -> Recording:
    def in_a_short_pause() -> Recording:
        recording = Recording(vm, survey, secrets)
        with paused(vm):
            are_in_place = collector_of(vm).watch()
            recording.keep_the_moment()
        were_found = collector_of(recording.vm).watch()
        recording.keep_what_collections_change()
        recording.is_of_one_moment &= are_in_place() and were_found()
        if not recording.is_of_one_moment:
            recording.recorder.close()  # the next attempt needs the room
        return recording

    def in_one_pause() -> Recording:
        recording = Recording(vm, survey, secrets)
        with paused(vm):
            recording.keep_the_moment()
            recording.keep_what_collections_change()
        return recording

    if not vm.target.is_running:
        return until_steady(vm.target, in_one_pause, attempts=1)
    return until_steady(
        vm.target,
        in_a_short_pause,
        lambda it: it.is_of_one_moment,
        attempts=1,
        otherwise=in_one_pause,
    )
