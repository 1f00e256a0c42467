"""The first release, installed from this repository's history."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.programs import ROOT, program

COMMIT = "37148395be58b8347300520322d2b3a7d310f88d"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The path of its `deadreckon`."""
    git = program("git", "install git")
    if subprocess.run([git, "-C", ROOT, "cat-file", "-e", f"{COMMIT}^{{commit}}"], capture_output=True).returncode:
        problem = f"the released commit {COMMIT[:7]} is not in this clone: run `git fetch --unshallow`"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)
    folder = tmp_path_factory.mktemp("released")
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", folder / "bin" / "python"]
    done = subprocess.run(
        [*pip, "install", "--no-deps", f"git+{ROOT.as_uri()}@{COMMIT}"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    # Our dependencies serve it too. They come after its own packages, and our editable install does not come along.
    [site_packages] = folder.glob("lib/python*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return str(folder / "bin" / "deadreckon")
