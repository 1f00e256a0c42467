"""What a user gets from `pip install`, away from the checkout and from the development tools.

The examples run here, so that they share the one build.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import venv

import psutil
import pytest

from tests.support import manifests, story
from tests.support.kafka import require_java
from tests.support.kube_servers import die_with_parent
from tests.support.programs import ROOT, eventually, is_alive, program

pytestmark = pytest.mark.integration


def pip(folder, *args):
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *map(str, args)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def install(folder, *what):
    pip(folder, "--python", folder / "bin" / "python", "install", "--no-compile", "-c", ROOT / "constraints.txt", *what)


def site_packages(folder):
    return next(folder.glob("lib/python*/site-packages"))


@pytest.fixture(scope="module")
def installations(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("installations")
    program("git", "install git")
    # Only what the Dockerfile copies, which shows that the image's build has all it needs.
    source = tmp_path / "source"
    source.mkdir()
    for copied in re.findall(r"^COPY (?!--)(.+) \S+$", (ROOT / "deploy" / "Dockerfile").read_text(), re.MULTILINE):
        for name in copied.split():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    pip(tmp_path, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    shutil.rmtree(source)

    from_wheel, from_git = tmp_path / "from-wheel", tmp_path / "from-git"
    for folder in (from_wheel, from_git):
        venv.create(folder, symlinks=True)
    install(from_wheel, next(tmp_path.glob("*.whl")))
    # The dependencies are the same, and unpacking them again is most of the cost.
    for dependency in site_packages(from_wheel).iterdir():
        if not dependency.name.startswith("deadreckon"):
            (site_packages(from_git) / dependency.name).symlink_to(dependency)
    install(from_git, f"git+{ROOT.as_uri()}")
    return from_wheel, from_git


def test_the_demo_runs_from_a_wheel_and_from_a_git_url_and_leaves_no_process(installations):
    require_java()
    demos, descendants = [], set()

    def finished():
        for demo in demos:
            with contextlib.suppress(psutil.Error):
                descendants.update(demo.children(recursive=True))
        return all(demo.poll() is not None for demo in demos)

    try:
        for folder in installations:
            record = next(site_packages(folder).glob("deadreckon-*.dist-info/RECORD")).read_text().splitlines()
            assert {re.split("[/-]", line)[0] for line in record} == {"deadreckon", ".."}
            command = [folder / "bin" / "deadreckon", "demo", "--seconds=20", "--listen=127.0.0.1:0"]
            with (folder / "log").open("wb") as log:
                demos.append(psutil.Popen(command, cwd=folder, stdout=log, stderr=log))
        eventually(finished, "the demos' end", seconds=300)
    finally:
        for demo in demos:
            if demo.poll() is None:
                demo.terminate()
    for demo, folder in zip(demos, installations, strict=True):
        assert demo.returncode == 0, (folder / "log").read_text()
        assert "Traceback" not in (folder / "log").read_text()
    assert len(descendants) >= len(demos)
    assert [each.cmdline() for each in descendants if is_alive(each)] == []


@pytest.fixture
def project(installations, tmp_path):
    """Another team's folder, with a copy of the examples."""
    shutil.copytree(ROOT / "examples", tmp_path / "project", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    return tmp_path / "project"


@pytest.fixture
def python(installations):
    return installations[0] / "bin" / "python"


def output_in(folder, *command, env=None):
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_history_example_runs(project, python):
    moments = {0: [story.node("n1", 2), story.pod("web", 4), story.pod("huge", 99)], 7: [story.node("n2", 8)]}
    (project / "history").mkdir()
    for second, events in moments.items():
        timed = [event | {"time": story.stamp(second)} for event in events]
        (project / "history" / f"{second}.json").write_text(json.dumps(timed))
    bound, pending, *spared = output_in(project, python, "analyse_history.py", "history").splitlines()
    assert bound == "web got n2 after 7 s"
    assert pending.startswith("default/huge: ")
    assert spared == ["without n1, 0 more would find no node", "without n2, 1 more would find no node"]


def test_the_plug_in_example_installs_and_decides(project, python, installations):
    install(installations[0], "--no-deps", project / "plugin_rule")
    nodes = [story.node("n1"), story.node("n2", 2, labels={"tier": "gold"})]
    (project / "events.json").write_text(json.dumps([*nodes, story.pod("web", labels={"tier": "gold"})]))
    replay = [python.with_name("deadreckon"), "replay", "events.json", "--json"]
    chosen = [
        json.loads(output_in(project, *replay, *more))["data"]["node"]
        for more in ([], ["--policy=plugin_rule/policy.yaml"])
    ]
    assert chosen == ["n1", "n2"]


def as_from_a_terminal():
    die_with_parent()
    # A test run in the background has it ignored, and would pass that on.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_the_watcher_and_actuator_examples_bind_a_real_pod(project, python, kube, control_plane):
    control_plane.send(story.event("policy.changed", placement={"requireLists": True}))
    kube.create(manifests.node("n1"))
    kube.create(manifests.pod("huge", "99"))
    path = os.pathsep.join([os.path.dirname(program("kubectl")), os.environ["PATH"]])
    env = os.environ | {"KUBECONFIG": str(kube.kubeconfig), "KUBECACHEDIR": str(project / "cache"), "PATH": path}
    options = {"cwd": project, "env": env, "preexec_fn": as_from_a_terminal, "start_new_session": True}
    with (log := project / "log").open("w") as file:
        roles = [subprocess.Popen([python, f"{name}.py"], stdout=file, **options) for name in ("watcher", "actuator")]
    try:
        eventually(lambda: "default/huge waits: " in log.read_text(), "the listed pod is reported")
        kube.create(manifests.pod("web"))
        eventually(lambda: kube.get("Pod", "web")["spec"].get("nodeName") == "n1", "the watched pod is bound")
        eventually(lambda: list(control_plane.history().events("binding.succeeded")), "the outcome is journalled")
        assert control_plane.dead_letters() == []
        roles[1].send_signal(signal.SIGINT)
        assert roles[1].wait(60) == 0
    finally:
        for role in roles:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(role.pid, signal.SIGKILL)
            role.wait()


ISOLATION = """
import queue
import pytest
from deadreckon import api
from test_placement import node, pod

@pytest.mark.parametrize("name", ["first", "second"])
def test_nothing_is_left_of_the_test_before(control_plane, name):
    assert (control_plane.prefix, control_plane.history().state()["nodes"]) == ("deadreckon.", {})
    actuator, binds = api.CustomActuator(control_plane.broker), queue.Queue()
    actuator.on(api.commands.PodBind)(lambda order, command: binds.put(order.name))
    with actuator.running():
        control_plane.send(node("n1", 1), pod(name, 1))
        assert binds.get(timeout=90) == control_plane.wait_for("pod.bind").data["name"] == name
"""


def test_the_fixture_comes_with_the_wheel_and_isolates_tests_under_xdist(installations, project, python):
    require_java()
    install(installations[0], "pytest", "pytest-xdist")
    (project / "test_isolation.py").write_text(ISOLATION)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("DEADRECKON_TEST_", "PYTEST_"))}
    # It would keep every client out, if the fixture let it through.
    env["DEADRECKON_KAFKA_TLS"] = "true"
    options = ["--numprocesses=2", "--dist=loadfile", "-Werror", f"--basetemp={project.parent / 'temp'}"]
    assert "4 passed" in output_in(
        project, python, "-m", "pytest", *options, "test_placement.py", "test_isolation.py", env=env
    )


MISTAKES = """
from deadreckon import api
from deadreckon.api.commands import PodBind, PodEvict

api.lode("x")  # type: ignore[attr-defined]
next(api.load("x").events("pod.observed")).data["nmae"]  # type: ignore[typeddict-item]

@api.CustomActuator().on(PodBind)  # type: ignore[arg-type]
def evict(order: PodEvict, command: api.Command) -> None: ...

@api.CustomActuator().on(PodEvict)
async def report(order: PodEvict, command: api.Command) -> list[dict[str, str]]:
    return [{"type": "clock.ticked"}]
"""


def test_strict_mypy_passes_the_examples_and_finds_mistakes(project, python):
    """Under --strict, a `type: ignore` that hides nothing is an error."""
    (project / "mistakes.py").write_text(MISTAKES)
    files = sorted(project.rglob("*.py"))
    assert "Success" in output_in(
        project, sys.executable, "-m", "mypy", "--strict", "--python-executable", python, *files
    )
