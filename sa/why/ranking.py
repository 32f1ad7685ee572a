"""The order of findings, and the grouping of a method's sites."""

from collections import defaultdict
from collections.abc import Iterable

from sa.why.finding import KINDS, Finding

_OF_THE_VM = ("safepoint", "code_cache_full", "stuck")
# Under these, the next part of a package's name is a project of its own.
_HOSTS = (
    "org.apache",
    "org.eclipse",
    "org.jboss",
    "com.github",
    "com.google",
    "com.sun",
    "io.github",
    "net.sf",
)
_DOMAIN_LENGTH = 3
_SITES_SHOWN = 3


def by_counts(findings: Iterable[Finding], main_classes: Iterable[str]) -> list[Finding]:
    """The VM's own troubles, then the main class's packages, then libraries, then the JDK."""
    mains = set(main_classes)
    programs = {name for name in mains if not name.endswith("Launcher")} or mains
    roots = set(map(_root, programs))

    def order(each: Finding) -> tuple[bool, bool, int, int]:
        is_own = (
            each.kind in _OF_THE_VM or not each.method or _root(each.method.class_name) in roots
        )
        return each.is_jdk, not is_own, KINDS.index(each.kind), -each.weight

    return sorted(findings, key=order)


def _root(class_name: str) -> str:
    """The package that a whole program shares, such as `com.acme` for `com.acme.shop.Main`."""
    parts = class_name.split(".")[:-1]
    if not parts or len(parts[0]) > _DOMAIN_LENGTH:
        return "".join(parts[:1])
    return ".".join(parts[: 3 if ".".join(parts[:2]) in _HOSTS else 2])


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    """Those of one kind in one method as one, which is the first of them with the others' lines."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for index, each in enumerate(findings):
        groups[(each.kind, each.method) if each.method else index].append(each)
    return [_merged(*group) for group in groups.values()]


def _merged(first: Finding, *others: Finding) -> Finding:
    if not others:
        return first
    sites = [
        f"also at {f'line {it.line}' if it.line else f'bci {it.bci}'}"
        f"{f', with {it.share:.1%}' if it.share else ''}: {_gist(it)}"
        for it in others[:_SITES_SHOWN]
    ]
    if rest := others[_SITES_SHOWN:]:
        sites.append(f"and at {len(rest)} more in this method")
    shares = [each.share for each in (first, *others) if each.share is not None]
    return first._replace(evidence=(*first.evidence, *sites), share=sum(shares) if shares else None)


def _gist(finding: Finding) -> str:
    gist = finding.message.partition(": ")[0].removesuffix(".")
    return gist.replace("The ", "the ", 1) if gist.startswith("The ") else gist
