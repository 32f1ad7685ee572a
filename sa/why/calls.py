"""Checks of hot call sites: too many receiver classes, or a callee that C2 did not inline."""

from collections.abc import Iterator

from sa.oops.lambdas import plain_name
from sa.oops.method import Method
from sa.oops.search import MethodName
from sa.profiles.operands import member_label
from sa.profiles.sites import Site
from sa.why.compilation import is_huge
from sa.why.context import Context
from sa.why.finding import Finding
from sa.why.inlining import InliningObstacle, fixed_obstacle, obstacle_at
from sa.why.real_calls import RealCall
from sa.why.subject import Subject

_RARE = 0.01  # the share of other classes that counts for nothing until compiled code shows more
_MOST_INLINED = 2  # receiver classes, however many -XX:TypeProfileWidth lets a profile hold
_BUSY_CALLEE = 20  # loop iterations in each call, beside which the call itself costs nothing
MEGAMORPHIC_ADVICE = (
    "Test for the commonest class first, group the objects by class, or give each caller its own "
    "copy of this code."
)


def call_sites(context: Context, subject: Subject) -> Iterator[Finding]:
    reported: set[MethodName] = set()
    for site in subject.profile.sites:
        if site.kind not in ("call", "virtual_call") or (site.hits or 0) < subject.bar:
            continue
        call = context.calls.at(subject.name.address, site.bci)
        if (site.other or len(site.receivers) > _MOST_INLINED) and (
            finding := _megamorphic(context, subject, site, call)
        ):
            yield finding
        elif call or not context.calls.covers(subject.name.address):
            callees = [
                each for each in context.targets(subject.method, site) if each not in reported
            ]
            reported.update(callees)
            findings = (_not_inlined(context, subject, site, call, each) for each in callees)
            yield from filter(None, findings)


def never_inlined(context: Context, subject: Subject) -> Iterator[Finding]:
    """For one who asks about the callee, and not about its callers."""
    if not subject.was_named:
        return
    calls, size = subject.counts.invocation_count, subject.method.const.code_size
    obstacle = fixed_obstacle(context, subject.name)
    if obstacle and calls >= subject.bar and not is_huge(context.vm, size):
        message = f"{subject.name.short_name} is hot, but C2 never inlines it: {obstacle.text}."
        yield subject.finding(
            "not_inlined", message, [subject.activity], obstacle.advice, is_minor=True
        )


def _megamorphic(
    context: Context, subject: Subject, site: Site, call: RealCall | None
) -> Finding | None:
    hits, unlisted = site.hits or 1, site.other or 0
    other = unlisted + sum(each.hits for each in site.receivers[_MOST_INLINED:])
    if not call and (context.calls.covers(subject.name.address) or other < _RARE * hits):
        return None  # C2 knew the receiver from elsewhere, or it is too early to say
    major = context.vm.flags.get("TypeProfileMajorReceiverPercent")
    commonest = max((each.hits for each in site.receivers), default=0)
    has_major = isinstance(major, int) and 100 * commonest >= major * hits
    has_changed = any(trap.bci == site.bci and trap.is_recompiled for trap in subject.profile.traps)
    if has_major and not (call and has_changed):
        return None
    # Classes that share one method need no dispatch, unless compiled code shows that they got it.
    targets = context.targets(subject.method, site)
    if len(targets) == 1 and (not call or obstacle_at(context, subject, site, call, targets[0])):
        return None
    shares = [f"{each.hits:,} on {each}" for each in site.receivers]
    shares += [f"{unlisted:,} on other classes"] if unlisted else []
    evidence = [f"of {hits:,} profiled calls: {', '.join(shares)}"]
    if subject.profile.is_trained:
        evidence.append("the profile also lists the classes that an AOT cache's training run met")
    evidence += _proof(call)
    effect = "so the compiler dispatches it through a table and inlines no target"
    if has_major:
        effect = "and C2 inlines only the commonest"
        evidence.append("the mix changed after it was compiled, and tier 4 code counts nothing")
    width = min(context.vm.flags.number("TypeProfileWidth"), _MOST_INLINED)
    callee = member_label(site.member) if site.member else "a method"
    return subject.finding(
        "megamorphic",
        f"The call of {callee} is megamorphic: it has met more than {width} "
        f"receiver classes, {effect}.",
        evidence,
        MEGAMORPHIC_ADVICE,
        site.bci,
        hits,
        has_major,
    )


def _not_inlined(
    context: Context, subject: Subject, site: Site, call: RealCall | None, callee: MethodName
) -> Finding | None:
    method = Method(context.vm, callee.address)
    if method.is_native or method.intrinsic_id or callee == subject.name:
        return None
    obstacle = fixed_obstacle(context, callee)
    if not subject.was_named and (obstacle is None or obstacle.is_minor):  # as all others are
        return None
    if call and not obstacle:
        obstacle = obstacle_at(context, subject, site, call, callee)
    if obstacle is None:
        # A virtual call may be only the way out for unexpected classes.
        if not call or site.kind == "virtual_call":
            return None
        advice = "Run with -XX:+UnlockDiagnosticVMOptions -XX:+PrintInlining to see the reason."
        obstacle = InliningObstacle("the VM keeps no record of why", advice, True)
    counts = context.counts(callee)
    is_busy = counts.backedge_count > _BUSY_CALLEE * counts.invocation_count
    # The JDK's methods are not the user's to change, and a huge one has a finding of its own.
    is_foreign = context.is_jdk(callee) and not subject.is_jdk
    is_usual = is_busy or is_foreign or is_huge(context.vm, method.const.code_size)
    return subject.finding(
        "not_inlined",
        f"The hot callee {plain_name(context.vm, callee)} is not inlined: {obstacle.text}.",
        [f"{site.hits:,} profiled calls from here", *_proof(call)],
        obstacle.advice,
        site.bci,
        site.hits,
        obstacle.is_minor or is_usual,
    )


def _proof(call: RealCall | None) -> list[str]:
    return [f"tier 4 code (compile id {call.compile_id}) makes a real call here"] if call else []
