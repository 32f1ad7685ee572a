"""The system properties, from java.lang.System."""

from sa.errors import Damaged, incomplete
from sa.gc.moving import undisturbed
from sa.hotspot.names import names_holding
from sa.hotspot.vm import HotSpot
from sa.oops.java_maps import map_entries
from sa.oops.klass import instance_klass_at
from sa.oops.objects import JavaObject, static_value

_MAX_DEFAULTS = 64


def system_properties(vm: HotSpot, pattern: str | None) -> dict[str, str]:
    found, problems = undisturbed(vm, lambda: _read(vm))
    for problem in problems:
        incomplete(f"a property is missing: {problem}")
    return {name: found[name] for name in names_holding(pattern, found, "property")}


def _read(vm: HotSpot) -> tuple[dict[str, str], list[str]]:
    table = static_value(instance_klass_at(vm, vm.well_known_class("System")), "props")
    if not isinstance(table, JavaObject):
        raise Damaged("the VM has no system properties yet")
    found: dict[str, str] = {}
    problems = []
    for _ in range(_MAX_DEFAULTS):
        # It is a Hashtable, which since JDK 9 keeps its entries in another map.
        for key, value in map_entries((table.has("map") and table.ref("map")) or table):
            try:
                found.setdefault(_text(key), _text(value))
            except Damaged as error:
                problems.append(error.cause)
        if not (table := table.ref("defaults")):
            return found, problems
    raise Damaged("the defaults of the system properties form a loop")


def _text(value: JavaObject | None) -> str:
    """A program may put any object there."""
    return "null" if value is None else value.text if value.is_string else f"<{value.klass.name}>"
