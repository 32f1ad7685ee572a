"""Running Dart programs, and asking their VM service for the true values.

`python -m tests.harness.dart URL` asks for the counters of every function, for the benchmark.
"""

import json
import re
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from tests.harness.hangs import settle
from tests.harness.java import PROGRAMS, TIMEOUT, Child

SHAPES = PROGRAMS / "shapes.dart"
SERVICE = ("--enable-vm-service=0/127.0.0.1", "--no-dds")
EXACT = ("--no-background-compilation",)


class Service:
    """The VM service of a program's first isolate."""

    def __init__(self, url):
        self.url = url
        self._parts = urlsplit(url)
        assert self._parts.hostname == "127.0.0.1"
        self._connection = HTTPConnection(self._parts.netloc, timeout=TIMEOUT)
        self.isolate = self._ask("getVM")["isolates"][0]["id"]

    def close(self):
        self._connection.close()

    def call(self, method, **parameters):
        return self._ask(method, isolateId=self.isolate, **parameters)

    def get(self, reference):
        return self.call("getObject", objectId=reference["id"])

    def functions_of(self, library):
        """The top-level functions and the members, in full."""
        library = self.get(library)
        for holder in (library, *map(self.get, library["classes"])):
            yield from map(self.get, holder["functions"])

    def _ask(self, method, **parameters):
        self._connection.request("GET", f"{self._parts.path}{method}?{urlencode(parameters)}")
        return json.load(self._connection.getresponse())["result"]


class Dart(Child):
    """Analytics are off, and the home folder is the test's own."""

    def __init__(self, command, folder):
        env = {"HOME": str(folder), "DART_SUPPRESS_ANALYTICS": "true", "MALLOC_ARENA_MAX": "1"}
        super().__init__(command, folder, env=env)

    def errors(self):
        return (self.folder / "stderr.log").read_text(errors="replace")

    def line_with(self, text):
        """Isolates print in any order, so it may have been read already."""
        return next((line for line in self.output if text in line), None) or self.wait_for(text)

    @property
    def service_url(self):
        return re.search(r"http://\S+/", self.line_with("listening on http://"))[0]

    @contextmanager
    def service(self):
        service = Service(self.service_url)
        try:
            yield service
        finally:
            service.close()
        settle(self.pid)


@contextmanager
def running_dart(command, folder, ready=("READY",), is_busy=False):
    """Start a command, and end it after.

    It has then printed each text of `ready` and, unless it is busy, come to rest.
    """
    dart = Dart(command, folder)
    try:
        for text in ready:
            dart.line_with(text)
        if not is_busy:
            settle(dart.pid)
        yield dart
    finally:
        dart.kill()


def analysis_server(sdk, folder, runtime=("dartvm",), snapshot="analysis_server"):
    """The SDK's largest program. It wants a version file, which conda-forge's SDK lacks."""
    home = Path(folder, "sdk")
    home.mkdir(parents=True)
    (home / "lib").symlink_to(sdk / "lib")
    (home / "version").write_text(f"{sdk.name.removeprefix('dart')}.0\n")
    program = sdk / "bin" / "snapshots" / f"{snapshot}.dart.snapshot"
    command = [sdk / "bin" / runtime[0], *runtime[1:], program, "--suppress-analytics"]
    return running_dart([*command, "--dart-sdk", home], folder, ready=["server.connected"])


if __name__ == "__main__":
    service = Service(sys.argv[1])
    for library in service.call("getIsolate")["libraries"]:
        for function in service.functions_of(library):
            print(function["name"], function["_usageCounter"], function["_deoptimizations"])
