"""The verbs on a Dart VM. Each has the name, and some of the options, of the one for HotSpot."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, get_args

from typer import BadParameter

from sa.dart import DartVm
from sa.errors import Unsupported
from sa.render import dart as render
from sa.render.text import Answer

_METHOD_ROWS = 40
_PROFILE_ROWS = 10


def info(vm: DartVm) -> Answer:
    found = vm.info()
    return Answer(lambda: found, lambda: render.info_text(found))


def methods(
    vm: DartVm, pattern: str | None = None, sort: str = "hot", limit: int | None = None
) -> Answer:
    if sort not in ("hot", "name"):
        raise Unsupported(f"a Dart VM has no {sort} to sort by", "Use --sort hot or --sort name.")
    found = vm.methods(pattern)
    if sort == "name":
        found.sort(key=lambda function: (function.library, function.qualified_name))
    return Answer(
        lambda: {"methods": found[: limit or None]},
        lambda: render.methods_text(found, _METHOD_ROWS if limit is None else limit),
    )


def profile(vm: DartVm, pattern: str | None = None, limit: int | None = None) -> Answer:
    found = vm.profiles(pattern)
    return Answer(
        lambda: {"methods": found[: limit or None]},
        lambda: render.profiles_text(found, _PROFILE_ROWS if limit is None else limit),
    )


def deopts(vm: DartVm, pattern: str | None = None, limit: int | None = None) -> Answer:
    found = vm.deopts(pattern)
    not_kept = [reason for reason, is_kept in vm.deopt_reasons.items() if not is_kept]
    return Answer(
        lambda: {"methods": found[: limit or None], "events": None, "reasons_not_kept": not_kept},
        lambda: render.deopts_text(found, not_kept, _METHOD_ROWS if limit is None else limit),
    )


def disasm(vm: DartVm, pattern: str | None = None, sites: bool = False) -> Answer:
    if pattern is None:
        raise BadParameter("give a PATTERN")
    found = vm.disassemble(pattern)
    if sites:
        for listing in found:
            listing.instructions[:] = [each for each in listing.instructions if each.counter]
    return Answer(lambda: {"listings": found}, lambda: render.listings_text(found))


_QUERIES: list[Callable[..., Answer]] = [info, methods, profile, deopts, disasm]


def answer(verb: str, vm: DartVm, given: list[tuple[Parameter, Any]]) -> Answer:
    """Run a verb with the arguments and options that the user gave."""
    queries = {query.__name__: query for query in _QUERIES}
    if verb not in queries:
        raise Unsupported(
            f"{vm.target.name} is a Dart VM, and `sa {verb}` reads only HotSpot JVMs",
            f"On Dart use {', '.join(queries)}, types or shell.",
        )
    for parameter, _ in given:
        if parameter.name not in signature(queries[verb]).parameters:
            option = _spelling(parameter)
            cause = f"{vm.target.name} is a Dart VM, for which `sa {verb}` has no {option}"
            raise Unsupported(cause, "Leave it out.")
    return queries[verb](vm, **{parameter.name: value for parameter, value in given})


def _spelling(parameter: Parameter) -> str:
    """Inside `Annotated`, typer keeps the first name of `Option("--all")` as its default."""
    declared = getattr(get_args(parameter.annotation)[-1], "default", None)
    return declared if isinstance(declared, str) else "--" + parameter.name.replace("_", "-")
