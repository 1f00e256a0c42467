import asyncio
import json
import signal
import subprocess
import sys

import pytest

from deadreckon.console.cli import options
from deadreckon.console.cli.running import together
from deadreckon.schemas.base import BadInput
from tests.support.programs import deadreckon, free_port

ROLE = """
import asyncio, logging
from deadreckon.console.cli.running import run
from deadreckon.console.settings import read_settings

async def role():
    log, secret = logging.getLogger("deadreckon.role"), read_settings().secret("token")
    try:
        raise ValueError(secret)
    except ValueError:
        log.exception("token %r\\nforged line", secret, extra={"cluster": "east"})
    try:
        print("running", flush=True)
        await asyncio.Future()
    finally:
        await asyncio.sleep(0.01)
        print("cleaned up")

run(role())
"""


@pytest.mark.parametrize(("number", "form"), [(signal.SIGINT, "text"), (signal.SIGTERM, "json")])
def test_a_signal_ends_a_role_cleanly_and_its_logs_hold_no_secret(number, form, monkeypatch):
    monkeypatch.setenv("DEADRECKON_TOKEN", 'open\\"sesame')
    monkeypatch.setenv("DEADRECKON_LOG_FORMAT", form)
    with subprocess.Popen([sys.executable, "-c", ROLE], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as p:
        assert p.stdout.readline() == "running\n"
        p.send_signal(number)
        said, logged = p.communicate()
    assert (p.returncode, said) == (0, "cleaned up\n")
    assert "ValueError: ***" in logged
    assert "sesame" not in logged
    assert "\nforged" not in logged
    if form == "json":
        assert {"level": "error", "cluster": "east"}.items() <= json.loads(logged).items()


async def test_a_role_that_fails_stops_the_others_before_its_error_is_raised():
    cleaned = []

    async def steady():
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.01)
            cleaned.append(True)

    async def failing():
        raise BadInput("", "broken")

    with pytest.raises(BadInput, match="broken"):
        await together(steady(), failing())
    assert cleaned


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("DEADRECKON_PARTITIONS", "many")
    with pytest.raises(BadInput, match="DEADRECKON_PARTITIONS: should be a valid integer"):
        options.connect("127.0.0.1:9092")


def test_an_unreachable_broker_is_named_once_retried_and_given_up_on():
    address = f"127.0.0.1:{free_port()}"
    done = deadreckon("pause", "--broker", address, env={"DEADRECKON_PATIENCE_SECONDS": "0.5"})
    warning, failure = done.stderr.splitlines()
    assert warning.endswith(f"cannot reach Kafka at {address} (Connection refused); retrying")
    assert (done.returncode, failure) == (
        2,
        f"deadreckon: gave up on Kafka at {address} after 0.5 s (Connection refused)",
    )


@pytest.mark.parametrize(
    ("task", "is_shown"),
    [("Consumer.perform_seek() done> exception=IllegalStateError()", False), ("Worker.run() done> KeyError()", True)],
)
def test_only_a_librarys_false_alarm_is_kept_out_of_the_log(task, is_shown):
    script = (
        "import logging, sys; from deadreckon.console.logs import configure_logs; configure_logs(); "
        "logging.getLogger('asyncio').error(sys.argv[1])"
    )
    message = f"Task exception was never retrieved\nfuture: <Task finished coro=<{task}"
    logged = subprocess.run([sys.executable, "-c", script, message], capture_output=True, text=True, check=True).stderr
    assert ("never retrieved" in logged) == is_shown
