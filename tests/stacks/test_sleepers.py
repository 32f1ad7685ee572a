"""A thread dump copies sleeping threads before its pause, and is of one moment all the same."""

import pytest

import sa
from sa.stacks.sleepers import EarlyCopies
from sa.target import procfs
from sa.target.tracer.calls import state_of
from tests.harness import vms
from tests.harness.hangs import settle, wait_until
from tests.harness.java import running


@pytest.fixture(scope="module", params=[8, 21], ids="jdk{}".format)
def relay(request, scratch):
    with running(vms.jdk(request.param), "Relay", folder=scratch()) as java:
        yield java


def check_runners(threads, holder):
    first = int(holder.removeprefix("runner-"))
    runners = {each.name: each for each in threads if each.name.startswith("runner-")}
    assert list(runners) == [f"runner-{first + place}" for place in range(5)]
    for name, runner in runners.items():
        assert ("carry" in [frame.name for frame in runner.frames]) == (name == holder)
        assert runner.blocked_by is (None if name == holder else runners[holder])


@pytest.mark.parametrize("step", ["__init__", "_renew_owners"], ids=["before", "inside"])
def test_threads_that_wake_end_or_start_around_the_pause(relay, step, monkeypatch):
    holders, original = [], getattr(EarlyCopies, step)

    def then_pass_the_lock(early, *arguments):
        original(early, *arguments)
        if not holders:
            relay.send()
            holders.append(relay.read_line())
            wait_until(lambda: state_of(ending.tid) in "ZX")  # it outlasts Thread.join()

    settle(relay.pid)
    with sa.attach(relay.pid) as vm:
        ending = next(each for each in vm.threads() if each.name.startswith("runner-"))
        monkeypatch.setattr(EarlyCopies, step, then_pass_the_lock)
        threads = vm.threads()
    check_runners(threads, *holders)


def test_sleeping_threads_are_not_woken(relay):
    def switches(threads):
        runners = [each for each in threads if each.name.startswith("runner-")]
        return [procfs.status(each.tid)["voluntary_ctxt_switches"] for each in runners]

    settle(relay.pid)
    with sa.attach(relay.pid) as vm:
        before = switches(vm.threads())
        assert switches(vm.threads()) == before and len(before) == 5
