import argparse
import pkgutil
import tempfile
from importlib import import_module

from benchmarks import jobs
from benchmarks.bench import Bench


def row(bench, job):
    ours = bench.time(job.ours)
    cells = [job.name, f"{ours.seconds:.2f}", f"{ours.megabytes:.0f}", "", "", "", ""]
    if job.peer:
        peer = bench.time(job.peer).seconds
        ratio = peer / ours.seconds
        goal = f"{job.goal:.3g}x {'met' if ratio >= job.goal else 'missed'}" if job.goal else ""
        cells[3:] = [job.peer.label, f"{peer:.2f}", f"{ratio:.{1 if ratio >= 1 else 2}f}x", goal]
    return f"| {' | '.join(cells)} |"


def main():
    areas = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    parser = argparse.ArgumentParser(description="Time sa beside jhsdb and jcmd.")
    parser.add_argument("areas", nargs="*", help=f"any of {', '.join(areas)}; all by default")
    parser.add_argument("--large", action="store_true", help="add targets ten times the size")
    parser.add_argument("--only", default="", help="only the jobs whose name holds this text")
    chosen = parser.parse_args()
    print("| Job | sa (s) | Peak (MB) | Peer | Peer (s) | Ratio | Goal |")
    print("|---|--:|--:|---|--:|--:|---|")
    for area in chosen.areas or areas:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(folder, chosen.large)
            for job in import_module(f"benchmarks.jobs.{area}").jobs(bench):
                if chosen.only in job.name:
                    print(row(bench, job), flush=True)


main()
