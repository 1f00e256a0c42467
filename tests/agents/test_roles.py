"""The worker inside another process, as `up` and `demo` run it."""

import asyncio
import fcntl
import gc
import os
import re
import stat

import orjson
import pytest

from deadreckon.agents.runtime.metrics import metric_names
from deadreckon.agents.runtime.worker import Worker
from deadreckon.console.cli import roles
from deadreckon.console.settings import read_settings
from deadreckon.schemas.base import BadInput, validate
from deadreckon.schemas.policy import Policy
from tests.agents.events import pod
from tests.agents.rig import until
from tests.support.kafka import soon
from tests.support.programs import ROOT, deadreckon


@pytest.fixture
async def worker(rig):
    thresholds, worker = gc.get_threshold(), Worker(rig.connection, rig.folder)
    running = asyncio.create_task(worker.run())
    yield worker
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    gc.set_threshold(*thresholds)


@pytest.mark.integration
async def test_declaring_a_mode_waits_for_the_journal_and_keeps_the_policy_unless_given_one(rig, worker):
    await soon(roles.declare(rig.connection, "east", "shadow", validate(Policy, {"placement": {"strategy": "pack"}})))
    await soon(roles.declare(rig.connection, "east", "live"))
    facts = [fact for entry in await rig.entries("east") for fact in entry["events"]]
    assert [fact["data"]["mode"] for fact in facts if fact["type"] == "mode.changed"][-2:] == ["shadow", "live"]

    async def live():
        return not worker.model("east").shadow

    await until(live, "the model is live")
    assert worker.model("east").policy.placement.strategy == "pack"


@pytest.mark.integration
async def test_a_worker_outlives_a_crash_of_faust_and_reads_only_committed_transactions(rig, worker):
    await rig.found("east")
    await rig.add_pods("east")
    await rig.all_bound()
    await worker._app.consumer.crash(RuntimeError("a fault inside Faust"))

    topic = rig.connection.topic("pods")
    async with rig.connection.producer(transactional_id=topic) as producer:
        for name in ("first", "aborted", "second"):
            await producer.begin_transaction()
            await producer.send_and_wait(topic, orjson.dumps(pod(name)), key=b"east")
            await (producer.abort_transaction() if name == "aborted" else producer.commit_transaction())
    rig.acknowledged["east"] |= {"first", "second"}
    await rig.all_bound()
    assert "aborted" not in str(await rig.entries("east"))
    assert worker.metrics.counters.histories_lost == 0


@pytest.mark.integration
async def test_the_data_folders_lock_is_the_flock_that_earlier_releases_take(rig, worker):
    await soon(roles.declare(rig.connection, "east", "live"))
    name = f"{rig.connection.prefix}tables.lock"
    with (rig.folder / name).open("w") as theirs, pytest.raises(BlockingIOError):
        fcntl.flock(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)

    (other := rig.folder / "other").mkdir()
    with (other / name).open("w") as theirs:
        fcntl.flock(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(BadInput, match="another worker uses"):
            await Worker(rig.connection, other).run()


def test_the_room_secret_is_made_once_and_is_private(tmp_path, monkeypatch):
    secrets = []
    for _ in range(2):
        monkeypatch.setattr(os, "environ", {})
        roles.keep_room_secret(tmp_path)
        secrets.append(read_settings().secret_for_rooms())
    assert secrets[0] == secrets[1]
    assert len(secrets[0]) == 64
    assert stat.S_IMODE((tmp_path / "room-secret").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["--policy", "absent.yaml"], "absent.yaml"), (["--listen", "nonsense"], "--listen"), ([], "absent.kubeconfig")],
)
def test_up_refuses_a_bad_argument_in_one_line_before_it_starts_kafka(arguments, named, tmp_path):
    done = deadreckon("up", "--kubeconfig", tmp_path / "absent.kubeconfig", "--data-dir", tmp_path / "data", *arguments)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, named in line, (tmp_path / "data").exists()) == (2, True, False)


def test_every_metric_is_in_the_manual():
    manual = (ROOT / "docs" / "reference" / "operations.md").read_text()
    names = {re.sub(r"^deadreckon_|_(bucket|count|sum|created)$", "", name) for name in metric_names()}
    assert [name for name in sorted(names) if f"`{name}`" not in manual] == []
