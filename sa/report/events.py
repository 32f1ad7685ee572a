"""Which method a logged event is about. The VM's log of compilations names no signature."""

import re
from collections import defaultdict
from contextlib import suppress

from sa.code.compiled import CompiledMethod
from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.method import Method
from sa.oops.method_names import MethodName
from sa.profiles.deopts import DeoptEvent, DeoptHistory
from sa.runtime.counts import MethodCounts

_COMPILATION = re.compile(r"(?P<id>\d{1,10})\s.*?(?:\((?P<size>\d{1,5}) bytes\))?\s*", re.DOTALL)


def with_owners(
    vm: HotSpot, history: DeoptHistory, methods: list[MethodCounts], nmethods: list[CompiledMethod]
) -> DeoptHistory:
    """Each event gets its method in full, unless several could be meant. Then its address is 0."""
    if not history.events:
        return history
    names = {each.method.name for each in history.events}
    overloads: dict[tuple[str, str], list[MethodName]] = defaultdict(list)
    for method in (each.method for each in methods if each.method.name in names):
        overloads[method.class_name, method.name].append(method)
    compiled = {each.id: each.method for each in nmethods}

    def placed(event: DeoptEvent) -> DeoptEvent:
        named = event.method
        found = overloads[named.class_name, named.name]
        found = [each for each in found if named.signature in ("", each.signature)]
        if event.kind == "compile" and (logged := _COMPILATION.fullmatch(event.text)):
            if code := compiled.get(int(logged["id"])):
                found = [each for each in found if each.address == code.address]
            elif len(found) > 1 and logged["size"]:  # its code is gone
                found = [each for each in found if _may_have_size(vm, each, int(logged["size"]))]
        return event._replace(method=found[0]) if len(found) == 1 else event

    return history._replace(events=list(map(placed, history.events)))


def _may_have_size(vm: HotSpot, method: MethodName, size: int) -> bool:
    with suppress(Damaged):
        return Method(vm, method.address).const.code_size == size
    return True
