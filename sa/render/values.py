"""Python values as the shell shows them: a row for each item of a list, a line for each field."""

import dataclasses
from collections.abc import Iterator

from sa.errors import SaError
from sa.render.text import Line, Styled, pairs
from sa.types.struct_view import StructView

_ROWS = 40
_LINE = 100
_WIDEST = 160
_LEAST_ADDRESS = 1 << 24


class Unread:
    """Stands for a member that cannot be read."""

    def __repr__(self) -> str:
        return "?"


def value_lines(value: object) -> Iterator[Line]:
    if fields := _fields(value):
        yield Styled(repr(value) if isinstance(value, StructView) else type(value).__name__, "bold")
        yield from (("  ", *line) for line in pairs((k, _field(k, v)) for k, v in fields.items()))
    elif not isinstance(value, list | tuple | dict) or _is_short(value):
        yield repr(value)
    else:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for (key, item), _ in zip(items, range(_ROWS), strict=False):
            yield Styled(f"[{key!r}] ", "dim"), _brief(item)
        if len(value) > _ROWS:
            yield Styled(f"… and {len(value) - _ROWS:,} more; `_` holds them all.", "dim")


def _is_short(value: list[object] | tuple[object, ...] | dict[object, object]) -> bool:
    return len(value) < _LINE and not any(map(_fields, value)) and len(repr(value)) <= _LINE


def _fields(value: object) -> dict[str, object]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {it.name: getattr(value, it.name) for it in dataclasses.fields(value) if it.repr}
    if isinstance(value, StructView):
        return {name: _member(value, name) for name in dir(value)}
    names = getattr(value, "_fields", ())
    return dict(zip(names, value, strict=False)) if isinstance(value, tuple) else {}


def _member(view: StructView, name: str) -> object:
    try:
        return view[name]
    except SaError:
        return Unread()


def _field(name: str, value: object) -> str:
    is_address = name.endswith(
        ("address", "begin", "start", "end", "id", "pc", "sp", "top", "value", "entry")
    )
    if is_address and isinstance(value, int) and value >= _LEAST_ADDRESS:
        return hex(value)
    return _brief(value)


def _brief(value: object) -> str:
    if isinstance(value, list | tuple | dict) and not _fields(value) and not _is_short(value):
        return f"<{type(value).__name__} of {len(value):,}>"
    kind, fields = type(value), None if isinstance(value, StructView) else _fields(value)
    if not fields:
        text = repr(value)
    elif kind.__str__ is not object.__str__:
        text = f"<{kind.__name__} {value}>"
    else:
        text = f"{kind.__name__}({', '.join(f'{k}={_field(k, v)}' for k, v in fields.items())})"
    return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"
