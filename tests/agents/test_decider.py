import itertools
from asyncio import sleep

import orjson
import pytest

from deadreckon.agents.decider.standby import Standby
from deadreckon.core.model import Model
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.stored.checkpoint import Checkpoint
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import FORMAT, LOGIC
from deadreckon.streams.digests import RowDigests
from deadreckon.streams.log import Message
from deadreckon.streams.snapshots import starting_point
from tests.agents.events import NO_LISTS, node, pod
from tests.agents.memory import CHECKPOINT, Tables, in_memory

STRAY = ("east", ("pods", "a zombie's late row"))


async def worked(bench, pods="abc", **options):
    """A worker that has decided these pods, and checkpointed after each."""
    if not bench.entries():
        bench.found()
    worker = bench.worker(checkpoint_every=SECOND, **options)
    for name in pods:
        await sleep(0.5)
        bench.send(pod(name))
        await sleep(2)
    await sleep(0.5)
    return worker


def stored(bench, cluster="east"):
    return {key: value for (name, key), value in bench.rows[0].items() if name == cluster}


def repeats(bench):
    ids = [command.id for command in bench.commands()]
    return len(ids) - len(set(ids))


def test_the_digest_ignores_order_and_notices_any_change():
    def digest(*rows):
        digests = RowDigests()
        for key, value in rows:
            digests.record(("pods", key), value)
        return digests.digest

    plain = digest(("a", b"1"), ("b", b"2"))
    assert digest(("b", b"0"), ("c", b"3"), ("a", b"1"), ("b", b"2"), ("c", None)) == plain
    assert len({plain, digest(("a", b"2"), ("b", b"1")), digest(("a", b"1")), digest(("a1", b""), ("b", b"2"))}) == 4


def test_a_marker_of_a_later_format_is_refused_and_a_damaged_one_is_ignored():
    with pytest.raises(BadInput, match="upgrade deadreckon"):
        Checkpoint.decode(b'{"format": 99}')
    assert [Checkpoint.decode(each) for each in (None, b"\xff", b"[]", b'{"format": 1}')] == [None] * 4


@in_memory
async def test_a_crash_before_any_one_write_changes_no_command_and_loses_no_event(bench):
    kinds = set()
    for fatal in itertools.count():
        bench = type(bench)()
        options = {"slice_bytes": 600, "chunk_bytes": 700, "entry_bytes": 700, "snapshot_every": 2 * SECOND}
        bench.found()
        worker, writes = bench.worker(checkpoint_every=SECOND, **options), itertools.count()

        def crash(what, worker=worker, writes=writes, fatal=fatal):
            if next(writes) == fatal:
                kinds.add(what)
                worker.kill()

        bench.before_write = crash
        for name in "abc":
            await sleep(1.2)
            bench.send(pod(name), pod(name * 2), pod(name * 3))
        await sleep(2)
        worker.kill()
        if next(writes) <= fatal:
            break
        bench.before_write = lambda what: None
        successor = await worked(bench, "", **options)
        await sleep(2)
        assert len(bench.bound()) == 9
        assert bench.resets() == []
        bench.check_against_replay(successor)
        await successor.stop()
        assert stored(bench) == dict(successor.model().rows())
    assert kinds == {"journal", "commands", "tables", "checkpoint", "snapshots", "offsets"}


@in_memory
async def test_two_workers_on_one_partition_only_repeat_each_other(bench):
    bench.found()
    both = [bench.worker(checkpoint_every=SECOND), bench.worker(checkpoint_every=SECOND)]
    both[1].delivers = lambda record: record.offset % 3
    for number in range(30):
        bench.send(pod(f"pod-{number}"))
        await sleep(0.3)
    await sleep(3)
    assert len(bench.bound()) == 30
    assert repeats(bench) > 0
    bench.check_against_replay(both[0])
    for worker in both:
        worker.kill()
    bench.check_against_replay(await worked(bench, "z"))


@in_memory
async def test_commands_after_the_marker_are_published_again_and_none_before(bench):
    worker = await worked(bench)
    bench.send(pod("late"))
    await sleep(0.1)
    bench.send(pod("unsaved"))
    await sleep(0.1)
    worker.kill()
    bench.rows[0][STRAY] = b"{}"
    position, before = Checkpoint.decode(bench.rows[0][CHECKPOINT]).position, bench.commands()

    successor = await worked(bench, "")
    again = bench.commands()[len(before) :]
    assert successor.counters.rebuilds == 1
    assert again == [command for command in before if command.offset >= position]
    assert "unsaved" in [command.data["name"] for command in again]


