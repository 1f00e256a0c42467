import pytest

from tests.cluster.launcher.vms import Yard


@pytest.fixture
def yard(tmp_path):
    made = Yard(tmp_path / "yard")
    yield made
    made.close()
