"""C++ symbols as people write them."""

import re

_START = re.compile(r"_Z(?:L|(N)[rVKL]*)?(?=\d)")
_LENGTH = re.compile(r"L?(\d{1,4})")


def demangle(symbol: str) -> str:
    """The qualified name, without parameters. Templates, operators and the like stay mangled."""
    if not (start := _START.match(symbol)):
        return symbol
    parts: list[str] = []
    at = start.end()
    while (length := _LENGTH.match(symbol, at)) and (start[1] or not parts):
        at = length.end() + int(length[1])
        parts.append(symbol[length.end() : at])
    is_whole = symbol[at : at + 1] == "E" if start[1] else at <= len(symbol)
    return "::".join(parts) if is_whole else symbol
