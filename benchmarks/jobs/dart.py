import sys

from benchmarks.bench import Command, Job
from tests.harness import vms
from tests.harness.dart import SERVICE, analysis_server


def jobs(bench):
    """The analysis server in JIT mode, with about 60,000 functions."""
    sdk = vms.dart_sdk(vms.DART_RELEASES[-1])
    with analysis_server(sdk, bench.new_folder(), ("dartvm", *SERVICE)) as dart:
        core = dart.gcore()
        ask_all = [sys.executable, "-m", "tests.harness.dart", dart.service_url]
        service = Command("VM service", ask_all)
        for where, target in (("live", dart.pid), ("core", core)):
            yield Job(
                f"Dart methods --json, {where}", bench.sa("methods", target, "--json"), service
            )
            yield Job(f"Dart vm.methods(), {where}", bench.api(target, "vm.methods()"), service)
            yield Job(f"Dart profile, {where}", bench.sa("profile", target))
            yield Job(f"Dart deopts, {where}", bench.sa("deopts", target))
            yield Job(f"Dart disasm, {where}", bench.sa("disasm", target, "Uri.parse"))
