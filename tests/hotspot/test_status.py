"""Bits that the tables leave out, against the JDK's own annotations."""

import sa
from sa.hotspot.layouts.status import inlining_bits
from tests.harness.rest import resting


def test_the_annotations_that_force_and_forbid_inlining(jdk, tmp_path):
    names = ("Invokers.checkExactType", "Invokers.maybeCustomize", "Counts.warm")
    with resting(jdk, "Counts", folder=tmp_path) as java, sa.attach(java.pid) as vm:
        forced, forbidden, plain = (vm.methods(name)[0].address for name in names)
        bits = inlining_bits(vm)
        assert bits.is_forced.set_in(vm, [forced, forbidden, plain]) == {forced}
        assert bits.is_forbidden.set_in(vm, [forced, forbidden, plain]) == {forbidden}
