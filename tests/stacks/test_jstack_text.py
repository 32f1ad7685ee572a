"""The text against the VM's own dump, and against what analysers need of it."""

import re
from pathlib import Path

import pytest

from tests.harness import jstack
from tests.harness.answers import ask
from tests.harness.hangs import hangs, settle

# What Eclipse Jifa needs of a Java thread's heading, and of that of any other.
JAVA_HEADING = r'".+" #\d+( daemon)? prio=\d+ os_prio=\d+ .*tid=0x\w+ nid=\w+ .+\[0x\w+\]'
OTHER_HEADING = r'".+" os_prio=\d+ .*tid=0x\w+ nid=\w+ [\w ]+'
RELOCK = "waiting to re-lock in wait()"
TIMES = r" cpu=([\d.]+)ms elapsed=([\d.]+)s"


@pytest.fixture(scope="module")
def observed(jdk, scratch):
    """The dumps, and by the kernel's account the milliseconds that "upgrader" had run by then."""
    with hangs(jdk, scratch(), "hung") as java:
        theirs = java.jcmd("Thread.print")
        settle(java.pid)
        live = ask("threads", java.pid).stdout
        tid = int(re.search(r'"upgrader" .* nid=(\w+)', theirs)[1], 0)
        nanoseconds = int(Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()[0])
        return (theirs, live, ask("threads", java.kernel_core()).stdout), nanoseconds / 1e6


@pytest.fixture
def dumps(observed):
    """The VM's, and those of `sa` on the process and on its core."""
    return observed[0]


def headings(text):
    """Without the second copy of the thread's id, which Jifa cannot take."""
    lines = re.findall(r'^"(.*)"( .*tid=.*)', text, re.M)
    return {name: re.sub(r"(#\d+) \[\d+\]", r"\1", rest) for name, rest in lines}


def test_headings(dumps, observed):
    theirs, live, core = map(headings, dumps)
    for name in theirs.keys() - {"Attach Listener"}:  # which was at work for the VM's dump
        expected = re.sub(TIMES, "", theirs[name])
        ours = [re.sub(TIMES, "", live[name]), core[name]]
        if name == "VM Periodic Task Thread":  # it wakes every 50 ms
            expected, *ours = (
                re.sub("runnable|waiting on condition", "", it) for it in (expected, *ours)
            )
        assert ours == [expected, expected], name
    if times := re.search(TIMES, theirs["upgrader"]):
        cpu, elapsed = re.search(TIMES, live["upgrader"]).groups()
        # It has slept since, but for the stop in which `sa` confirmed that it holds the read lock.
        assert float(times[1]) <= float(cpu) <= round(observed[1], 2)
        assert float(times[2]) - 0.02 <= float(elapsed) < float(times[2]) + 180


def test_frames_and_locks(dumps, jdk):
    theirs, *ours = map(jstack.parse, dumps)
    if 9 <= jdk.release <= 11:  # it takes the monitor of a thread in wait() for one to re-lock
        theirs["init-joining"][4] = theirs["init-joining"][4].replace(RELOCK, "locked")
    line = "- waiting on the Class initialization monitor for Hangs$Right"
    planted = [name for name, lines in theirs.items() if "Hangs" in "".join(lines)]
    assert len(planted) == 29
    for dump in ours:
        assert dump["init-left"][2] == line
        assert dump["lock-first"][2].endswith("(a java.lang.Class for int)")
        for name in planted:
            lines = dump[name]
            if line not in theirs["init-left"]:  # older VMs leave it out
                lines = [each for each in lines if "Class initialization" not in each]
            assert lines == theirs[name], name


def test_the_lines_around_the_threads(dumps, jdk):
    def around(text):
        head = text[text.index("Full thread dump") : text.index('\n"')]
        lines = [*head.splitlines(), *re.findall("^JNI global.*|^   No compile task", text, re.M)]
        return [re.sub(r"\):?$", ")", each) for each in lines if "JDK version" not in each]

    theirs, live, core = dumps
    if jdk.release in (10, 11):  # it does not export its list
        theirs = re.sub(r"Threads class SMR info:[^}]*}\n\n", "", theirs)
    assert around(live) == around(core) == around(theirs)
    assert re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\nFull thread dump .*:\n", live)


def test_the_deadlock(dumps):
    def report(text):
        found = text[text.index("Found one Java-level") : text.index("Found 1 deadlock.")]
        return sorted(filter(None, found.splitlines()))

    theirs, live, core = map(report, dumps)
    assert live == core == theirs


def test_what_analysers_need(dumps):
    for text in dumps[1:]:
        threads, _, rest = text.partition('"VM Periodic Task Thread"')
        forms = "".join(
            "j"
            if re.fullmatch(JAVA_HEADING, it)
            else "o"
            if re.fullmatch(OTHER_HEADING, it)
            else "?"
            for it in re.findall('^".*', threads, re.M)
        )
        assert re.fullmatch("j+o+", forms)
        # TDA reads no thread after that one, and looks for deadlocks only in the next few lines.
        assert re.match(r".*\n\nJNI global ref.*\n\nFound one Java-level deadlock:\n", rest)
        assert not re.search(r'held by .*\n\n"', rest)
        assert not re.search('^"', rest.partition("Found 1 deadlock.")[2], re.M)
