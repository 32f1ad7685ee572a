"""Code that is discarded because a call site was relinked, against -XX:+PrintCompilation."""

import sa
from tests.harness.answers import answer, ask
from tests.harness.rest import resting

FLAGS = ("-Xbatch", "-XX:+PrintCompilation", "-XX:CompileCommand=exclude,Relinking::main")
RELINKS = 7


def relink(java, times):
    for _ in range(times):
        java.send()
        java.wait_for("READY")


def printed_discards(java):
    lines = [line for line in java.output if "Relinking::hot" in line and "not entrant" in line]
    return sum(" 4 " in line[12:] for line in lines)


def test_relinking_shows_in_deopts_why_and_top(jdk, tmp_path):
    flags = (*FLAGS, "-XX:-MethodFlushing")
    with resting(jdk, "Relinking", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        assert vm.findings("Relinking.hot", seconds=0) == []
        sampler = vm.sampler()
        relink(java, 3)
        samples = [sampler.sample()]
        relink(java, RELINKS - 3)
        samples += [sampler.sample(), sampler.sample()]
        (hot,) = answer("deopts", java.pid, "Relinking")["methods"]
        text = ask("deopts", java.pid, "Relinking").stdout
        (finding,) = (
            each for each in vm.findings(seconds=0) if not each.is_jdk and each.kind != "excluded"
        )
    assert printed_discards(java) == RELINKS
    assert (hot["name"], hot["decompiles"]) == ("hot", RELINKS)
    is_counted = jdk.release < 9
    assert hot["uncounted_discards"] == (0 if is_counted else RELINKS)
    assert f"decompiles {'' if is_counted else '≥'}{RELINKS}," in text
    assert (finding.kind, finding.method.name) == ("deoptimized", "hot")
    times = [
        sum(it.times for it in each.deoptimizations if it.method.class_name == "Relinking")
        for each in samples
    ]
    assert times == [3, RELINKS - 3, 0]


def test_the_log_still_shows_code_that_was_freed(jdk, tmp_path):
    flags = (*FLAGS, "-XX:+UnlockDiagnosticVMOptions", "-XX:LogEventsBufferEntries=200")
    with resting(jdk, "Relinking", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        relink(java, RELINKS)
        java.jcmd("GC.run")  # which frees the old code, from JDK 20 on
        assert jdk.release < 21 or len(vm.nmethods("Relinking.hot")) < RELINKS
        (hot,) = vm.deopts("Relinking").methods
    assert hot.decompiles == printed_discards(java) == RELINKS
