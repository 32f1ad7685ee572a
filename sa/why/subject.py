"""The method under examination, which gives rise to findings."""

from sa.oops.method import Method
from sa.profiles.profile import MethodProfile
from sa.runtime.counts import heat
from sa.types.cached import cached_property
from sa.why.context import Context
from sa.why.finding import Finding, FindingKind, lambda_note, plural


class Subject:
    """A warm method. `bar` is the count from which something in it is hot."""

    def __init__(
        self, context: Context, profile: MethodProfile, is_jdk: bool, bar: int, was_named: bool
    ) -> None:
        self._context = context
        self.profile = profile
        self.counts = profile.counts
        self.method = Method(context.vm, profile.method.address)
        self.name = profile.method
        self.is_jdk = is_jdk
        self.bar = bar
        # By a pattern. If not, minor findings about inlining are never shown.
        self.was_named = was_named

    @cached_property
    def activity(self) -> str:
        """How much it ran, as evidence."""
        counts = self._context.examined(self.counts)
        least = "at least " if counts.is_lower_bound else ""
        loops = f" and {counts.backedge_count:,} loop iterations" if counts.backedge_count else ""
        now = f"runs at tier {counts.tier}" if counts.tier else "has no compiled code"
        return f"{least}{plural(counts.invocation_count, 'call')}{loops}; it {now}"

    def finding(
        self,
        kind: FindingKind,
        message: str,
        evidence: list[str],
        advice: str,
        bci: int | None = None,
        weight: int | None = None,
        is_minor: bool = False,
        discards: int = 0,
    ) -> Finding:
        return Finding(
            kind,
            message,
            (*evidence, *lambda_note(self.method.vm, self.name)),
            advice,
            self.name,
            self.method.holder.source_file,
            self.method.line_at(bci or 0),
            bci,
            self.is_jdk,
            heat(self.counts) if weight is None else weight,
            is_minor,
            discards=discards,
        )
