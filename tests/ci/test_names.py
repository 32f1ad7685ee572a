"""Any name that a JVM allows replays, and is accepted back as `sa` prints it."""

import os
import subprocess

import pytest

import sa
from sa.patterns import MethodPattern, class_matcher
from sa.render.text import method_label, safe
from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.cli import ENV, SA
from tests.harness.renaming import USUAL_NAMES, generated_names, odd_names_jar
from tests.harness.replays import end_if_refused, replay_in
from tests.harness.rest import resting

SEEDS = range(int(os.environ.get("SA_TEST_NAMES", "2")))
FLAGS = ("-Xbatch", "-XX:+UseSerialGC", "-XX:CompileCommand=exclude,odd.OddNames::main")
REPLAYING = [each for each in vms.RELEASES if int(each.partition(".")[0]) >= 21]


def odd_program(jdk, names, folder):
    jar = odd_names_jar(folder / "odd.jar", names)
    return resting(jdk, "odd.OddNames", folder=folder, flags=FLAGS, classes=jar)


def printed_forms(method):
    """With the parameters, and without."""
    label = method_label(method)
    whole = [label, safe(label), f"  @ 7 {label}", str(method)]
    whole.append(safe(label).encode("ascii", "backslashreplace").decode())  # on such a terminal
    whole.append(f"{method.class_name}::{method.name}{method.signature}")
    bare = f"{method.class_name}.{method.name}"
    return whole, [bare, method.short_name, f"{bare} at bci 3, line 9", method.class_name]


@pytest.mark.no_cover
def test_every_method_of_a_real_vm_is_accepted_back(jdk, tmp_path):
    with odd_program(jdk, USUAL_NAMES, tmp_path) as java, sa.attach(java.pid) as vm:
        methods = [each.method for each in vm.methods()]
        frames = [frame for thread in vm.threads() for frame in thread.frames]
        hidden = [each for each in methods if "/" in each.class_name]
        for method in hidden[::10]:
            assert method in [each.method for each in vm.methods(method_label(method))]
    assert len(methods) > 5000 and any("$$Lambda" in each.class_name for each in hidden)
    # Making a pattern takes a millisecond, so of the JDK's plain names a part will do.
    for method in methods[:: 1 if len(SEEDS) > 2 else 100] + hidden[:: 1 if len(SEEDS) > 2 else 5]:
        for forms in printed_forms(method):
            for form in forms:
                assert MethodPattern(form).matches(*method[:3]), form
        assert class_matcher(method.class_name)(method.class_name)
    assert any(frame.is_native for frame in frames)
    for frame in frames:
        assert MethodPattern(f"\tat {frame}").matches(frame.class_name, frame.name, frame.signature)


@pytest.fixture(scope="module", params=REPLAYING)
def with_plain_names(request, scratch):
    """A JDK, and the size of what it replays when the names are ordinary."""
    jdk = vms.jdk(request.param)
    with odd_program(jdk, [f"n{number}" for number in range(10)], scratch()) as java:
        end_if_refused(jdk, java.pid, "--method", "n0.n3")
        return jdk, answer("replay", java.pid, "--method", "n0.n3", "--run")["run"]["replayed_size"]


@pytest.mark.parametrize("seed", ["usual", *SEEDS])
def test_generated_names(with_plain_names, seed, tmp_path):
    jdk, size = with_plain_names
    names = USUAL_NAMES if seed == "usual" else generated_names(seed)
    with odd_program(jdk, names, tmp_path) as java:
        with sa.attach(java.pid) as vm:
            odd = [each.method for each in vm.methods("odd.*")]
            assert {each.name for each in odd} >= {names[n] for n in (3, 6, 7, 8, 9)}
            for method in odd:
                whole, bare = printed_forms(method)
                for form in whole:
                    selected = MethodPattern(form).select(
                        method.class_name, [it for it in odd if it.class_name == method.class_name]
                    )
                    assert selected == [method], form
                assert all(MethodPattern(form).matches(*method[:3]) for form in bare), bare
            for name in {each.class_name for each in odd}:
                assert name in [each.name for each in vm.classes(name)]
        (hot,) = (each for each in odd if each.name == names[3])
        label = safe(method_label(hot))
        assert label in ask("code", java.pid, label).stdout
        frame = next(it for it in ask("threads", java.pid).stdout.split("\n") if "at odd." in it)
        assert names[9] in [it["name"] for it in answer("methods", java.pid, frame)["methods"]]

        # No file can give the parser a static whose type has a space in its name.
        mode = "--run-initializers" if " " in names[1] else "--run"
        replayed = answer("replay", java.pid, "--method", label, mode)
        command = [*SA, "replay", str(java.pid), "--method", label]
        latin_1 = ENV | {"PYTHONIOENCODING": "latin-1"}
        file = subprocess.run(command, env=latin_1, capture_output=True, check=True).stdout
    run = replayed["run"]
    assert run["missing"] == [] and run["original_inlinees"] >= 1
    assert run["replayed_size"] == size
    plain = replay_in(jdk, file, tmp_path / "plain", tmp_path / "odd.jar")
    assert plain.errors == [] and plain.size > 0 and b"\x1b" not in file
