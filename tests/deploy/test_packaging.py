"""What a user gets from `pip install`, away from the checkout and from the development tools."""

import contextlib
import re
import shutil
import subprocess
import sys
import venv

import psutil
import pytest

from tests.support.kafka import require_java
from tests.support.programs import ROOT, eventually, is_alive, program

pytestmark = pytest.mark.integration


def pip(folder, *args):
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *map(str, args)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def install(folder, what):
    pip(folder, "--python", folder / "bin" / "python", "install", "--no-compile", "-c", ROOT / "constraints.txt", what)


def site_packages(folder):
    return next(folder.glob("lib/python*/site-packages"))


@pytest.fixture
def installations(tmp_path):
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
