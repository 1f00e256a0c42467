"""The `control_plane` fixture. pytest loads this in every project that has deadreckon, so it imports nothing yet."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from deadreckon.api.control_plane import ControlPlane
    from deadreckon.api.servers import KafkaForTests

# Every other setting describes some other deployment, and would be applied to the test's Kafka.
_KEPT_SETTINGS = ("DEADRECKON_TEST_", "DEADRECKON_LOG_", "DEADRECKON_CACHE_DIR")


@pytest.fixture(scope="session")
def deadreckon_kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator["KafkaForTests"]:
    """The Kafka under `control_plane`: a local one, unless DEADRECKON_TEST_BROKER is HOST:PORT or `container`."""
    from deadreckon.api.servers import kafka_for_tests

    with kafka_for_tests(tmp_path_factory.mktemp("kafka"), os.environ.get("DEADRECKON_TEST_BROKER")) as kafka:
        yield kafka


@pytest.fixture
def control_plane(
    deadreckon_kafka: "KafkaForTests", tmp_path_factory: pytest.TempPathFactory
) -> Iterator["ControlPlane"]:
    """Real Kafka and a deadreckon worker with an empty history: .broker, .send(*events), .wait_for(type, **data).

    DEADRECKON_BROKER, _PREFIX and _CLUSTER point at it for the length of the test.
    """
    from deadreckon.api.servers import fresh_control_plane, without_start_up_errors

    with pytest.MonkeyPatch.context() as patch, without_start_up_errors():
        for name in list(os.environ):
            if name.startswith("DEADRECKON_") and not name.startswith(_KEPT_SETTINGS):
                patch.delenv(name)
        with fresh_control_plane(deadreckon_kafka, tmp_path_factory.mktemp("worker")) as plane:
            patch.setenv("DEADRECKON_BROKER", plane.broker)
            patch.setenv("DEADRECKON_PREFIX", plane.prefix)
            patch.setenv("DEADRECKON_CLUSTER", plane.cluster)
            yield plane
