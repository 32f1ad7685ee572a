"""Running a bundle in a JVM, and comparing what happens with the original."""

import html
import re
import signal
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from sa.ci.bundle import Bundle, replay_input, warn_of_differences
from sa.ci.fault import Fault, Verdict, fault_in_log, is_same
from sa.ci.launcher import WHICH_JDK, Launcher
from sa.ci.replay_data import Inlinee, ReplayData
from sa.ci.script import JAR_FILE
from sa.ci.writer import ReplayFile
from sa.errors import SaError, incomplete, notice
from sa.hotspot.tiers import C2_TIER
from sa.oops.search import MethodName
from sa.schema import SHOWN, json_form
from sa.secrets.policy import Policy, SecretKind

# The VM's own files leave spaces in names as they are, so an inlinee ends where the next begins.
_INLINEE = re.compile(r" (\d+) (-?\d+)( .*?\)\[*(?:[BCDFIJSZV]|L[^;]+;))(?= \d+ -?\d+ |$)")
_NOT_PLAIN = re.compile(r"(?:\\u[0-9a-f]{4}|[^ -~])+")
_COMPLAINT = re.compile(r"Error|Failed on|Caused by|Unrecognized|[\w.$]+(Error|Exception)\b")
_LOGGING = (
    "-XX:+LogCompilation",
    "-XX:LogFile=compilation.xml",
    "-XX:CompileCommand=DumpReplay,*::*",  # DumpInline crashes on hidden classes
)
_WHAT_NEXT = (
    f"{WHICH_JDK} If a class cannot be loaded or initialized here, write a --bundle and give its "
    "run.sh -XX:+ReplayIgnoreInitErrors."
)


@json_form(reproduced=SHOWN, same_inline_tree=SHOWN, same_code_size=SHOWN, left_out=None)
class Outcome(NamedTuple):
    """What came of a replay."""

    java: str
    ran_initializers: bool  # those of the application
    verdict: Verdict | None  # None for a compilation that did not crash
    original_crash: Fault | None
    replayed_crash: Fault | None
    bailout: str | None  # why the compiler gave up, in its own words
    original_size: int | None  # bytes of instructions; None for a compilation in flight
    replayed_size: int | None  # None if the replay crashed or gave up
    original_inlinees: int | None  # those that are certain; None if there is no tree to compare
    missing: list[MethodName]  # of those, the ones that the replay did not inline
    left_out: tuple[SecretKind, ...]

    @property
    def reproduced(self) -> bool | None:
        """Whether the same crash came back. None if nothing crashed, or if that is unknown."""
        return None if self.verdict in (None, "unknown") else self.verdict == "reproduced"

    @property
    def same_inline_tree(self) -> bool | None:
        """A replay inlines nothing that its file does not list, so only absences count."""
        return None if self.original_inlinees is None else not self.missing

    @property
    def same_code_size(self) -> bool | None:
        sizes = self.original_size, self.replayed_size
        return None if None in sizes else sizes[0] == sizes[1]


class _Compiled(NamedTuple):
    """What the JVM's log says of its compilation."""

    size: int | None = None
    bailout: str | None = None
    tree: str | None = None


def rerun(
    file: ReplayFile,
    bundle: Bundle,
    scratch: Path,
    initializers: bool,
    original_size: int | None,
    original_crash: Fault | None,
) -> Outcome:
    data, policy = file.data, file.policy
    java = Launcher(data.method.vm, scratch)
    # A link, because a class path cannot hold a folder with a colon in its name.
    (scratch / JAR_FILE).symlink_to(bundle.folder.absolute() / JAR_FILE)
    links, lines = replay_input(bundle.folder, initializers)
    (scratch / "input").write_bytes(links + lines)
    options = [
        "-XX:CompileCommand=quiet",
        *bundle.flags,
        *["-XX:ReplaySuppressInitializers=0"] * initializers,
        "-XX:ReplayDataFile=input",
        "-XX:ErrorFile=hs_err.log",
        "-XX:-CreateCoredumpOnCrash",
        *("-cp", JAR_FILE),
    ]
    # Logging changes what the compiler allocates, so a crash gets its first chance without it.
    for logging in ((), _LOGGING) if original_crash else (_LOGGING,):
        done = java.run([*options, *logging])
        if crash := _crash(done, scratch):
            break
    compiled = _Compiled() if crash else _compiled(scratch)
    if compiled is None or (compiled.size is None and not original_crash):
        if crash:
            why = f"it crashed with {_masked(crash, policy)}"
        else:
            why = (compiled and compiled.bailout) or _reason(done.stdout, policy, initializers)
        raise SaError(f"the replay in {java.path} compiled nothing: {why}", _WHAT_NEXT)
    _report_skipped_lines(done.stdout, links.count(b"\n"))
    verdict = original_crash and _verdict(original_crash, crash, java.is_same_build)
    if verdict != "reproduced":
        warn_of_differences(bundle, initializers)
    certain, missing = _compare_trees(data, compiled.tree)
    return Outcome(
        java.path,
        initializers,
        verdict or None,
        original_crash and _masked(original_crash, policy),
        crash and _masked(crash, policy),
        compiled.bailout,
        original_size,
        compiled.size,
        certain,
        missing,
        policy.left_out,
    )


