"""`flags`."""

from collections.abc import Iterator

from sa.hotspot.flags import Flag
from sa.render.text import Line, Styled, table


def as_text(flags: list[Flag], with_defaults: bool) -> Iterator[Line]:
    shown = [flag for flag in flags if with_defaults or flag.origin != "default"]
    yield from table(("SET BY", "FLAG"), ((flag.origin, flag.option) for flag in shown))
    if len(shown) < len(flags):
        yield Styled(
            f"{len(flags) - len(shown)} flags have their default; --all shows them.", "dim"
        )
