"""C++ symbols as people write them, by the demangler of this machine's C++ library."""

import ctypes
from functools import cache

_MAX_LENGTH = 1024  # the demangler recurses, and the symbol comes from the target


def demangle(symbol: str) -> str:
    """The qualified name, without parameters. What cannot be demangled stays as it is."""
    if not symbol.startswith("_Z") or len(symbol) > _MAX_LENGTH or not (library := _cxx_library()):
        return symbol
    function = library["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    if not (address := function(symbol.encode(), None, None, None)):
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    library.free(ctypes.c_void_p(address))
    return _without_parameters(text.partition(" [clone ")[0].removesuffix(" const"))


def _without_parameters(name: str) -> str:
    depth = 0
    for index in reversed(range(len(name))):
        depth += {")": 1, "(": -1}.get(name[index], 0)
        if depth == 0:
            return name[:index] if name[index] == "(" else name
    return name


@cache
def _cxx_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