@in_memory
async def test_a_rebuild_rewrites_only_the_rows_that_differ(bench):
    await (await worked(bench)).stop()
    right = stored(bench)
    bench.rows[0][STRAY] = b"{}"
    del bench.rows[0]["east", min(right)]
    writes = []
    bench.before_write = writes.append

    await (await worked(bench, "", slice_bytes=1)).stop()
    assert stored(bench) == right
    assert writes.count("tables") == 2


@in_memory
async def test_a_snapshot_stands_in_for_the_tables_and_the_journals_start(bench):
    worker = await worked(bench, "abcde", snapshot_every=4 * SECOND, chunk_bytes=300)
    await worker.stop()
    bench.expire("journal", (await starting_point(bench, bench.layout, "east", bench.now())).position)
    bench.rows[0].clear()

    successor = await worked(bench, "f")
    assert bench.first["journal", 0] > 1
    assert bench.resets() == []
    bench.check_against_replay(successor)


async def recovers_after_a_zombie_s_late_snapshot(bench, overwrites_checkpoint):
    await (await worked(bench, "a")).stop()
    old_rows, old_closing = dict(bench.rows[0]), bench.records["snapshots", 0][-1]
    await (await worked(bench, "bcde", snapshot_every=4 * SECOND)).stop()
    bench.expire("journal", (await starting_point(bench, bench.layout, "east", bench.now())).position)
    bench.store("snapshots", 0, Message(old_closing.key, old_closing.value))
    bench.rows[0][STRAY] = b"{}"
    if overwrites_checkpoint:
        bench.rows[0][CHECKPOINT] = old_rows[CHECKPOINT]

    successor = await worked(bench, "f")
    assert bench.resets() == []
    bench.check_against_replay(successor)


@in_memory
async def test_a_rebuild_looks_past_a_zombie_s_late_snapshot(bench):
    await recovers_after_a_zombie_s_late_snapshot(bench, overwrites_checkpoint=False)


@in_memory
async def test_a_zombie_s_late_checkpoint_gives_way_to_its_successor_s_snapshot(bench):
    await recovers_after_a_zombie_s_late_snapshot(bench, overwrites_checkpoint=True)


@in_memory
async def test_a_damaged_snapshot_is_passed_over_for_an_older_one(bench):
    await (await worked(bench, "abcde", snapshot_every=4 * SECOND)).stop()
    chunks = bench.records["snapshots", 0]
    chunks[-2] = chunks[-2]._replace(value=chunks[0].value)
    bench.expire("journal", 1)
    bench.rows[0][STRAY] = b"{}"
    successor = await worked(bench, "f")
    assert bench.resets() == []
    bench.check_against_replay(successor)


@in_memory
async def test_much_journal_brings_a_snapshot_and_so_does_a_long_idle_time(bench):
    worker = await worked(bench, "a", snapshot_after_bytes=1, snapshot_at_least_every=100 * SECOND)
    assert worker.counters.snapshots == 1
    for _ in range(100):
        bench.send({"type": "acting.paused", "data": {}})
    await sleep(3)
    assert worker.counters.snapshots == 2
    await sleep(100)
    assert worker.counters.snapshots == 3


@in_memory
async def test_replay_can_start_at_any_retained_time(bench):
    await worked(bench, "abcdefgh", snapshot_every=4 * SECOND, chunk_bytes=300)
    entries = bench.entries()
    assert (await starting_point(bench, bench.layout, "east")).position == 0
    bench.expire("journal", 3)
    oldest = await starting_point(bench, bench.layout, "east")
    whole, positions = Model("east"), set()
    for entry in entries:
        whole.step(entry)
        if entry.time < oldest.time:
            with pytest.raises(BadInput, match="before offset 3 is gone; it can be replayed from 2026"):
                await starting_point(bench, bench.layout, "east", entry.time)
            continue
        point = await starting_point(bench, bench.layout, "east", entry.time)
        model = Model.restore("east", point.rows)
        for later in entries[point.position : entry.offset + 1]:
            model.step(later)
        assert dict(model.rows()) == dict(whole.rows())
        positions.add(point.position)
    assert min(positions) == oldest.position >= 3
    assert len(positions) > 2


@in_memory
async def test_with_damaged_tables_and_no_history_the_cluster_is_reset_not_guessed(bench):
    worker = await worked(bench)
    revision = worker.model().revision
    await worker.stop()
    bench.expire("journal")
    bench.expire("snapshots")
    bench.rows[0][STRAY] = b"{}"

    successor = await worked(bench, "d")
    (reset,) = bench.resets()
    assert "its tables are damaged" in reset["reason"]
    assert reset["policy"]["placement"]["requireLists"] is False
    assert successor.model().revision > revision
    assert stored(bench) == dict(successor.model().rows())
    bench.check_against_replay(successor)


