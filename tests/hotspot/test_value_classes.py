"""With value classes on, each verb is right or refuses by name. SA_TEST_JDKS=28 runs this."""

import pytest

from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.java import compiled
from tests.harness.rest import resting

PREVIEW = "--enable-preview"


@pytest.fixture(scope="module", params=[each for each in vms.RELEASES if each.startswith("28")])
def java(request, scratch):
    jdk = vms.jdk(request.param)
    classes = compiled("Values", jdk=jdk, options=(PREVIEW, "--release", str(jdk.release)))
    with resting(jdk, "Values", folder=scratch(), flags=(PREVIEW,), classes=classes) as java:
        yield java


def test_what_is_not_flat_is_read(java):
    (method,) = answer("methods", java.pid, "Values.sum")["methods"]
    assert method["invocations"] == 77
    (listing,) = answer("bytecodes", java.pid, "Values.sum")["methods"]
    names = [each["name"] for each in listing["bytecodes"]]
    assert names == ["aload_0", "getfield", "aload_0", "getfield", "iadd", "ireturn"]
    assert "y = 4" in ask("inspect", java.pid, "Values.POINT").stdout


@pytest.mark.parametrize(
    ("question", "what"),
    [
        (["inspect", "Values.BOX"], "flat fields"),
        (["inspect", "Values.NUMBERS"], "flat arrays"),
        (["histo"], "flat arrays"),
        (["threads"], "stack frames"),
        (["dumpclass", "Values", "-o", "classes.jar"], "preview class file"),
    ],
)
def test_the_rest_is_refused_by_name(java, question, what, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = ask(question[0], java.pid, *question[1:])
    assert outcome.status in (1, 3) and what in outcome.stderr
