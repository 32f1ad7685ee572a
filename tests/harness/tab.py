"""A page that is used in the same way in Chromium and in Firefox."""

import json
import time
from contextlib import contextmanager
from pathlib import Path

from tests.harness.browser import opened
from tests.harness.firefox import Firefox
from tests.harness.java import TIMEOUT


@contextmanager
def tab_of(browser, file, fragment="", width=1280, height=800):
    if isinstance(browser, Firefox):
        page = browser.opened(Path(file).as_uri() + fragment, width, height)
    else:
        page = opened(browser, file, fragment, viewport={"width": width, "height": height})
    with page as shown:
        yield Tab(shown)


class Tab:
    def __init__(self, page):
        self.page, self.evaluate, self.press = page, page.evaluate, page.keyboard.press

    def each(self, selector, expression):
        """The body of an arrow function, for each element `it`."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((it) => {expression})")

    def texts(self, selector):
        return self.each(selector, "it.textContent")

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def wait_until(self, expression):
        deadline = time.monotonic() + TIMEOUT / 6
        while not self.evaluate(expression):
            assert time.monotonic() < deadline, expression
            time.sleep(0.02)

    def wait_for(self, selector):
        self.wait_until(f"document.querySelector({json.dumps(selector)}) !== null")

    def click(self, selector, text=""):
        """With the mouse, on the first such element that holds the text."""
        self.wait_for(selector)
        x, y = self.evaluate(f"""(() => {{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const found = all.find((it) => it.textContent.includes({json.dumps(text)}));
            found.scrollIntoView({{block: "center"}});
            const box = found.getClientRects()[0];
            return [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
        }})()""")
        self.page.mouse.click(x, y)

    def paste(self, selector, text):
        typed = f"(it.value = {json.dumps(text)}, it.dispatchEvent(new Event('input')))"
        assert self.each(selector, typed) == [True]
