import contextlib
import gc
import os

import pytest

pytest_plugins = [
    "tests.support.kafka",
    "tests.support.kafka_acls",
    "tests.support.kubernetes",
    "tests.support.released",
]

LONGEST_FILES = (
    "tests/agents/test_three_brokers.py",
    "tests/agents/test_upgrade.py",
    "tests/deploy/test_packaging.py",
    "tests/agents/test_faults.py",
    "tests/simulation/test_seeds.py",
)
_FILES_WITH_SERVERS = set()


def pytest_configure():
    # Go's servers collect less often, which costs them memory and saves CPU.
    os.environ.setdefault("GOGC", "300")
    gc.set_threshold(20_000, 20, 20)


def pytest_collection_modifyitems(items):
    """The longest files first and those without servers last, so that no process is left to finish alone."""
    _FILES_WITH_SERVERS.update(
        item.path
        for item in items
        if item.get_closest_marker("integration")
        or item.nodeid.startswith(LONGEST_FILES)
        or {"kafka", "kube_servers"} & set(item.fixturenames)
    )
    items.sort(key=lambda item: (not item.nodeid.startswith(LONGEST_FILES), item.path not in _FILES_WITH_SERVERS))


def pytest_collection_finish():
    """Or each `gc.collect` in the code under test would walk every module and every test."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_servers():
    with contextlib.ExitStack() as servers:
        yield servers


@pytest.fixture(scope="module", autouse=True)
def _stop_idle_servers(request, shared_servers):
    """No later file needs them, and they use CPU even when idle."""
    if request.path not in _FILES_WITH_SERVERS:
        shared_servers.close()
