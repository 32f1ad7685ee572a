"""`profile`."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from sa.hotspot.tiers import UNCOUNTED_TIERS
from sa.profiles.operands import member_label
from sa.profiles.profile import MethodProfile
from sa.profiles.sites import SeenType, Site, SiteKind
from sa.profiles.traps import Trap
from sa.render.namesakes import Namesakes
from sa.render.text import Line, Styled, method_label, number
from sa.runtime.counts import MethodCounts

_CASES_SHOWN = 12
_BCI_WIDTH = 5
_NO_PROFILE = "The VM starts a profile only for a warm method, as a rule after about 200 calls."


def as_text(profiles: list[MethodProfile], limit: int) -> Iterator[Line]:
    """A `limit` of 0 shows all the methods that have a profile."""
    profiled = [profile for profile in profiles if profile.is_profiled]
    shown = (profiled or profiles)[: limit or None]
    names = Namesakes(each.method for each in profiles)
    for profile in shown:
        yield from profile_lines(profile, names.suffix(profile.method))
        yield ""
    yield from names.note(each.method for each in shown)
    if any(profile.counts.tier in UNCOUNTED_TIERS for profile in shown):
        yield Styled("Tiers 1 and 4 count nothing: a profile stops growing there.", "dim")
    if len(shown) < len(profiled or profiles):
        yield Styled(f"These are the {len(shown):,} hottest methods; --limit 0 shows all.", "dim")
    if not profiled:
        yield f"No method has a profile. {_NO_PROFILE}"
    elif len(profiled) < len(profiles):
        yield Styled(f"Other matching methods have no profile. {_NO_PROFILE}", "dim")


def profile_lines(profile: MethodProfile, loader: str = "") -> list[Line]:
    """One method: a heading, then a table of its sites."""
    status = counts_text(profile.counts)
    if not profile.is_profiled:
        status += ", no profile"
    elif profile.profiled_calls:
        status += f", profiled calls {profile.profiled_calls:,}"
    if profile.is_trained:
        status += ", without its training run"
    lines: list[Line] = [(Styled(method_label(profile.method) + loader, "bold"), "  ", status)]
    for each in profile.parameters:
        lines.append(f"  parameter in slot {each.slot}: {_type_text(each)}")
    return lines + _table(profile) if profile.sites else lines


def _table(profile: MethodProfile) -> list[Line]:
    """Like `table`, but several times faster, for the 100,000 rows of a whole VM."""
    sites = profile.sites
    traps: dict[int | None, list[Trap]] = {}
    for trap in profile.traps:
        traps.setdefault(trap.bci, []).append(trap)
    codes = list(map(bytecode_text, sites))
    # Most sites have never run.
    counts = ["0" if it.hits == 0 and not it.is_lower_bound else _count_text(it) for it in sites]
    last_line = max([it.line or 0 for it in sites])
    widths = _widths(len(str(last_line)), max(map(len, codes)), max(map(len, counts)))
    line_width, code_width, count_width, head = widths
    lines: list[Line] = [head]
    for site, code, count in zip(sites, codes, counts, strict=True):
        start = (
            f"{str(site.bci).rjust(_BCI_WIDTH)}  {str(site.line or '-').rjust(line_width)}  "
            f"{code.ljust(code_width)}  {count.rjust(count_width)}"
        )
        details = _DETAILS[site.kind](site)
        if traps and site.bci in traps:
            details += map(_trap_text, traps.pop(site.bci))
        if not details:
            lines.append(start.rstrip())
        for detail in details:
            lines.append(f"{start}  {detail}" if type(detail) is str else (f"{start}  ", detail))
            start = " " * len(start)
    return lines


@lru_cache(1 << 12)
def _widths(line: int, code: int, count: int) -> tuple[int, int, int, Styled]:
    """Of the columns that hold this much, and their headings."""
    head = "LINE".rjust(line), "BYTECODE".ljust(code), "COUNT".rjust(count)
    line, code, count = map(len, head)
    return line, code, count, Styled("  ".join(("BCI".rjust(_BCI_WIDTH), *head, "PROFILE")), "bold")


def _count_text(site: Site) -> str:
    return "" if site.hits is None else number(site.hits, site.is_lower_bound)


def counts_text(counts: MethodCounts) -> str:
    calls = number(counts.invocation_count, counts.is_lower_bound)
    loops = number(counts.backedge_count, counts.is_lower_bound)
    backedges = f", backedges {loops}" if counts.backedge_count else ""
    return f"tier {counts.tier}, calls {calls}{backedges}"


def bytecode_text(site: Site) -> str:
    if site.member:
        return f"{site.bytecode} {member_label(site.member)}"
    return site.bytecode if site.target is None else f"{site.bytecode} {site.target}"


def share(part: int, whole: int | None) -> str:
    """A count with its percentage, which is 0 or 100 only if it is exactly that."""
    if not whole:
        return f"{part:,}"
    percent = f"{100 * part / whole:.1f}"
    if 0 < part < whole:
        percent = {"0.0": "<0.1", "100.0": ">99.9"}.get(percent, percent)
    return f"{part:,} ({percent}%)"


def _branch_lines(site: Site) -> list[str]:
    if not site.hits or site.taken is None or site.not_taken is None:
        return []
    return [f"taken {share(site.taken, site.hits)}, not taken {share(site.not_taken, site.hits)}"]


def _class_lines(site: Site) -> list[str]:
    """Of a call or a type check."""
    lines = []
    for receiver in site.receivers:
        lines.append(f"{receiver!s} {share(receiver.hits, site.hits)}")
    if site.other:
        lines.append(Styled(f"other classes {share(site.other, site.hits)}", "yellow"))
    if site.failures:
        lines.append(f"failed {site.failures:,}")
    if site.null_seen:
        lines.append("null seen")
    if site.arguments or site.result:
        lines += passed_types(site)
    return lines


def _handler_lines(site: Site) -> list[str]:
    state = {True: ", entered", False: ", not entered", None: ""}[site.is_entered]
    return [f"exception handler{state}"]


def passed_types(site: Site) -> list[str]:
    """What a call was given, and what it returned."""
    lines = [f"argument in slot {each.slot}: {_type_text(each)}" for each in site.arguments]
    return [*lines, f"returned {_type_text(site.result)}"] if site.result else lines


def _case_lines(site: Site) -> list[str]:
    cases, lines = site.cases, []
    if len(cases) > _CASES_SHOWN or not site.hits:
        cases = tuple(case for case in cases if case.hits)
    for value, target, hits, _ in cases:
        label = "return" if site.kind == "ret" else "default" if value is None else f"case {value}"
        lines.append(f"{label} to {target}: {share(hits, site.hits)}")
    if site.hits and len(cases) < len(site.cases):
        lines.append(Styled(f"{len(site.cases) - len(cases):,} more, never taken", "dim"))
    return lines


_DETAILS: dict[SiteKind, Callable[[Site], list[str]]] = {
    **dict.fromkeys(("branch", "jump", "trap"), _branch_lines),
    **dict.fromkeys(("call", "virtual_call", "type_check"), _class_lines),
    **dict.fromkeys(("switch", "ret"), _case_lines),
    "handler": _handler_lines,
}


def trap_name(trap: Trap) -> str:
    return f"{trap.reason} ({' or '.join(trap.candidates)})" if trap.candidates else trap.reason


def _trap_text(trap: Trap) -> str:
    return Styled(f"trap: {trap_name(trap)}{', recompiled' if trap.is_recompiled else ''}", "red")


def _type_text(seen: SeenType) -> str:
    name = "several classes" if seen.is_mixed else seen.class_name
    return ", ".join(filter(None, (name, "null" if seen.null_seen else ""))) or "nothing seen"