@in_memory
async def test_entries_that_expired_before_they_were_checkpointed_reset_the_cluster(bench):
    worker = await worked(bench)
    bench.before_write = lambda what: what == "tables" and worker.kill()
    bench.send(pod("unsaved"))
    await sleep(2)
    bench.before_write = lambda what: None
    bench.send({"type": "acting.paused", "data": {}})
    bench.expire("journal")

    successor = await worked(bench, "")
    (reset,) = bench.resets()
    assert "were deleted before they were decided" in reset["reason"]
    assert successor.model().paused


@in_memory
async def test_a_zombie_s_late_reset_does_not_wipe_the_cluster_again(bench):
    await (await worked(bench)).stop()
    bench.rows[0][STRAY] = b"spoils the digest"
    for topic in ("journal", "snapshots"):
        bench.expire(topic)
    successor = await worked(bench, "d")
    (reset,) = bench.resets()
    model = successor.model()
    revision, offset = model.revision, model.offset

    late = Entry("east", -1, model.time - 60 * SECOND, [{"type": "history.lost", "data": reset}], live=True)
    bench.store("journal", 0, Message(b"east", late.encode()))
    await sleep(1)
    assert successor.model() is model
    assert model.offset > offset
    assert model.revision >= revision


@in_memory
async def test_with_no_trace_of_a_cluster_and_a_cut_journal_it_is_reset_before_its_next_event(bench):
    await (await worked(bench)).stop()
    for topic in ("journal", "snapshots"):
        bench.expire(topic)
    bench.rows[0].clear()
    await (await worked(bench, "")).stop()

    successor = await worked(bench, "d")
    assert len(bench.resets()) == 1

    # The producer may write it twice.
    model, written = successor.model(), bench.records["journal", 0][bench.first["journal", 0]]
    assert b"history.lost" in written.value
    bench.store("journal", 0, Message(written.key, written.value))
    offset = model.offset
    await sleep(1)
    assert successor.model() is model
    assert model.offset > offset


@in_memory
async def test_a_journal_that_starts_again_resets_the_cluster(bench):
    worker = await worked(bench)
    bench.records["journal", 0].clear()
    bench.send(pod("d"))
    await sleep(3)
    assert "the journal restarted" in bench.resets()[0]["reason"]
    await worker.stop()

    bench.records["journal", 0].clear()
    await (await worked(bench, "")).stop()
    assert "the journal ends at offset 0" in bench.resets()[0]["reason"]
    successor = await worked(bench, "e")
    assert len(bench.resets()) == 1
    assert successor.model().offset == bench.entries()[-1].offset


@in_memory
async def test_a_new_worker_decides_and_stores_as_the_old_one_until_an_event_raises_the_logic(bench):
    def formats():
        stored = (*(each.value for each in bench.records["journal", 0]), *bench.rows[0].values())
        return {orjson.loads(each)["format"] for each in stored}

    bench.found()
    old = await worked(bench, "a", logic=1)
    bench.before_write = lambda what: what == "commands" and old.kill()
    bench.send(pod("left-undecided"))
    await sleep(0.1)
    bench.before_write = lambda what: None
    await (await worked(bench, "b")).stop()
    assert ({entry.logic for entry in bench.entries()}, formats()) == ({1}, {1})

    await (await worked(bench, "c", logic=1)).stop()
    bench.send(raised(LOGIC))
    new = await worked(bench, "d")
    await new.stop()
    assert bench.bound() == ["a", "left-undecided", "b", "c", "d"]
    assert (new.model().logic, bench.entries()[-1].logic, bench.commands("cluster.barrier")) == (LOGIC, LOGIC, [])
    assert {orjson.loads(each)["format"] for each in bench.rows[0].values()} == {FORMAT}
    assert (await starting_point(bench, bench.layout, "east", bench.now())).position > bench.commands()[-2].offset
    bench.check_against_replay(new)


def raised(logic):
    return {"type": "logic.raised", "data": {"logic": logic}}


def test_an_older_worker_names_the_logic_that_it_lacks_and_a_newer_one_loses_nothing(caplog):
    async def story(bench):
        bench.found()
        await (await worked(bench, "a")).stop()
        old = await worked(bench, "b", logic=1)
        assert old.cluster().halted.endswith(f"decides by logic 1 at most, not {LOGIC}; upgrade deadreckon")
        await old.stop()
        assert bench.bound() == ["a"]
        new = await worked(bench, "c")
        assert (bench.bound(), new.model().logic) == (["a", "b", "c"], LOGIC)
        bench.check_against_replay(new)

    in_memory(story)()
    assert [record.exc_info for record in caplog.records if "is halted" in record.message] == [None]


