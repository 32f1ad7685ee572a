"""JSON text. It is ASCII, so that nothing from the target reaches a terminal as a control code."""

from contextlib import suppress


def json_line(value: object) -> bytes:
    import orjson

    # Ten times as fast as the standard library, but it cannot escape all that is not ASCII.
    with suppress(orjson.JSONEncodeError):
        if (text := orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)).isascii():
            return text
    import json

    return json.dumps(value, separators=(",", ":"), check_circular=False).encode() + b"\n"
