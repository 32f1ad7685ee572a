"""Each loader's metaspace, against the VM's own table."""

import re

import sa
from sa.oops.loaders import all_classes
from sa.oops.metaspace import metaspace_by_loader, metaspace_spans
from tests.harness.rest import resting

_ROW = re.compile(r"^0x\w+ +0x\w+ +(0x\w+) +\d+ +(\d+) +(\d+) ", re.MULTILINE)
_TOTAL = re.compile(r"^Total = \d+ +\d+ +(\d+) +(\d+)", re.MULTILINE)


def test_every_loader_has_the_bytes_that_jcmd_gives(jdk, tmp_path):
    with resting(jdk, "TwoLoaders", folder=tmp_path, flags=["-Xint", "-Xshare:off"]) as java:
        table = java.jcmd("VM.classloader_stats")
        with sa.attach(java.pid) as vm:
            live, spans = metaspace_by_loader(vm), metaspace_spans(vm)
            for klass in all_classes(vm):
                assert any(klass.address in span for span in spans)
        with sa.open_core(java.kernel_core()) as vm:
            assert metaspace_by_loader(vm) == live
    rows = {int(data, 16): (int(chunks), int(used)) for data, chunks, used in _ROW.findall(table)}
    rows.pop(0, None)  # a loader that has defined nothing
    assert len(rows) >= 3
    unit = 8 if max(rows.values())[0] < 1 << 20 else 1  # JDK 17 prints words
    for data, (chunks, used) in rows.items():
        assert unit * used == live[data].used <= live[data].committed <= unit * chunks
    assert sum(each.used for each in live.values()) == unit * int(_TOTAL.search(table)[2])
