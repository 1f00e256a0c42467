import pytest

from tests.cluster.launcher.vms import Yard
from tests.support.tart import MUTE, Tart


@pytest.fixture
def yard(tmp_path):
    made = Yard(tmp_path / "yard")
    yield made
    made.close()


@pytest.fixture
def tart(tmp_path, monkeypatch):
    made = Tart(tmp_path / "tart", ["macos", MUTE])
    monkeypatch.setenv("PATH", made.environment()["PATH"])
    yield made
    made.close()