def _crash(done: CompletedProcess[str], scratch: Path) -> Fault | None:
    if (log := scratch / "hs_err.log").exists():
        return fault_in_log(log.read_text("utf-8", "replace")) or Fault(None)
    if -done.returncode in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGABRT):
        return Fault(signal.Signals(-done.returncode).name)  # a stack overflow leaves no log
    return None


def _masked(fault: Fault, policy: Policy) -> Fault:
    return fault._replace(message=fault.message and policy.fatal_message(fault.message))


def _verdict(original: Fault, replayed: Fault | None, is_same_build: bool) -> Verdict:
    if replayed is None:
        return "not_reproduced"
    same = is_same(original, replayed, is_same_build)
    if same is None:
        incomplete(
            "the two crashes may be the same one, but their places cannot be compared; "
            "replay with the target's own build, or with the symbols of both"
        )
        return "unknown"
    return "reproduced" if same else "other_crash"


def _compiled(scratch: Path) -> _Compiled | None:
    """What the replay compiled; None if the compilation did not begin or did not end."""
    path = scratch / "compilation.xml"
    log = path.read_text("utf-8", "replace") if path.exists() else ""
    queued = re.search(r"<task_queued compile_id='(\d+)'[^>]* comment='replay'", log)
    number = queued[1] if queued else None
    task = log.partition(f"<task compile_id='{number}'")[2].partition("</task>")[0]
    if not (end := re.search(r"<task_done success='(\d)'[^>]*", task)):
        return None
    if end[1] == "0" or not (size := re.search(r"nmsize='(\d+)'", end[0])):
        reasons = re.findall(r"<failure reason='([^']*)'", task)
        return _Compiled(bailout=html.unescape(reasons[-1]) if reasons else "it gave no reason")
    dumps = [each.read_text("ascii", "replace") for each in scratch.glob(f"*_compid{number}.log")]
    line = "".join(dumps).rpartition("\ncompile ")[2].rstrip()
    tree = re.search(r" -?\d+ \d inline \d+( .*)", line)
    return _Compiled(int(size[1]), tree=tree and tree[1])


def _compare_trees(data: ReplayData, tree: str | None) -> tuple[int | None, list[MethodName]]:
    if data.tier != C2_TIER or tree is None or not data.inlinees:
        return None, []
    replayed: dict[tuple[int, int], list[str]] = {}
    for depth, bci, names in _INLINEE.findall(_NOT_PLAIN.sub("?", tree)):
        replayed.setdefault((int(depth), int(bci)), []).append(names)

    def is_there(each: Inlinee) -> bool:
        ending = _NOT_PLAIN.sub("?", f" {each.method.name} {each.method.signature}")
        return any(names.endswith(ending) for names in replayed.get((each.depth, each.bci), ()))

    certain = [each for each in data.inlinees[1:] if not each.is_inferred]
    return len(certain), [MethodName.of(each.method) for each in certain if not is_there(each)]


def _report_skipped_lines(output: str, links: int) -> None:
    for line, problem in re.findall(r"Error while parsing line (\d+)[^:]*: (.*)", output):
        if int(line) > links and not problem.startswith("tag mismatch"):  # see overpasses.py
            notice(f"the JVM skipped line {int(line) - links} of the replay file: {problem}")


def _reason(output: str, policy: Policy, has_application_output: bool) -> str:
    lines = [line for line in output.splitlines() if line.strip() and "hidden class" not in line]
    complaints = [line for line in lines if _COMPLAINT.match(line)][:3]
    if has_application_output and not policy.allows("exception messages"):
        # Only the JVM's own words, and the classes of the exceptions.
        complaints = [
            line if line.startswith("Error while parsing") else found[0]
            for line in complaints
            if (found := re.match(r"(Caused by: )?[\w.$]+(Error|Exception)\b|Error while", line))
        ]
        lines = []
    return " / ".join(complaints or lines[-1:])[:500] or "it gave no reason"
