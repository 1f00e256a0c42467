import gc
import os
import time

import pytest

pytest_plugins = [
    "tests.support.kafka",
    "tests.support.kafka_acls",
    "tests.support.kubernetes",
    "tests.support.released",
]

# Slow, and run after all others. With DEADRECKON_TEST_CUTOFF, in seconds since the epoch, none starts after that time.
LAST_FILES = (
    "tests/agents/test_three_brokers.py",
    "tests/deploy/test_packaging.py",
    "tests/agents/test_upgrade.py",
    "tests/e2e/test_devices.py",
    "tests/e2e/test_faults.py",
    "tests/e2e/test_rights.py",
    "tests/e2e/test_claims_against_kube_scheduler.py",
    "tests/e2e/test_readme.py",
    "tests/streams/test_own_broker.py",
    "tests/agents/test_acls.py",
    "tests/simulation/test_demo.py",
    "tests/e2e/test_upgrade.py",
    "tests/e2e/test_heartbeats.py",
    "tests/e2e/test_against_kube_scheduler.py",
    "tests/streams/test_oauth.py",
    "tests/e2e/test_older_rights.py",
)


def _place_among_last(item):
    file = item.nodeid.partition("::")[0]
    return LAST_FILES.index(file) + 1 if file in LAST_FILES else 0


def pytest_configure():
    # Go's servers collect less often, which costs them memory and saves CPU.
    os.environ.setdefault("GOGC", "300")
    gc.set_threshold(20_000, 20, 20)


def pytest_collection_modifyitems(items):
    """Files without servers first, since servers use CPU even when idle."""
    integration = [item for item in items if item.get_closest_marker("integration")]
    if reruns := int(os.environ.get("DEADRECKON_TEST_RERUNS", 0)):
        for item in integration:
            item.add_marker(pytest.mark.flaky(reruns=reruns))
    with_servers = {item.path for item in integration}
    items.sort(key=lambda item: (_place_among_last(item), item.path in with_servers))


def pytest_collection_finish():
    """Or each `gc.collect` in the code under test would walk every module and every test."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    # A skip in place of the second try would hide the first one's failure.
    is_first_try = getattr(item, "execution_count", 1) == 1
    is_late = time.time() > float(os.environ.get("DEADRECKON_TEST_CUTOFF", "inf"))
    if _place_among_last(item) and is_first_try and is_late:
        pytest.skip(f"out of time, so not run: {item.nodeid}")
