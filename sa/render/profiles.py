"""`profile`."""

from collections.abc import Iterator
from functools import lru_cache

from sa.hotspot.tiers import UNCOUNTED_TIERS
from sa.oops.constant_pool import MemberRef
from sa.profiles.operands import member_label
from sa.profiles.profile import MethodProfile
from sa.profiles.sites import SeenType, Site
from sa.profiles.traps import Trap
from sa.render.namesakes import Namesakes
from sa.render.text import Line, Styled, method_label, number
from sa.runtime.counts import MethodCounts

_CASES_SHOWN = 12
_KEPT = 1 << 14  # pieces of text, most of which recur
_SILENT_UNTIL_RUN = ("branch", "jump")
_NO_PROFILE = "The VM starts a profile only for a warm method, as a rule after about 200 calls."

_Row = tuple[int | str, int | str, str, str, str]  # bci, line, bytecode, count, profile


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


def profile_lines(profile: MethodProfile, loader: str = "") -> Iterator[Line]:
    """One method: a heading, then a table of its sites."""
    status = counts_text(profile.counts)
    if not profile.is_profiled:
        status += ", no profile"
    elif profile.profiled_calls:
        status += f", profiled calls {profile.profiled_calls:,}"
    if profile.is_trained:
        status += ", without its training run"
    yield Styled(method_label(profile.method) + loader, "bold"), "  ", status
    for each in profile.parameters:
        yield f"  parameter in slot {each.slot}: {_type_text(each)}"
    if not profile.sites:
        return
    yield from _table(_rows(profile))


def _rows(profile: MethodProfile) -> list[_Row]:
    traps: dict[int | None, list[Trap]] = {}
    for trap in profile.traps:
        traps.setdefault(trap.bci, []).append(trap)
    rows: list[_Row] = []
    for site in profile.sites:
        bci, hits = site.bci, site.hits
        # Most sites have never run, or have only a count.
        details = [] if hits == 0 and site.kind in _SILENT_UNTIL_RUN else _details(site)
        if bci in traps:
            details += map(_trap_text, traps.pop(bci))
        code = _bytecode_text(site.bytecode, site.member, site.target)
        count = _count_text(hits, site.is_lower_bound)
        rows.append((bci, site.line or "-", code, count, details[0] if details else ""))
        if len(details) > 1:
            rows += [("", "", "", "", detail) for detail in details[1:]]
    return rows


def _table(rows: list[_Row]) -> list[Line]:
    """Like `table`, but several times faster, for the 100,000 rows of a whole VM."""
    _, lines, codes, counts, details = zip(*rows, strict=True)
    longest_line = max(map(len, map(str, set(lines))))
    layout, head = _layout(longest_line, max(map(len, codes)), max(map(len, counts)))
    drawn: list[Line] = [head, *[(layout % row).rstrip() for row in rows]]
    if Styled in map(type, details):
        for at, (*start, detail) in enumerate(rows, 1):
            if type(detail) is Styled:
                drawn[at] = layout % (*start, ""), detail
    return drawn


@lru_cache(_KEPT)
def _layout(line: int, code: int, count: int) -> tuple[str, Styled]:
    """The format of a row whose columns hold this much, and their headings."""
    head = ("  BCI", "LINE", "BYTECODE", "COUNT", "PROFILE")
    bci, line, code, count, _ = map(max, map(len, head), (0, line, code, count, 0))
    layout = f"%{bci}s  %{line}s  %-{code}s  %{count}s  %s"
    return layout, Styled(layout % head, "bold")


@lru_cache(_KEPT)
def _count_text(hits: int | None, is_lower_bound: bool) -> str:
    return "" if hits is None else number(hits, is_lower_bound)


def counts_text(counts: MethodCounts) -> str:
    calls = number(counts.invocation_count, counts.is_lower_bound)
    loops = number(counts.backedge_count, counts.is_lower_bound)
    backedges = f", backedges {loops}" if counts.backedge_count else ""
    return f"tier {counts.tier}, calls {calls}{backedges}"


def bytecode_text(site: Site) -> str:
    return _bytecode_text(site.bytecode, site.member, site.target)


@lru_cache(_KEPT)
def _bytecode_text(bytecode: str, member: MemberRef | None, target: int | None) -> str:
    if member:
        return f"{bytecode} {member_label(member)}"
    return bytecode if target is None else f"{bytecode} {target}"


@lru_cache(_KEPT)
def share(part: int, whole: int | None) -> str:
    """A count with its percentage, which is 0 or 100 only if it is exactly that."""
    if not whole:
        return f"{part:,}"
    percent = f"{100 * part / whole:.1f}"
    if 0 < part < whole:
        percent = {"0.0": "<0.1", "100.0": ">99.9"}.get(percent, percent)
    return f"{part:,} ({percent}%)"


def _details(site: Site) -> list[str]:
    hits = site.hits
    lines: list[str] = []
    if site.taken is not None and site.not_taken is not None and hits:
        lines.append(f"taken {share(site.taken, hits)}, not taken {share(site.not_taken, hits)}")
    if site.cases:
        lines += _case_lines(site)
    for receiver in site.receivers:
        lines.append(f"{receiver} {share(receiver.hits, hits)}")
    if site.other:
        lines.append(Styled(f"other classes {share(site.other, hits)}", "yellow"))
    if site.failures:
        lines.append(f"failed {site.failures:,}")
    if site.null_seen:
        lines.append("null seen")
    if site.arguments or site.result:
        lines += passed_types(site)
    if site.kind == "handler":
        state = {True: ", entered", False: ", not entered", None: ""}[site.is_entered]
        lines.append(f"exception handler{state}")
    return lines


def passed_types(site: Site) -> list[str]:
    """What a call was given, and what it returned."""
    lines = [f"argument in slot {each.slot}: {_type_text(each)}" for each in site.arguments]
    return [*lines, f"returned {_type_text(site.result)}"] if site.result else lines


def _case_lines(site: Site) -> Iterator[str]:
    cases = site.cases
    if len(cases) > _CASES_SHOWN or not site.hits:
        cases = tuple(case for case in cases if case.hits)
    for value, target, hits, _ in cases:
        label = "return" if site.kind == "ret" else "default" if value is None else f"case {value}"
        yield f"{label} to {target}: {share(hits, site.hits)}"
    if site.hits and len(cases) < len(site.cases):
        yield Styled(f"{len(site.cases) - len(cases):,} more, never taken", "dim")


def trap_name(trap: Trap) -> str:
    return f"{trap.reason} ({' or '.join(trap.candidates)})" if trap.candidates else trap.reason


def _trap_text(trap: Trap) -> str:
    return Styled(f"trap: {trap_name(trap)}{', recompiled' if trap.is_recompiled else ''}", "red")


def _type_text(seen: SeenType) -> str:
    name = "several classes" if seen.is_mixed else seen.class_name
    return ", ".join(filter(None, (name, "null" if seen.null_seen else ""))) or "nothing seen"
