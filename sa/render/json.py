"""JSON text. It is ASCII, so that nothing from the target reaches a terminal as a control code."""

import codecs
from contextlib import suppress

from sa.schema import as_json, encoders, keys_of, shared_types


def json_line(value: object) -> bytes:
    """`value` is made of dicts, lists and results."""
    import orjson

    options = orjson.OPT_PASSTHROUGH_DATACLASS
    texts: dict[int, orjson.Fragment] = {}
    kept = []  # so that no other object gets the same id

    def convert(result: object) -> object:
        if (kind := type(result)) not in shared_types:
            return encoders[kind](result)
        if text := texts.get(id(result)):
            return text
        kept.append(result)
        texts[id(result)] = text = orjson.Fragment(orjson.dumps(keys_of(result), convert, options))
        return text

    for other_keys in (0, orjson.OPT_NON_STR_KEYS):  # to allow those slows every dict
        with suppress(orjson.JSONEncodeError):
            options |= other_keys
            text = orjson.dumps(value, convert, options | orjson.OPT_APPEND_NEWLINE)
            return text if text.isascii() else text.decode().encode("ascii", "json")
    import json  # orjson is ten times as fast, but refuses lone surrogates

    return json.dumps(as_json(value), separators=(",", ":")).encode() + b"\n"


def _escape(error: UnicodeError) -> tuple[str, int]:
    import json

    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error("json", _escape)
