import subprocess
import sys

from benchmarks.bench import Command, Job
from tests.harness.cli import ENV


def jobs(bench):
    with bench.service() as java:
        page = java.folder / "report.html"
        for kind in ("live", "kernel"):
            target = java.target(kind)
            where = "live" if kind == "live" else "core"
            write = bench.sa("report", target, "-o", page, "--force")
            yield Job(f"diff, {where}", bench.sa("diff", target, target))
            yield Job(f"report, {where}", write)
            yield Job(f"vm.report(), {where}", bench.api(target, "vm.report()"))
        subprocess.run(
            [str(each) for each in write.arguments], env=ENV, check=True, capture_output=True
        )
        browser = Command("Chromium", [sys.executable, "-m", "tests.harness.browser", page])
        yield Job("start Chromium and open the report", browser)
