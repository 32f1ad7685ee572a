"""JSON text. It is ASCII, so that nothing from the target reaches a terminal as a control code."""

import codecs
from contextlib import suppress
from typing import Any, NamedTuple

from sa.schema import as_json, encoders, keys_of, shared_types

_RUN = 256  # results; their dicts stay in the processor's cache


class _Run(NamedTuple):
    """Neighbours in a long list, which are converted in one go."""

    results: list[object]


def json_line(value: dict[str, Any]) -> bytes:
    """`value` is made of dicts, lists and results."""
    import orjson

    options = orjson.OPT_PASSTHROUGH_DATACLASS
    texts: dict[int, orjson.Fragment] = {}
    kept = []  # so that no other object gets the same id
    unusual = {_Run, *shared_types}
    in_runs = {key: _in_runs(each) for key, each in value.items()}

    def convert(result: object) -> object:
        if (kind := type(result)) not in unusual:
            return encoders[kind](result)
        if isinstance(result, _Run):
            rows = list(map(encoders[type(result.results[0])], result.results))
            return orjson.Fragment(orjson.dumps(rows, convert, options)[1:-1])
        if text := texts.get(id(result)):
            return text
        kept.append(result)
        texts[id(result)] = text = orjson.Fragment(orjson.dumps(keys_of(result), convert, options))
        return text

    for other_keys in (0, orjson.OPT_NON_STR_KEYS):  # to allow those slows every dict
        with suppress(orjson.JSONEncodeError):
            options |= other_keys
            text = orjson.dumps(in_runs, convert, options | orjson.OPT_APPEND_NEWLINE)
            return text if text.isascii() else text.decode().encode("ascii", "json")
    import json  # orjson is ten times as fast, but refuses lone surrogates

    return json.dumps(as_json(value), separators=(",", ":")).encode() + b"\n"


def _in_runs(value: object) -> object:
    if type(value) is not list or len(value) <= _RUN:
        return value
    kind, *others = set(map(type, value))
    if others or kind in shared_types or not hasattr(kind, "_fields"):
        return value
    return [_Run(value[at : at + _RUN]) for at in range(0, len(value), _RUN)]


def _escape(error: UnicodeError) -> tuple[str, int]:
    import json

    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error("json", _escape)
