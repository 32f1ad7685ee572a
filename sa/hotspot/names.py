"""Picking settings and counters by a part of their name."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from sa.errors import NoMatch
from sa.patterns import nearest


def names_holding(pattern: str | None, names: Collection[str], what: str) -> list[str]:
    """The names that contain the pattern, sorted.

    The pattern may have wildcards and any case, or be a pasted `-Dname=value`.
    """
    if pattern is None:
        return sorted(names)
    typed = pattern.strip().removeprefix("-D").partition("=")[0]
    wanted = f"*{typed.lower().replace('[', '[[]')}*"
    if matches := sorted(name for name in names if fnmatchcase(name.lower(), wanted)):
        return matches
    near = ", ".join(nearest(typed, names)) or "none"
    raise NoMatch(f"no {what} matches '{pattern}'", f"Nearest: {near}")
