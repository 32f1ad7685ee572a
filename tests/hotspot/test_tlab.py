from itertools import pairwise

import pytest

import sa
from sa.hotspot.layouts.tlab import tlab_of
from sa.runtime.java_thread import java_threads
from tests.harness import vms
from tests.harness.rest import resting

THREADS = 20
FLAGS = ["-XX:+UseSerialGC", "-XX:TLABSize=16k", "-XX:-ResizeTLAB"]
# With C2, the room for prefetches hides the smaller room for a filler.
C1_ONLY = "-XX:TieredStopAtLevel=1"


@pytest.mark.parametrize("version", vms.RELEASES)
@pytest.mark.parametrize(
    "flags",
    [
        [],
        [C1_ONLY],
        [C1_ONLY, "-XX:-UseCompressedClassPointers"],
        [C1_ONLY, "-XX:ObjectAlignmentInBytes=16"],
    ],
    ids=" ".join,
)
def test_a_buffer_ends_where_the_next_begins(version, flags, tmp_path):
    jdk, flags = vms.jdk(version), [*FLAGS, *flags]
    with (
        resting(jdk, "Neighbours", THREADS, folder=tmp_path, flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        buffers = sorted(tlab_of(vm, thread.address) for thread in java_threads(vm))
    gaps = [after.start - before.end for before, after in pairwise(buffers) if before.start]
    assert min(gaps) == 0 and gaps.count(0) >= THREADS // 2