@in_memory
async def test_a_logic_that_the_worker_lacks_or_a_lower_one_is_a_dead_letter(bench):
    bench.found()
    bench.send(raised(LOGIC))
    await (await worked(bench, "a", logic=1)).stop()
    bench.send(raised(LOGIC), raised(1), raised(LOGIC + 1))
    await worked(bench, "b")
    first, second = (repr(each.headers) for each in bench.records["dead-letters", 0])
    assert f"decides by logic 1 at most, not {LOGIC}" in first
    assert "a logic is never lowered" in second
    assert f"decides by logic {LOGIC} at most, not {LOGIC + 1}" in second


@in_memory
async def test_a_reset_that_is_journalled_again_leaves_the_decider_where_it_was(bench):
    bench.found()
    bench.send({"type": "history.lost", "data": {"reason": "by hand", "policy": NO_LISTS["data"]}})
    worker = await worked(bench, "")
    bench.send(node("only"))
    await sleep(1)
    (reset,) = (each for each in bench.records["journal", 0] if b"history.lost" in each.value)
    bench.store("journal", 0, Message(reset.key, reset.value))
    bench.send(pod("a"))
    await sleep(1)
    assert (bench.bound(), worker.cluster().saved.origin) == (["a"], reset.offset)
    bench.check_against_replay(worker)


@in_memory
async def test_an_older_worker_leaves_a_reset_of_a_raised_cluster_to_a_newer_one(bench):
    """It would take a repeated reset for a new one, and send commands that the cluster's logic does not."""
    bench.found()
    reset = bench.send({"type": "history.lost", "data": {"reason": "by hand", "policy": NO_LISTS["data"]}})
    await (await worked(bench, "")).stop()
    bench.send(node("only"))
    await (await worked(bench, "a")).stop()
    # As if the reset had not been committed.
    bench.offsets[0]["control"] = reset
    sent = bench.commands()
    old = await worked(bench, "b", logic=1)
    await old.stop()
    assert (len(bench.resets()), bench.commands()) == (2, sent)
    assert old.cluster().halted
    new = await worked(bench, "c")
    assert (bench.bound(), new.model().logic) == (["a", "b", "c"], LOGIC)
    bench.check_against_replay(new)


def test_a_step_that_raises_halts_its_cluster_alone_until_a_fixed_release_comes(monkeypatch, caplog):
    step = Model.step

    def faulty(model, entry):
        if "poison" in str(entry.events):
            raise ZeroDivisionError
        return step(model, entry)

    async def story(bench):
        bench.found("west")
        worker = await worked(bench, "a")
        monkeypatch.setattr(Model, "step", faulty)
        for name in ("poison", "b"):
            bench.send(pod(name))
            bench.send(pod(f"west-{name[0]}"), cluster="west")
            await sleep(2)
        assert (bench.bound(), bench.bound("west")) == (["a"], ["west-p", "west-b"])
        assert "ZeroDivisionError" in worker.cluster().halted
        assert [record.levelname for record in caplog.records if "'east' is halted" in record.message] == ["CRITICAL"]
        await worker.stop()

        monkeypatch.undo()
        fixed = await worked(bench, "c")
        assert bench.bound() == ["a", "poison", "b", "c"]
        assert len(bench.commands(cluster="west")) == 2
        for cluster in ("east", "west"):
            bench.check_against_replay(fixed, cluster)

    in_memory(story)()


@in_memory
async def test_history_lost_brings_a_halted_cluster_back(bench):
    worker = await worked(bench)
    bench.store("journal", 0, Message(b"east", orjson.dumps({"format": 99})))
    bench.store("journal", 0, Message(None, b"a stranger's record"))
    await sleep(1)
    assert "upgrade deadreckon" in worker.cluster().halted

    bench.send({"type": "history.lost", "data": {"reason": "halted"}}, NO_LISTS, node("only"))
    await sleep(3)
    assert worker.model().policy.placement.require_lists is False
    await worker.stop()
    assert stored(bench) == dict(worker.model().rows())


@in_memory
async def test_a_standby_repairs_its_copy_only_when_two_looks_agree(bench):
    worker = await worked(bench)
    await worker.stop()
    right, copy = dict(bench.rows[0]), dict(bench.rows[0])
    standby = Standby(worker.context.for_partition(0, Tables(bench, copy)))
    bench.before_write = lambda what: pytest.fail(f"a standby wrote to {what}")

    for passing in (b"1", b"2", b"3"):
        copy[STRAY] = passing
        await standby.check()
        assert copy[STRAY] == passing
    del copy[max(right)]
    await standby.check()
    await standby.check()
    assert copy == right
    assert worker.counters.repairs == 1
