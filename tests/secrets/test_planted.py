"""A secret that is planted in any place is in nothing that is made to be passed on."""

import gzip
import zipfile

from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.cli import run_sa
from tests.harness.java import kernel_core_in
from tests.harness.secretive import FATAL, SECRETS, leaks, secretive

ALL = SECRETS | {"fatal": FATAL}


def written(target, folder, *options):
    """The content of each output, packed and unpacked."""
    folder.mkdir()
    answer("report", target, "-o", folder / "report", "--no-histogram", *options)
    answer("snapshot", target, "-o", folder / "snapshot", *options)
    replay = ("replay", target, "--method", "Secretive.hot", *options)
    assert ask(*replay, "-o", folder / "replay").status == 0
    answer(*replay, "--bundle", folder / "bundle")
    found = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    found["snapshot"] += gzip.decompress(found["snapshot"])
    with zipfile.ZipFile(folder / "bundle" / "classes.jar") as jar:
        found["classes.jar"] += b"".join(map(jar.read, jar.namelist()))
    return found


def leaks_by_file(outputs):
    return {name: found for name, content in outputs.items() if (found := leaks(content, ALL))}


def test_of_a_crash(jdk, tmp_path):
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:AbortVMOnException=Oops"]
    can_abort = jdk.release != 8  # there, only a debug build has the flag
    with secretive(jdk, tmp_path, *flags * can_abort) as java:
        if can_abort:
            java.send(FATAL)
            java.finish()
        core = kernel_core_in(tmp_path) if can_abort else java.kernel_core()
    assert leaks_by_file(written(core, tmp_path / "default")) == {}
    if can_abort:  # newer VMs repeat the exception's message in that of the fatal error
        message = answer("info", core)["crash"]["message"]
        masked = answer("info", tmp_path / "default" / "snapshot")["crash"]["message"]
        assert "Oops" in masked and masked == message.replace(FATAL, "*" * len(FATAL))


def test_of_a_live_vm_and_with_the_option(tmp_path):
    with secretive(vms.jdk(21), tmp_path) as java:
        assert leaks_by_file(written(java.pid, tmp_path / "default")) == {}
        said = run_sa("snapshot", java.pid, "-o", tmp_path / "other").stdout
        kept = leaks_by_file(written(java.pid, tmp_path / "all", "--secrets"))
        properties = answer("props", java.pid)
    kinds = ("properties", "arguments", "options", "environment", "exception", "computed")
    assert all(kind in said for kind in (*kinds, "--secrets"))
    assert kept["snapshot"] >= SECRETS.keys() - {"heap", "native exception"}
    assert kept["report"] >= {"property", "tool option", "argument", "free-text option"}
    assert kept["replay"] == {"environment", "part of a variable", "property", "static final"}

    whole, masked = (tmp_path / each / "snapshot" for each in ("all", "default"))
    assert answer("props", whole) == properties
    assert leaks_by_file(written(whole, tmp_path / "again")) == {}
    stars = {name: "*" * len(secret.encode()) for name, secret in SECRETS.items()}
    info = answer("info", masked)
    assert info["command"] == f"Secretive ********{stars['argument']}"
    assert f"-Ddb.password={stars['property']}" in info["arguments"]
    assert f"-XX:HeapDumpPath=/dumps/{stars['environment']}" in info["arguments"]
    names = [thread["name"] for thread in answer("threads", masked)["threads"]]
    assert f"pool-{stars['part of a variable']}-{stars['argument']}" in names
