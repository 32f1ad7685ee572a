"""Running `sa` as a user does."""

import json
import os
import subprocess
import sys

from tests.harness.java import ROOT, TIMEOUT

SA = [sys.executable, "-m", "sa"]
ENV = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "utf-8"}
ENV.pop("PYTHONDONTWRITEBYTECODE", None)  # or each run would compile every module again


def run_sa(*arguments, status=0, **options):
    """The finished process, once its exit status is as expected. None accepts any."""
    command = [*SA, *map(str, arguments)]
    options = {"env": ENV, "timeout": TIMEOUT, **options}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert "Traceback" not in done.stderr and "internal error" not in done.stderr, done.stderr
    assert status in (None, done.returncode), f"exit status {done.returncode}: {done.stderr}"
    return done


def sa_json(*arguments, status=0, **options):
    answer = json.loads(run_sa(*arguments, "--json", status=status, **options).stdout)
    assert status is None or answer["complete"] == (status == 0)
    return answer


def refusal(*arguments, **options):
    """The one message of a run that has no answer."""
    done = run_sa(*arguments, status=1, **options)
    assert done.stdout == "" and len(done.stderr.splitlines()) == 1, done
    return done.stderr
