"""`deadreckon upgrade` on real Kafka. tests/agents/test_upgrade.py runs it among released workers."""

import asyncio
import contextlib
import json
import re

import pytest
from aiokafka import ConsumerRebalanceListener

from deadreckon.console.cli import upgrading
from deadreckon.console.cli.commands import upgrade as upgrade_command
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import FORMAT, LOGIC
from deadreckon.streams.topics import ensure_topics
from deadreckon.streams.worker_group import describe_workers, worker_client_id
from tests.agents.rig import clusters_on, running_rig, until
from tests.support.kafka import environment, records_of, start_on_logic
from tests.support.programs import deadreckon

pytestmark = pytest.mark.integration


async def run(connection, *words):
    return await asyncio.to_thread(deadreckon, *words, env=environment(connection))


async def upgrade(connection, *words):
    return await run(connection, "upgrade", *words)


async def attempt(connection, least_workers=1):
    async with upgrading.open_logics(connection) as logics:
        return await upgrading.raise_logic(connection, logics, None, least_workers, wait=0)


async def logics_in(connection):
    async with upgrading.open_logics(connection) as logics:
        return await logics.read()


async def journal(connection, cluster, value):
    async with connection.producer() as producer:
        await producer.send_and_wait(connection.topic("journal"), value, key=cluster.encode())


class SlowToRejoin(ConsumerRebalanceListener):
    def __init__(self):
        self.may_rejoin = asyncio.Event()

    async def on_partitions_revoked(self, revoked):
        if revoked:
            await self.may_rejoin.wait()

    async def on_partitions_assigned(self, assigned):
        pass


@contextlib.asynccontextmanager
async def member(connection, logic=LOGIC, listener=None):
    """In the workers' group, but it journals nothing."""
    options = {"group_id": connection.topic("workers"), "client_id": worker_client_id(logic)}
    async with connection.consumer(**options, rebalance_timeout_ms=120_000) as consumer:
        consumer.subscribe([connection.topic("control")], listener=listener)
        yield


async def group_has(connection, members, is_stable=True):
    async def reached():
        group = await describe_workers(connection)
        return (len(group.members), group.is_stable) == (members, is_stable)

    await until(reached, f"a group of {members}")


async def test_it_raises_one_cluster_or_all_and_does_nothing_twice(connection, tmp_path):
    await start_on_logic(connection, 1, "east", "north", "west")
    async with running_rig(connection, tmp_path) as rig:
        worker = rig.worker()
        # It waits for the worker.
        one = await upgrade(connection, "--cluster", "east")
        assert (one.returncode, one.stdout) == (0, f"Cluster east is raised from logic 1 to {LOGIC}.\n")
        listed = [line.split() for line in (await upgrade(connection, "--status")).stdout.splitlines()]
        assert listed[2:6] == [["CLUSTER", "LOGIC"], ["east", str(LOGIC)], ["north", "1"], ["west", "1"]]
        assert [row[1:] for row in listed[8:]] == [[str(LOGIC), ",".join(map(str, range(connection.partitions)))]]
        rest = json.loads((await upgrade(connection, "--all-clusters", "--json")).stdout)
        assert rest["raisedFrom"] == {"north": 1, "west": 1}
        await worker.counts("snapshots", 2)
        await worker.stop()

        again = await upgrade(connection, "--cluster", "east")
        assert (again.returncode, again.stdout) == (0, f"Cluster east is already at logic {LOGIC}.\n")
        assert len(await records_of(connection, "control")) == 3
        await rig.delete_history("journal")
        assert (await logics_in(connection)).keys() == {"east", "north", "west"}, "snapshots name the silent clusters"
        assert "warning" not in (await run(connection, "pause", "--cluster=north", "--wait=0")).stderr


async def test_it_sends_nothing_unless_enough_new_workers_have_settled(connection):
    await start_on_logic(connection, 1, "east")
    alone = await upgrade(connection, "--cluster", "east", "--wait", "0")
    assert alone.returncode == 1
    assert "the logic was not raised, because no worker is running" in alone.stderr

    async with member(connection, listener=(slow := SlowToRejoin())):
        await group_has(connection, 1)
        with pytest.raises(upgrading.NotRaised, match="only 1 of 2 workers are running"):
            await attempt(connection, least_workers=2)
        async with member(connection, LOGIC + 1):
            await group_has(connection, 2, is_stable=False)
            try:
                with pytest.raises(upgrading.NotRaised, match="the workers are rebalancing"):
                    await attempt(connection)
            finally:
                slow.may_rejoin.set()
    assert await records_of(connection, "control") == []


