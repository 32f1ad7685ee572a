"""The package works away from the checkout."""

import json
import os
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
import pytest

from tests.harness import vms
from tests.harness.java import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(source, tmp_path):
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "-w", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("hotspot_sa-*.whl")
    else:
        package = (
            f"git+file://{ROOT}" if (ROOT / ".git").exists() else vms.missing("a git checkout")
        )
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, package], check=True)
    assert (site / "sa" / "py.typed").exists()

    def installed(*arguments):
        env = {"PYTHONPATH": str(site), "PATH": os.devnull}  # no Java, gdb or binutils
        return subprocess.check_output(arguments, cwd=tmp_path, env=env, text=True)

    assert str(site) in installed(sys.executable, "-c", "import sa; print(sa.__file__)")
    core = ROOT / "fixtures" / "c2-crash.core"
    assert "\ncompile Crash hot (I)I -1 4 inline" in installed(site / "bin/sa", "replay", core)
    assert json.loads(installed(site / "bin/sa", "methods", core, "Crash.hot", "--json"))["methods"]


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("sa", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 400
