import pytest

from tests.agents.rig import running_rig


@pytest.fixture
async def rig(connection, tmp_path):
    async with running_rig(connection, tmp_path) as rig:
        yield rig
