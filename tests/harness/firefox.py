"""Debian's Firefox, driven by WebDriver BiDi. Playwright can drive only its own build."""

import json
import os
import subprocess
import tempfile
import time
from base64 import b64decode
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from websockets.sync.client import connect

from tests.harness import vms
from tests.harness.java import TIMEOUT

_PREFERENCES = {"network.dns.disabled": True, "dom.ipc.processPrelaunch.enabled": False}
_KEYS = {"Enter": "\ue007", "Escape": "\ue00c"}


@contextmanager
def firefox():
    path = vms.tool("firefox-esr")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = (f'user_pref("{name}", {json.dumps(it)});\n' for name, it in _PREFERENCES.items())
        Path(profile, "user.js").write_text("".join(lines))
        options = ["--headless", "--offline", "--no-remote", "--remote-debugging-port", "0"]
        process = subprocess.Popen(
            [path, *options, "--profile", profile],
            env=os.environ | {"HOME": profile},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            with connect(_address(process, profile), max_size=None, proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.kill()
            process.wait()


def _address(process, profile):
    deadline = time.monotonic() + TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(FileNotFoundError, ValueError):
            server = json.loads(Path(profile, "WebDriverBiDiServer.json").read_text())
            return f"ws://127.0.0.1:{server['ws_port']}/session"
        time.sleep(0.05)
    raise AssertionError("Firefox did not start")


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids, self._logged = socket, count(1), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])

    def send(self, method, **params):
        own = next(self._ids)
        self._socket.send(json.dumps({"id": own, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(TIMEOUT))).get("id") != own:
            self._logged.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    @contextmanager
    def opened(self, address, width, height):
        """The page, which must neither log nor throw."""
        context = self.send("browsingContext.create", type="tab")["context"]
        viewport = {"width": width, "height": height}
        self.send("browsingContext.setViewport", context=context, viewport=viewport)
        self.send("browsingContext.navigate", context=context, url=address, wait="complete")
        try:
            yield FirefoxPage(self, context)
        finally:
            self.send("browsingContext.close", context=context)
            logged, self._logged = self._logged, []
            assert not logged


class FirefoxPage:
    """The few methods of Playwright's page that `Tab` uses."""

    def __init__(self, browser, context):
        self._send, self._context = browser.send, context
        self.mouse = self.keyboard = self

    def evaluate(self, expression):
        answer = self._send(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then((it) => JSON.stringify(it ?? null))",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def click(self, x, y):
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    def press(self, key):
        value = _KEYS.get(key, key)
        self._perform("key", [{"type": kind, "value": value} for kind in ("keyDown", "keyUp")])

    def screenshot(self, path):
        shot = self._send("browsingContext.captureScreenshot", context=self._context)
        Path(path).write_bytes(b64decode(shot["data"]))

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._send("input.performActions", context=self._context, actions=[source])
