"""A secret that is planted in any place is in nothing that is made to be passed on."""

import gzip
import json
import re
import struct
import zipfile

from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.cli import run_sa
from tests.harness.doomed import SECRET, build_library, doom
from tests.harness.java import kernel_core_in, running
from tests.harness.replays import is_refused
from tests.harness.rest import resting
from tests.harness.secretive import FATAL, SECRETS, leaks, secretive

ALL = SECRETS | {"fatal": FATAL}
IN_NAMES = {
    "DEADLOCKED": "stuck-5e1fa07c-deadlocked",
    "BUSY": "busy-93c4d2b8-spinning",
    "HOLDING": "held-17ab60ef-with-an-array",
    "MAPPED": "file-c80b35d9-in-a-path",
}
IN_OBJECTS = {
    "lock": "session-2f7d914a-that-is-locked",
    "key": "key-e6b0c573-of-a-map",
}


def written(target, folder, *options, with_replay=True):
    """The content of each output, packed and unpacked."""
    folder.mkdir()
    answer("report", target, "-o", folder / "report", "--no-histogram", *options)
    answer("snapshot", target, "-o", folder / "snapshot", *options)
    if with_replay:
        replay = ("replay", target, "--method", "Secretive.hot", *options)
        assert ask(*replay, "-o", folder / "replay").status == 0
        answer(*replay, "--bundle", folder / "bundle")
    found = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    found["snapshot"] += gzip.decompress(found["snapshot"])
    if with_replay:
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
    with_replay = not is_refused(jdk, core, "--method", "Secretive.hot")
    assert leaks_by_file(written(core, tmp_path / "default", with_replay=with_replay)) == {}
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


def test_of_a_buffer_that_borders_on_metaspace(tmp_path):
    key, flags = 0x1A02B3C4D5E6F708, ["-XX:MaxDirectMemorySize=64m"]
    with resting(vms.jdk(11), "Bordering", f"{key:x}", folder=tmp_path, flags=flags) as java:
        answer("snapshot", java.pid, "-o", tmp_path / "snapshot")
    content = gzip.decompress((tmp_path / "snapshot").read_bytes())
    assert content.count(struct.pack(">qq", key, ~key)) == 0
    assert len(answer("classes", tmp_path / "snapshot", "Bordering")["classes"]) == 2001


def test_of_the_troubles_in_a_report(tmp_path):
    def parts_with_secrets(*options):
        said = answer("report", java.pid, "-o", page, "--force", "--holders", *options)
        data = json.loads(re.search(r'application/json">(.*?)</script>', page.read_text())[1])
        assert all(data[part] for part in expected)
        texts = {part: json.dumps(it).encode() for part, it in (data | {"said": said}).items()}
        return {part: found for part, it in texts.items() if (found := leaks(it, planted))}

    page, planted = tmp_path / "report.html", IN_NAMES | IN_OBJECTS
    expected = {
        "summary": {"DEADLOCKED", "HOLDING"},
        "diagnoses": {"DEADLOCKED"},
        "findings": {"DEADLOCKED"},
        "recording": {"BUSY"},
        "footprint": {"MAPPED"},
        "leaks": {"HOLDING"},
    }
    with running(vms.jdk(21), "Telltale", env=IN_NAMES, ready=None, folder=tmp_path) as java:
        for text in IN_OBJECTS.values():
            java.send(text)
        java.wait_for("READY")
        assert parts_with_secrets() == {}
        kept = parts_with_secrets("--secrets")
    assert {part: names & kept.get(part, set()) for part, names in expected.items()} == expected


def test_of_the_registers_in_a_report(tmp_path):
    core = doom(vms.jdk(21), "wild", build_library(tmp_path), tmp_path).core
    as_text, as_number = SECRET[:8], SECRET[:8].encode()[::-1].hex()
    for options in ((), ("--secrets",)):
        answer("report", core, "-o", tmp_path / "page", "--force", "--no-histogram", *options)
        page = (tmp_path / "page").read_text()
        assert (as_text in page) == (as_number in page) == bool(options)
