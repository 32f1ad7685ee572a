"""Turning a function of an open VM into a verb with a TARGET and the common options."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any

import sa
from sa.cli import options
from sa.cli.session import respond
from sa.errors import BadTarget
from sa.output import check_output
from sa.render.text import Answer
from sa.vms import AnyVm

_COMMON = {
    "json": (options.Json, False),
    "output": (options.Output, None),
    "force": (options.Force, False),
    "jdk": (options.Jdk, None),
    "sysroot": (options.Sysroot, None),
}
_FOR_ANY_VM = ("shell", "types")

Query = Callable[..., Answer | None]


def verb_without(*left_out: str) -> Callable[[Query], Callable[..., None]]:
    """Like `verb`, for one to which some common options mean nothing."""
    return lambda query: verb(query, left_out)


def verb_with_forms(*endings: str) -> Callable[[Query], Callable[..., None]]:
    """Like `verb`, for one that may write `output` itself.

    With --json it does so only for a name with one of these endings. Any other file gets the JSON.
    """
    return lambda query: verb(query, endings=endings)


def verb(
    query: Query, left_out: tuple[str, ...] = (), endings: tuple[str, ...] = ()
) -> Callable[..., None]:
    """`query(vm, ...)` returns an Answer, or None if it has shown everything itself.

    It may declare a common option to get its value. If it declares `output`, it writes that file
    itself, and its answer goes to standard output. On Dart, its namesake in `sa.cli.dart` runs.
    """
    own = list(signature(query).parameters.values())[1:]
    own_names = [parameter.name for parameter in own]
    writes_file = any(p.name == "output" and p.annotation == options.OutputFile for p in own)

    def command(target: str, **given: Any) -> None:
        given |= {name: _COMMON[name][1] for name in left_out}

        def ask(opened: ExitStack) -> Answer | None:
            if writes_file and given["output"]:
                check_output(Path(given["output"]).expanduser(), given["force"])
            vm = opened.enter_context(open_target(target, given["jdk"], given["sysroot"]))
            if isinstance(vm, sa.Jvm) or query.__name__ in _FOR_ANY_VM:
                return query(vm, **{name: given[name] for name in own_names})
            from sa.cli import dart

            typed = [p for p in own if given[p.name] != p.default and p.name not in _COMMON]
            return dart.answer(query.__name__, vm, [(p, given[p.name]) for p in typed])

        output = None if "output" in own_names else given["output"]
        if endings and given["json"] and not str(given["output"]).lower().endswith(endings):
            output, given["output"] = given["output"], None
        respond(ask, given["json"], output and output.expanduser(), given["force"])

    parameters = [
        Parameter("target", Parameter.KEYWORD_ONLY, annotation=options.Target),
        *(parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in own),
        *(
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)
            for name, (kind, default) in _COMMON.items()
            if name not in own_names and name not in left_out
        ),
    ]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = query.__name__, query.__doc__
    return command


def open_target(target: str, jdk: Path | None, sysroot: Path | None) -> AnyVm:
    typed = target.strip()
    is_file = os.path.isfile(target)
    if typed.isdecimal() and len(typed) < 20:
        if not is_file:
            return sa.attach(int(typed), jdk=jdk, sysroot=sysroot)
        if os.path.exists(f"/proc/{typed}"):
            raise BadTarget(
                f"{typed} is both a process and a file in this folder",
                f"Write ./{typed} for the file, or run sa from another folder for the process.",
            )
    return sa.open_core(target if is_file else typed, jdk=jdk, sysroot=sysroot)
