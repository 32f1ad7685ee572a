"""JSON text. It is ASCII, so that nothing from the target reaches a terminal as a control code."""

import codecs
import json

from sa.schema import as_json, keys_of


def json_line(value: object) -> bytes:
    """`value` is made of dicts, lists and results."""
    import orjson

    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
    try:
        text = orjson.dumps(value, keys_of, options)
    except orjson.JSONEncodeError:  # it is ten times as fast, but refuses lone surrogates
        return json.dumps(as_json(value), separators=(",", ":")).encode() + b"\n"
    return text if text.isascii() else text.decode().encode("ascii", "json")


def _escape(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error("json", _escape)
