"""The calls that are left in C2's code: what it did not inline.

A missing scope proves nothing, since a small inlined method may leave none, and a scope at a call's
bytecode may be only a trap. But each real call has an entry in the table of exception handlers.
"""

import struct
from collections.abc import Iterator

from sa.code.scopes import DebugInfo, Scope
from sa.errors import bounded

_ENTRY = struct.Struct("<3i")  # a call's count of handlers and return offset, or one handler


def call_scopes(debug: DebugInfo) -> Iterator[Scope]:
    """The innermost scope of each real call. Other compilers list only those with a handler."""
    return map(debug.scope, call_scope_offsets(debug))


def call_scope_offsets(debug: DebugInfo) -> Iterator[int]:
    nmethod, scopes = debug.nmethod, debug.scope_offsets()
    table, at = nmethod.read_section(nmethod.handler_section), 0
    while at + _ENTRY.size <= len(table):
        handlers, offset, _ = _ENTRY.unpack_from(table, at)
        at += _ENTRY.size * (1 + bounded(handlers, len(table), "a call's number of handlers"))
        if (scope := scopes.get(offset, 0)) > 0:
            yield scope
