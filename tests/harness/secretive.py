"""Running Secretive.java, which has a secret in every place that a program has them."""

import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harness.java import TIMEOUT, running

_INPUT = ("static final", "static", "heap", "native exception", "sought class")
SECRETS = {
    "environment": "env-4f9c1d7e-kept-by-no-one",
    "unread environment": "unread-77b0e2a9-variable",
    "part of a variable": "pw7Kq2z",
    "tool option": "tool-c31a58e0-password",
    "property": "prop-6d1e09ba-päßword",
    "argument": "arg-b82c44f1-token",
    "free-text option": "free-0aa3e6c7-webhook",
    "static final": "final-90d2b6f4-computed-at-start",
    "static": "wide-31c7d8e5-in-two-bytes",
    "heap": "heap-e85a03cb-in-an-ordinary-object",
    "native exception": "file-5be8f310-not-found",
    "sought class": "class9e47a2d1notfound",
}
FATAL = "fatal-7c60d9b3-in-the-message"
HOT = "Secretive.literal"


@contextmanager
def secretive(jdk, folder, *flags):
    env = {
        "MALLOC_ARENA_MAX": "1",
        "LC_ALL": "C.UTF-8",
        "API_TOKEN": SECRETS["environment"],
        "OTHER": SECRETS["unread environment"],
        "DATABASE_URL": f"postgres://u:{SECRETS['part of a variable']}@db/x",
        "JAVA_TOOL_OPTIONS": f"-Dpassword={SECRETS['tool option']}",
    }
    flags = (
        "-Xbatch",
        "-XX:CompileCommand=exclude,Secretive::main",
        "-XX:+PerfDisableSharedMem",  # so that a core has the counters
        f"-Ddb.password={SECRETS['property']}",
        f"-XX:OnOutOfMemoryError=true {SECRETS['free-text option']}",
        f"-XX:HeapDumpPath=/dumps/{SECRETS['environment']}",
        *flags,
    )
    options = {"folder": folder, "flags": flags, "env": env, "ready": None}
    with running(jdk, "Secretive", "--token", SECRETS["argument"], **options) as java:
        for name in _INPUT:
            java.send(SECRETS[name])
        java.wait_for("READY")
        _await_reading(java.pid)
        yield java


def _await_reading(pid):
    """Until the main thread is asleep in read(0), after which nothing in the VM changes."""
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        for path in Path(f"/proc/{pid}/task").glob("*/syscall"):
            with suppress(OSError):
                if path.read_text().startswith("0 0x0 "):
                    return
        time.sleep(0.01)
    raise AssertionError("it does not read its input")


def leaks(content, secrets=SECRETS):
    """The secrets of which a part of 10 characters is in the content, in any encoding."""
    return {name for name, secret in secrets.items() if any(it in content for it in _parts(secret))}


def _parts(secret):
    starts = range(0, max(len(secret) - 9, 1), 6)
    encodings = ("utf-8", "latin-1", "utf-16-le", "unicode-escape")
    return {secret[at : at + 10].encode(encoding) for at in starts for encoding in encodings}
