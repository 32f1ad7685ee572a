import sa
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
