"""What the fixture says when its servers fail. tests/deploy/test_packaging.py runs it as another project would."""

import logging

import psutil
import pytest

from deadreckon import api
from deadreckon.api import servers
from tests.support.programs import free_port


def test_only_the_errors_of_starting_up_are_kept_out_of_the_log(caplog):
    starting_up = "Failed fetch offsets from 1: [Error 6] NotLeaderForPartitionError"
    logger = logging.getLogger("aiokafka.consumer.fetcher")
    caplog.set_level(logging.ERROR, logger.name)
    with servers.without_start_up_errors():
        logger.error(starting_up)
        logger.error("Unexpected error")
    logger.error(starting_up)
    assert caplog.messages == ["Unexpected error", starting_up]


def test_without_java_the_fixture_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    with pytest.raises(api.InvalidInput, match=r"Java .* set DEADRECKON_TEST_BROKER=HOST:PORT"):
        servers.kafka_for_tests(tmp_path, None).__enter__()


def test_a_broker_that_is_named_but_absent_fails_the_fixture(monkeypatch, tmp_path):
    monkeypatch.setattr(servers, "_PATIENCE_SECONDS", 0)
    with pytest.raises(api.BrokerUnreachable, match="gave up on Kafka"):
        servers.fresh_control_plane(servers.KafkaForTests(f"127.0.0.1:{free_port()}"), tmp_path).__enter__()


@pytest.mark.integration
def test_a_wait_ends_when_the_worker_dies(control_plane):
    [guardian] = [each for each in psutil.Process().children() if f"--prefix={control_plane.prefix}" in each.cmdline()]
    guardian.children()[0].kill()
    with pytest.raises(api.WaitTimedOut, match=r"(?s)the worker has stopped\. The end of .*serving HTTP"):
        control_plane.wait_for("pod.bind", timeout=400)
