"""What every form of a recording says in the same words."""

from collections import Counter
from collections.abc import Iterator

from sa.sampling.results import Recording, SampledFrame, SampledStack, ThreadKind

THREAD_KINDS: dict[ThreadKind, str] = {
    "java": "Java threads",
    "compiler": "compilers",
    "collector": "collector",
    "vm": "other VM threads",
    "native": "native threads",
}
_SAMPLERS = {"perf_events": "through perf events", "interrupts": "by interrupting running threads"}
_WELL_COVERED = 0.85  # of the processor time
_ENOUGH = 50  # samples, to judge that by


def frame_name(frame: SampledFrame) -> str:
    return f"{frame.method.class_name}.{frame.method.name}" if frame.method else frame.name


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "-"


def running(recording: Recording) -> list[SampledStack]:
    return [stack for stack in recording.stacks if stack.state == "running"]


def headline(recording: Recording) -> str:
    ended = {"time": "", "interrupt": ", until Ctrl-C", "exit": ", until the VM exited"}
    return (
        f"{recording.samples:,} {'wall-clock' if recording.is_wall else 'CPU'} samples in "
        f"{recording.seconds:.1f} s{ended[recording.ended_by]}, at {recording.rate:,} Hz "
        f"{_SAMPLERS[recording.sampler]}."
    )


def error_rates(recording: Recording) -> str:
    samples = recording.samples
    return (
        f"{percent(recording.broken, samples or 1)} of the stacks are broken and "
        f"{percent(recording.cut, samples or 1)} are cut; {recording.lost:,} samples were lost."
    )


def remarks(recording: Recording) -> Iterator[str]:
    """What a reader must know, so as not to misread the shares."""
    stacks = running(recording)
    tiers: Counter[int | None] = Counter()
    for stack in stacks:
        tiers[stack.frames[0].tier if stack.frames else None] += stack.hits
    if not recording.has_small_inlinees and any(tiers):
        yield (
            "Time in a small inlined method is booked on its caller or on a neighbour, since "
            "this VM describes its code only at safepoints. To see such methods, start it with "
            "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints."
        )
    due = recording.cpu_seconds * recording.rate
    if (
        due >= _ENOUGH
        and (taken := tiers.total() + recording.lost) < _WELL_COVERED * due - due**0.5
    ):
        kernel = (
            "" if recording.has_kernel else "in the kernel, which this user may not sample, or "
        )
        yield (
            f"The samples cover {taken / due:.0%} of the {recording.cpu_seconds:.1f} s of CPU "
            f"time that the VM used. The rest was spent {kernel}by threads that ran too briefly "
            "for this rate."
        )
    if recording.is_thinned:
        yield "Rare stacks were merged with similar ones, so the smallest shares are estimates."