async def test_a_raise_that_no_worker_journals_is_not_reported_as_done(connection, monkeypatch):
    monkeypatch.setattr(upgrading, "DEFAULT_WAIT", 0)
    await start_on_logic(connection, 1, "east")
    async with member(connection):
        await group_has(connection, 1)
        with pytest.raises(upgrading.NotRaised, match=r"no worker has journalled it for .east.*do not roll back"):
            await attempt(connection)


async def test_a_serving_process_only_warns_when_it_cannot_raise(connection, caplog):
    await upgrading.raise_logic_or_warn(connection, "east", wait=0)
    assert "there is no topic" in caplog.messages[-1]
    await start_on_logic(connection, 1, "east")
    async with member(connection, logic=1):
        await group_has(connection, 1)
        await upgrading.raise_logic_or_warn(connection, "east", wait=0)
        [old] = (await describe_workers(connection)).members
    assert f"these workers do not know logic {LOGIC}: {old.host} (logic 1)" in caplog.text


async def test_a_clusters_logic_is_read_as_the_model_has_it(connection):
    await start_on_logic(connection, LOGIC, "late-entry", "reset")
    await start_on_logic(connection, 1, "late-entry", "spoiled")
    reset = Entry("reset", -1, 0, [{"type": "history.lost", "data": {"reason": "by an old worker"}}], logic=1)
    await journal(connection, "reset", reset.encode())
    await journal(connection, "spoiled", b"not an entry")
    assert await logics_in(connection) == {"late-entry": LOGIC, "reset": 1, "spoiled": 1}

    await journal(connection, "later", json.dumps({**reset.to_json(), "format": FORMAT + 1}).encode())
    done = await upgrade(connection, "--status")
    assert (done.returncode, "upgrade deadreckon" in done.stderr) == (2, True)


async def test_an_empty_journal_needs_no_raise_and_an_unknown_cluster_is_named(connection):
    await ensure_topics(connection)
    assert (await upgrade(connection, "--all-clusters")).stdout.startswith("The journal has no cluster yet.")
    await start_on_logic(connection, 1, "east")
    done = await upgrade(connection, "--cluster", "eats")
    assert (done.returncode, "eats" in done.stderr, "east" in done.stderr) == (2, True, True)


@pytest.mark.parametrize(
    "words", [("--all-clusters", "--cluster=east"), ("--status", "--workers=2"), ("--wait=nan",), ("--workers=0",)]
)
async def test_flags_that_cannot_be_honoured_are_refused_by_name(connection, words):
    done = await upgrade(connection, *words)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert words[0].partition("=")[0] in done.stderr


async def test_a_write_to_a_new_cluster_names_those_of_every_partition(connection):
    first = await run(connection, "pause", "--wait=0")
    assert (first.returncode, "'default' was NOT in the journal" in first.stderr) == (0, True)
    assert "There is no other cluster" in first.stderr
    clusters = clusters_on(0, 1)
    await start_on_logic(connection, 1, *clusters)
    done = await run(connection, "pause", "--wait=0")
    assert (done.returncode, f"those that are: {', '.join(map(repr, sorted(clusters)))}." in done.stderr) == (0, True)


async def test_old_workers_at_one_address_are_told_apart_and_fail_every_form_once_a_cluster_is_beyond_them(connection):
    await start_on_logic(connection, 1, "west")
    async with member(connection, logic=1), member(connection, logic=1):
        await group_has(connection, 2)
        assert (await upgrade(connection, "--status")).returncode == 0
        refused = await upgrade(connection, "--all-clusters", "--wait=0")
        assert sorted(re.findall(r"\(logic 1\) with partition (\d)", refused.stderr)) == ["0", "1"]

        await start_on_logic(connection, LOGIC, "east")
        for words in (["--status"], ["--cluster=east", "--wait=0"], ["--cluster=west", "--wait=0"]):
            done = await upgrade(connection, *words)
            assert done.returncode == 1
            assert "warning: these workers are older than the logic of 'east'," in done.stderr


async def test_with_nothing_to_raise_it_waits_for_an_old_worker_to_be_replaced(connection, caplog):
    caplog.set_level("INFO")
    await start_on_logic(connection, LOGIC, "east")

    async def has_said_so():
        return "waiting, because these workers are older" in caplog.text

    async with member(connection, logic=1):
        await group_has(connection, 1)
        waiting = asyncio.create_task(upgrade_command._upgrade(connection, None, 1, 90))
        await until(has_said_so, "the reason for waiting")
    report, too_old = await waiting
    assert (report["raisedFrom"], too_old) == ({}, "")
