import sa
from sa.oops.loaders import all_classes, one_look_at_the_classes
from tests.harness import vms
from tests.harness.hangs import wait_until
from tests.harness.java import running


def test_classes_are_unloaded_under_the_walk(jdk, tmp_path):
    flags = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=3")
    with running(jdk, "Unloading", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        vm.target.paused = None  # it must never be needed
        copies = 0
        for walk in range(200):
            if walk >= 12 and copies:  # on a slow machine, few copies outlast a walk
                break
            found = vm.methods("Unloading*")
            assert [each.invocation_count for each in found if each.name == "stays"] == [42]
            passing = [each for each in found if each.class_name == "Unloading$Passing"]
            assert {each.name for each in passing} <= {"<init>", "run"}
            assert all(each.invocation_count <= 7 for each in passing)
            copies += len(passing)
        assert copies > 0


def test_one_look_at_the_classes_ends_with_its_block(tmp_path):
    def look():
        return [klass.address for klass in all_classes(vm)]

    jdk, flags = vms.jdk(8), ["-XX:+UseSerialGC"]  # the newest VMs are always ready for an agent
    with running(jdk, "Unloading", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        with one_look_at_the_classes(vm), sa.attach(java.pid) as other:
            first = look()
            wait_until(lambda: [klass.address for klass in all_classes(other)] != first)
            assert look() == first
        wait_until(lambda: look() != first)
