"""Runs the tutorial's own code blocks, and compares what they print with the block that follows each."""

import contextlib
import doctest
import itertools
import os
import subprocess
import time
from pathlib import Path

import pytest

from tests.docs.pages import DOCS, blocks
from tests.e2e.deployment import http_request
from tests.e2e.newcomer import Newcomer
from tests.support.programs import program

# These only read, so they may be asked again until the cluster has caught up with the step before.
QUESTIONS = ("deadreckon ", "kubectl get ")
SECONDS_TO_CATCH_UP = 90


def steps():
    for (language, script), (following, shown) in itertools.pairwise([*blocks(DOCS / "tutorial.md"), ("", "")]):
        if language == "sh":
            yield script, shown if following == "text" else "..."


def is_as_shown(shown, printed):
    return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)


def in_one_terminal(newcomer, script):
    """Its variables and functions last until the next script."""
    script = script.replace("9092", newcomer.broker_port)
    kept = f". ./terminal 2>/dev/null\n{script}\n{{ export -p; declare -f; }} > terminal"
    command = ["bash", "-c", kept]
    return subprocess.run(command, cwd=newcomer.home, env=newcomer.env, capture_output=True, text=True, timeout=120)


def follow(newcomer, script, shown):
    is_question = script.splitlines()[-1].startswith(QUESTIONS)
    deadline = time.monotonic() + (SECONDS_TO_CATCH_UP if is_question else 0)
    while not is_as_shown(shown, (done := in_one_terminal(newcomer, script)).stdout) or not done.stdout:
        assert time.monotonic() < deadline, f"{script}printed:\n{done.stdout}{done.stderr}"


@pytest.mark.integration
@pytest.mark.usefixtures("kubelet")
def test_the_tutorial_prints_what_it_shows(kube, tmp_path):
    program("java", "install Java 17 or later")
    newcomer = Newcomer(tmp_path)
    newcomer.env["PATH"] += os.pathsep + str(Path(program("kubectl")).parent)
    newcomer.env |= {"KUBECONFIG": str(kube.kubeconfig), "KUBECACHEDIR": str(tmp_path / "kubectl")}
    with contextlib.ExitStack() as second_terminal:
        for script, shown in steps():
            if script.startswith("deadreckon up"):
                second_terminal.enter_context(newcomer.leaves_running(script, until="/readyz"))
            else:
                follow(newcomer, script, shown)
        assert http_request("GET", f"http://{newcomer.page}/")[0] == 200
