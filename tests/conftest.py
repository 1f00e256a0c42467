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


def pytest_collection_modifyitems(items):
    """The longest files first and those without servers last, so that no process is left to finish alone."""
    with_servers = {item.path for item in items if item.get_closest_marker("integration")}
    items.sort(key=lambda item: (not item.nodeid.startswith(LONGEST_FILES), item.path not in with_servers))
