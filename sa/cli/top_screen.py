"""`top` in a terminal: keys, and drawing with curses."""

import curses
import os
from collections.abc import Callable
from contextlib import suppress

from sa.errors import SaError, collect_notices
from sa.jvm import Jvm
from sa.oops.search import MethodName
from sa.render.cells import Row, clip
from sa.render.profiles import profile_lines
from sa.render.text import Styled
from sa.render.top import Dashboard
from sa.render.top_methods import ORDERS
from sa.top.sampler import Sampler
from sa.top.samples import Sample

_ENTER = ("\n", "\r", curses.KEY_ENTER)
_ESCAPE = "\x1b"
_BACKSPACE = ("\x7f", "\b", curses.KEY_BACKSPACE)
_PAGE = 10
_KEY_DELAY = 0.02  # seconds
_MOVES: dict[str | int, int] = {
    **dict.fromkeys(("k", curses.KEY_UP), -1),
    **dict.fromkeys(("j", curses.KEY_DOWN), 1),
    curses.KEY_PPAGE: -_PAGE,
    curses.KEY_NPAGE: _PAGE,
    curses.KEY_HOME: -(1 << 30),
    curses.KEY_END: 1 << 30,
}
_ORDER_KEYS: dict[str | int, str] = {
    "p" if order == "time" else order[0]: order for order in ORDERS
}
_COLOURS = ("red", "green", "yellow", "blue", "cyan")


class Screen:
    def __init__(self, vm: Jvm, sampler: Sampler, dashboard: Dashboard) -> None:
        self._vm = vm
        self._sampler = sampler
        self._dashboard = dashboard
        self._selected: int | None = None
        self._is_frozen = False
        self._is_typing = False
        self._profile: list[Row] | None = None
        self._scroll = 0

    def run(self, interval: float, take: Callable[[], Sample | None]) -> None:
        """Until the user quits, or `take` gives no more samples."""
        os.environ.setdefault("ESCDELAY", "50")
        try:
            curses.setupterm()
        except curses.error as error:
            cause = f"this terminal cannot be drawn on ({error})"
            raise SaError(cause, "Set TERM=xterm, or use --json.") from error
        curses.wrapper(self._loop, interval, take)

    def _loop(
        self, window: "curses.window", interval: float, take: Callable[[], Sample | None]
    ) -> None:
        styles = _styles()
        while True:
            _follow_size(window)
            self._draw(window, styles)
            if (key := self._await_key(window, interval)) is not None and not self._press(key):
                return
            if not self._sampler.time_left(interval):
                if (sample := take()) is None:
                    return
                self._dashboard.add(sample, keep_methods=self._is_frozen)

    def _await_key(self, window: "curses.window", interval: float) -> str | int | None:
        """None if the next sample is due first."""
        window.timeout(0)
        while True:
            with suppress(curses.error):  # there is none yet
                return window.get_wch()
            if not (left := self._sampler.time_left(interval)):
                return None
            self._sampler.wait(min(left, _KEY_DELAY))

    def _press(self, key: str | int) -> bool:
        """False means quit."""
        if self._is_typing:
            self._type(key)
        elif self._profile is not None:
            self._scroll += _MOVES.get(key, 0)
            if key in ("q", _ESCAPE, *_ENTER):
                self._profile = None
        elif key == "q":
            return False
        else:
            self._command(key)
        return True

    def _command(self, key: str | int) -> None:
        board = self._dashboard
        if key in _MOVES:
            # The rows stand still while one is chosen, so that Enter opens what the user sees.
            target = (-1 if self._selected is None else self._selected) + _MOVES[key]
            self._selected, self._is_frozen = max(min(target, len(board.methods) - 1), 0), True
        elif key in _ENTER and (methods := board.methods[self._selected or 0 :]):
            self._profile, self._scroll = self._read_profile(methods[0].method), 0
        elif key in _ORDER_KEYS:
            board.order = _ORDER_KEYS[key]
        elif key == "s":
            orders = [*ORDERS, *ORDERS]
            board.order = orders[orders.index(board.order) + 1]
        elif key == "/":
            self._is_typing, self._selected = True, None
        elif key == " ":
            self._selected, self._is_frozen = None, not self._is_frozen
        elif key == _ESCAPE:
            board.wanted = board.wanted if self._is_frozen else ""
            self._selected, self._is_frozen = None, False

    def _type(self, key: str | int) -> None:
        board = self._dashboard
        if key in _BACKSPACE:
            board.wanted = board.wanted[:-1]
        elif key in (_ESCAPE, *_ENTER):
            board.wanted, self._is_typing = "" if key == _ESCAPE else board.wanted, False
        elif isinstance(key, str) and key.isprintable():
            board.wanted += key

    def _read_profile(self, method: MethodName) -> list[Row]:
        with collect_notices() as notices:
            try:
                found = self._vm.profiles(f"{method.class_name}::{method.name}{method.signature}")
            except SaError as error:
                return [[str(error)]]
        ours = [each for each in found if each.method.address == method.address]
        lines = [*(line for each in ours for line in profile_lines(each)), *map(str, notices)]
        return [[line] if isinstance(line, str) else list(line) for line in lines]

    def _rows(self, width: int, height: int) -> tuple[list[Row], Row]:
        """The body of the screen, and its last row."""
        if self._profile is not None:
            self._scroll = max(min(self._scroll, len(self._profile) - height), 0)
            return self._profile[self._scroll :], _keys({"↑↓": "scroll", "q": "back"})
        body = self._dashboard.rows(width, height, self._selected)
        if self._is_typing:
            typed = [Styled("Filter: ", "bold"), self._dashboard.wanted, Styled(" ", "reverse")]
            return body, [*typed, "   ", *_keys({"Enter": "keep", "Esc": "clear"})]
        keys = {"q": "quit", "↑↓": "select", "Enter": "profile", "/": "filter", "s": "sort"}
        if self._is_frozen:
            return body, [Styled("Held  ", "yellow"), *_keys({"Esc": "resume", **keys})]
        return body, _keys({**keys, "Space": "hold"})

    def _draw(self, window: "curses.window", styles: dict[str, int]) -> None:
        height, width = window.getmaxyx()
        body, footer = self._rows(width, height - 1)
        window.erase()
        for y, row in [*enumerate(body[: height - 1]), (height - 1, footer)]:
            with suppress(curses.error):  # it objects to the screen's very last cell
                window.move(y, 0)
                for piece in clip(row, width):
                    text = piece.encode(window.encoding, "replace").decode(window.encoding)
                    window.addstr(text, styles.get(getattr(piece, "style", ""), 0))
        window.refresh()


def _keys(meanings: dict[str, str]) -> Row:
    return [
        piece
        for key, meaning in meanings.items()
        for piece in (Styled(key, "bold"), Styled(f" {meaning}   ", "dim"))
    ]


def _follow_size(window: "curses.window") -> None:
    """curses misses a resize that comes while it is handling another."""
    with suppress(OSError, curses.error):
        width, height = os.get_terminal_size()
        if window.getmaxyx() != (height, width):
            curses.resizeterm(height, width)
            window.clear()


def _styles() -> dict[str, int]:
    styles = {"bold": curses.A_BOLD, "dim": curses.A_DIM, "reverse": curses.A_REVERSE}
    with suppress(curses.error):  # a simple terminal
        curses.curs_set(0)
        curses.use_default_colors()
        for pair, name in enumerate(() if os.environ.get("NO_COLOR") else _COLOURS, 1):
            curses.init_pair(pair, getattr(curses, f"COLOR_{name.upper()}"), -1)
            styles[name] = curses.color_pair(pair)
    return styles
