"""Classes whose constant pool may differ from one run to the next.

The VM appends constants for the overpass methods that it gives some abstract types. Their order
follows the addresses of their names, so a replay may find other tags at the end of the pool than
its file lists, and reject the line. By then it has read all that matters of that line.
"""

import re

from sa.oops.constant_pool import Tag
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.method import ACC_ABSTRACT

# For each overpass: its message as Utf8 and String, then its name and signature unless known.
_OVERPASS_TAIL = re.compile(rb"(?:\x01\x08\x01{0,2}){3,}\Z")
_OVERPASS = re.compile(rb"\x08\x01+")


def pool_varies_between_runs(klass: Klass) -> bool:
    if not isinstance(klass, InstanceKlass) or not klass.access_flags & ACC_ABSTRACT:
        return False
    pool = klass.constants
    tail = _OVERPASS_TAIL.search(pool.tags[-2000:])
    if not tail or len(set(_OVERPASS.findall(tail[0] + bytes([Tag.UTF8]))[1:])) < 2:
        return False
    # A class from the JDK's archive is the same in every run.
    mapping = klass.vm.target.mapping_at(klass.address)
    return not (mapping and mapping.path.endswith(".jsa"))
