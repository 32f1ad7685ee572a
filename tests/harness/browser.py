"""Opening a file in headless Chromium. `python -m tests.harness.browser FILE` does only that."""

import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.harness import vms
from tests.harness.java import TIMEOUT

_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
)


@contextmanager
def chromium():
    path = vms.tool("chromium")
    expect.set_options(timeout=1000 * TIMEOUT / 6)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def opened(browser, file, fragment="", **options):
    """The page, which must neither log, throw, raise a dialog nor ask for anything but itself."""
    address, events = Path(file).as_uri(), []
    page = browser.new_page(offline=True, **options)
    page.set_default_timeout(1000 * TIMEOUT / 3)
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.stack))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: events.append(request.url.partition("#")[0]))
    try:
        page.goto(address + fragment)
        yield page
    finally:
        page.close()
        assert set(events) == {address}, events


if __name__ == "__main__":
    with chromium() as started, opened(started, Path(sys.argv[1]).resolve()) as shown:
        shown.wait_for_selector(".tile")
