"""Choosing a compilation, and what can be done with its replay file."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sa.ci.compilation import Compilation, compilations
from sa.ci.fault import Fault
from sa.ci.writer import ReplayFile
from sa.code.blob import NMethod
from sa.code.cache import nmethods
from sa.errors import Damaged, NoMatch
from sa.gc.moving import undisturbed
from sa.hotspot.vm import HotSpot
from sa.oops.search import MethodName, find_methods
from sa.oops.utf8 import encode_modified_utf8
from sa.runtime.java_thread import crashed_thread
from sa.schema import json_form
from sa.secrets.policy import Policy, SecretKind
from sa.types.tie import Tie

if TYPE_CHECKING:
    from sa.ci.bundle import Bundle
    from sa.ci.rerun import Outcome

_MAX_LISTED = 12


class _Source(NamedTuple):
    file: ReplayFile
    fault: Callable[[], Fault] | None  # describes the crash, if the compilation ended in one


@json_form(compile_id="id", instructions_size=None, text="replay", has_secrets="secrets", tie=None)
class Replay(NamedTuple):
    """The replay file of one compilation. `bytes(replay)` is what a JVM reads."""

    compile_id: int
    method: MethodName
    tier: int
    instructions_size: int | None  # of the original code; None for a compilation in flight
    is_reconstruction: bool
    text: str
    has_secrets: bool
    left_out: tuple[SecretKind, ...]
    tie: Tie[_Source]

    def __str__(self) -> str:
        return self.text

    def __bytes__(self) -> bytes:
        return encode_modified_utf8(self.text)

    def bundle(self, folder: str | os.PathLike[str], force: bool = False) -> Bundle:
        """Write the file, the application's classes, the flags and a script that runs them."""
        from sa.ci.bundle import warn_of_differences, write_bundle

        bundle = write_bundle(self.tie.follow().file, Path(folder).expanduser(), force)
        warn_of_differences(bundle, initializers=False)
        return bundle

    def run(self, bundle: Bundle | None = None, *, initializers: bool = False) -> Outcome:
        """Replay in a JVM, and say whether the crash comes back or how the code compares.

        The application's static initializers run only with `initializers`.
        """
        from tempfile import TemporaryDirectory

        from sa.ci.bundle import write_bundle
        from sa.ci.rerun import rerun

        file, fault = self.tie.follow()
        crash = fault() if fault else None
        with TemporaryDirectory(prefix="sa-") as scratch:
            bundle = bundle or write_bundle(file, Path(scratch, "bundle"), force=False)
            return rerun(file, bundle, Path(scratch), initializers, self.instructions_size, crash)


def choose_replay(
    vm: HotSpot,
    pattern: str | None,
    compile_id: int | None,
    secrets: bool,
    fault: Callable[[], Fault],
) -> Replay:
    policy = Policy(vm, secrets)
    chosen = _choose(vm, pattern, compile_id)
    if isinstance(chosen, NMethod):
        file = _reconstructed(chosen, policy)
        number, size, crashed = chosen.compile_id, chosen.instructions_size, False
    else:
        file = undisturbed(vm, lambda: ReplayFile(chosen.data, policy))
        number, size, crashed = chosen.id, None, chosen.crashed
    data = file.data
    return Replay(
        number,
        MethodName.of(data.method),
        data.tier,
        size,
        data.is_reconstruction,
        file.text,
        secrets,
        policy.left_out,
        Tie((vm, _Source(file, fault if crashed else None))),
    )


def _choose(vm: HotSpot, pattern: str | None, compile_id: int | None) -> Compilation | NMethod:
    if pattern is None and compile_id is None:
        return _only_one(compilations(vm))
    methods = None if pattern is None else {each.address for each in find_methods(vm, pattern)}

    def is_wanted(its_id: int, method: int) -> bool:
        return compile_id in (None, its_id) and (methods is None or method in methods)

    found = nmethods(vm)
    rows = NMethod.rows(vm, [each.address for each in found], NMethod.compile_id, NMethod.method)
    compiled = [
        each
        for each, row in zip(found, rows, strict=True)
        # Code that is not installed may be half made, and its compilation is still in flight.
        if row and row[1] and is_wanted(*row) and each.state not in ("dead", "not_installed")
    ]
    # A compilation that crashed matters more than older code of the same method.
    has_crashed = not vm.target.is_live and crashed_thread(vm)
    for each in compilations(vm) if has_crashed or not compiled else []:
        if is_wanted(each.id, each.method.address) and (each.crashed or not compiled):
            return each
    if not compiled:
        asked = [f"'{pattern}'"] * bool(pattern) + [f"compile id {compile_id}"] * (
            compile_id is not None
        )
        raise NoMatch(
            f"there is no compiled code and no compilation in flight for {' with '.join(asked)}",
            "`sa code` lists the compiled methods, and `sa why` says why one is not compiled.",
        )
    return _best(compiled)


def _only_one(found: list[Compilation]) -> Compilation:
    found = [each for each in found if each.crashed] or found
    if not found:
        raise NoMatch(
            "no compilation is in flight", "Choose a compiled method with --method or --compile-id."
        )
    if len(found) > 1:
        raise _several(f"{len(found)} compilations are in flight", found)
    return found[0]


def _best(compiled: list[NMethod]) -> NMethod:
    """The version of one method to replay: in use, at the highest tier, not OSR, and newest."""
    ranked = sorted(
        compiled,
        key=lambda code: (code.state == "in_use", code.tier, not code.is_osr, code.compile_id),
    )
    by_method = {code.method: code for code in ranked}
    if len(by_method) > 1:
        choices = [f"{c.compile_id} (tier {c.tier}) {m}" for m, c in reversed(by_method.items())]
        raise _several(f"{len(by_method)} compiled methods match", choices)
    return ranked[-1]


def _several(cause: str, choices: Sequence[object]) -> NoMatch:
    more = "; and more" if len(choices) > _MAX_LISTED else ""
    listed = "; ".join(map(str, choices[:_MAX_LISTED]))
    return NoMatch(cause, f"Choose one with --compile-id: {listed}{more}")


def _reconstructed(nmethod: NMethod, policy: Policy) -> ReplayFile:
    from sa.ci.reconstruction import reconstruct

    file = undisturbed(nmethod.vm, lambda: ReplayFile(reconstruct(nmethod), policy))
    now = NMethod(nmethod.vm, nmethod.address)
    if (now.compile_id, now.method) != (nmethod.compile_id, nmethod.method):
        raise Damaged(f"the VM freed the code of compilation {nmethod.compile_id} meanwhile")
    return file
