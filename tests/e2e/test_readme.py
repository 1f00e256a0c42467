"""Runs the README's commands as they are written."""

import re
import shlex
import shutil
import subprocess

import pytest

from tests.e2e.newcomer import Newcomer
from tests.support import manifests
from tests.support.programs import ROOT, eventually, program

README = (ROOT / "README.md").read_text()


def commands_under(heading):
    block = re.search(rf"^{heading}\n.*?```sh\n(.*?)```", README, re.MULTILINE | re.DOTALL)[1]
    return [line for line in block.splitlines() if line.startswith(("deadreckon", "make"))]


@pytest.mark.integration
def test_the_demo_and_the_questions(tmp_path):
    program("java", "install Java 17 or later")
    newcomer = Newcomer(tmp_path)
    demo, why, whatif, verify, view = commands_under("## Ask why, and what if")
    newcomer.types(demo)
    assert "Insufficient cpu" in newcomer.types(why)
    assert "node-1" in newcomer.types(whatif, status=1)
    newcomer.types(verify)
    with newcomer.leaves_running(view, until="/"):
        pass


@pytest.mark.integration
def test_shadow_mode(kube, tmp_path):
    program("java", "install Java 17 or later")
    for name in ("busy", "idle"):
        kube.create(manifests.node(name))
    kube.create(manifests.pod("resident", nodeName="busy", schedulerName="default-scheduler"))
    pending = kube.create(manifests.pod("pending", "64"))
    (tmp_path / ".kube").mkdir()
    shutil.copy(kube.kubeconfig, tmp_path / ".kube" / "config")
    newcomer = Newcomer(tmp_path)
    up, state, savings, report = commands_under("## Try it on your cluster")
    with newcomer.leaves_running(up, until="/readyz"):
        eventually(lambda: "Insufficient cpu" in newcomer.types(state), "the pending pod is explained")
        assert "it has just joined" in newcomer.types(savings)
        assert kube.get("Pod", "pending") == pending
        kube.delete("Pod", "pending")
        eventually(lambda: "would remove 1 " in newcomer.types(savings), "no pod waits for the new nodes")
        assert "shadow mode" in newcomer.types(report)
    assert "Report on cluster default" in (tmp_path / "trial.html").read_text()


def test_the_first_commands_are_make_targets():
    for line in commands_under("# deadreckon"):
        planned = subprocess.run([*shlex.split(line, comments=True), "-n"], cwd=ROOT, capture_output=True, text=True)
        assert re.search(r"bin/(deadreckon demo|pytest)", planned.stdout), planned.stderr
