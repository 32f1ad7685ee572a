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

_COMMON = {
    "json": (options.Json, False),
    "output": (options.Output, None),
    "force": (options.Force, False),
    "jdk": (options.Jdk, None),
    "sysroot": (options.Sysroot, None),
}


def verb(query: Callable[..., Answer | None]) -> Callable[..., None]:
    """`query(vm, ...)` returns an Answer, or None if it has shown everything itself.

    It may declare a common option to get its value. If it declares `output`, it writes that file
    itself, and its answer goes to standard output.
    """
    own = list(signature(query).parameters.values())[1:]
    own_names = [parameter.name for parameter in own]

    def command(target: str, **given: Any) -> None:
        def ask(opened: ExitStack) -> Answer | None:
            if "output" in own_names and given["output"]:
                check_output(Path(given["output"]).expanduser(), given["force"])
            vm = opened.enter_context(_open(target, given["jdk"], given["sysroot"]))
            return query(vm, **{name: given[name] for name in own_names})

        output = None if "output" in own_names else given["output"]
        respond(ask, given["json"], output and output.expanduser(), given["force"])

    parameters = [
        Parameter("target", Parameter.KEYWORD_ONLY, annotation=options.Target),
        *(parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in own),
        *(
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)
            for name, (kind, default) in _COMMON.items()
            if name not in own_names
        ),
    ]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = query.__name__, query.__doc__
    return command


def _open(target: str, jdk: Path | None, sysroot: Path | None) -> sa.Jvm:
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
