"""JSON text. It is ASCII, so that nothing from the target reaches a terminal as a control code."""

from contextlib import suppress


def to_json(value: object) -> str:
    import orjson

    # Ten times as fast as the standard library, but it cannot escape all that is not ASCII.
    with suppress(orjson.JSONEncodeError):
        if (text := orjson.dumps(value)).isascii():
            return text.decode()
    import json

    return json.dumps(value, separators=(",", ":"), check_circular=False)
