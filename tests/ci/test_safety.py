"""By default a replay holds no secret of the application, and runs none of its code."""

import json
import shutil
import subprocess

import pytest

from tests.harness import vms
from tests.harness.cli import ENV, refusal, run_sa, sa_json
from tests.harness.java import TIMEOUT, compiled
from tests.harness.renaming import with_texts
from tests.harness.rest import resting

PASSWORD, IN_URL, PROPERTY = "env-Zq81-password", "urlPart77x", "prop-Kd93-value"
ARGUMENT, COMMAND, COMPUTED = "arg-Mw20-token", "cmd-Jf55-text", "secret-computed"
SECRETS = (PASSWORD, IN_URL, PROPERTY, ARGUMENT, COMMAND, COMPUTED)


def edit(path, old, new):
    path.write_bytes(with_texts(path.read_bytes(), lambda text: new if text == old else text))


@pytest.fixture(scope="module", params=[21, 25])
def customer(request, scratch):
    folder = scratch()
    classes = shutil.copytree(compiled("Customer"), folder / "classes")
    edit(classes / "Customer$Generated.class", "the place of a secret", f"login {ARGUMENT}")
    edit(classes / "Customer$Dynamic.class", "java/lang/invoke/LambdaMetafactory", "Customer")
    env = {"DB_PASSWORD": PASSWORD, "DATABASE_URL": f"pg://u:{IN_URL}@db/x", "TRACES": str(folder)}
    flags = ("-Xbatch", "-XX:CompileCommand=exclude,Customer::main", f"-Ddb.password={PROPERTY}")
    flags += (f"-XX:OnError=echo {COMMAND}",)
    options = {"folder": folder, "classes": classes, "flags": flags, "env": env}
    with resting(vms.jdk(request.param), "Customer", "--token", ARGUMENT, **options) as java:
        assert (folder / "initializer").exists() and (folder / "bootstrap").exists()
        java.env = ENV | env | {"JAVA_HOME": str(java.jdk.home)}
        yield java


def leaks(*contents):
    content = b"".join(each if isinstance(each, bytes) else each.encode() for each in contents)
    return {secret for secret in SECRETS if secret.encode() in content}


def test_no_secret_is_in_a_file_a_bundle_or_a_run(customer, tmp_path):
    command = ("replay", customer.pid, "--method", "Customer.text")
    plain = run_sa(*command)
    assert f'PASSWORD Ljava/lang/String; "{"*" * len(PASSWORD)}"\n' in plain.stdout
    assert "computed strings" in plain.stderr and "--secrets" in plain.stderr
    env = customer.env | {"JAVA_TOOL_OPTIONS": f"-Dkey={PROPERTY} -XX:MaxInlineLevel=bad"}
    shown = run_sa(*command, "--bundle", tmp_path / "masked", "--run", env=env)
    assert "system properties" in shown.stdout and "Customer.PASSWORD" in shown.stderr
    files = [each.read_bytes() for each in (tmp_path / "masked").iterdir()]
    assert not leaks(plain.stdout, shown.stdout, shown.stderr, *files)
    assert any(b"login " + b"*" * len(ARGUMENT) in each for each in files)

    whole = sa_json(*command, "--bundle", tmp_path / "whole", "--secrets")
    assert whole["secrets"] and whole["left_out"] == []
    assert leaks(*(each.read_bytes() for each in (tmp_path / "whole").iterdir())) == set(SECRETS)


def test_an_initializer_that_fails_gives_no_secret_away(customer, tmp_path):
    env = customer.env | {"TRACES": str(tmp_path / "missing")}
    command = ("replay", customer.pid, "--method", "Customer.hot", "--run-initializers")
    message = refusal(*command, env=env)
    assert "ExceptionInInitializerError" in message and not leaks(message)


@pytest.mark.parametrize(
    ("method", "needs", "traces"),
    [
        ("Customer.plain", None, {"initializer"}),
        ("Customer.hot", "Customer.TWICE", {"initializer"}),
        ("Customer$Dynamic.hot", "bootstrap methods", {"initializer", "bootstrap"}),
    ],
)
def test_the_applications_code_runs_only_when_asked(customer, method, needs, traces, tmp_path):
    bundle, ran = tmp_path / "bundle", tmp_path / "traces"
    ran.mkdir()
    env = customer.env | {"TRACES": str(ran)}
    command = ("replay", customer.pid, "--method", method)

    def script(*arguments):
        options = {"env": env, "capture_output": True, "text": True, "timeout": TIMEOUT}
        done = subprocess.run([bundle / "run.sh", *arguments], check=True, **options)
        assert method.replace(".", "::") in done.stdout
        return done.stderr

    def take_traces():
        return {each.unlink() or each.name for each in list(ran.iterdir())}

    careful = sa_json(*command, "--bundle", bundle, "--run", env=env)
    assert careful["run"]["reproduced"] is None and not careful["run"]["ran_initializers"]
    assert ("may differ" in script()) == bool(needs)
    assert needs in json.dumps(careful["warnings"]) if needs else careful["warnings"] == []
    assert take_traces() == set()
    # With a double or a string misread, the compiler would fold the call away.
    assert needs or (careful["run"]["same_inline_tree"] and careful["run"]["original_inlinees"])

    assert "may differ" not in script("--run-initializers")
    assert take_traces() >= traces
    asked = sa_json(*command, "--run-initializers", env=env)
    assert asked["run"]["same_inline_tree"] and asked["warnings"] == []
    assert take_traces() >= traces
