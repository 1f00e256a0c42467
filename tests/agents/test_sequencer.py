import asyncio
from asyncio import sleep
from dataclasses import replace
from unittest.mock import patch

import orjson

from deadreckon.agents.sequencer.relay import Relay
from deadreckon.core.placement.devices.cel import selector
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.streams.dead_letters import assemble
from deadreckon.streams.log import Message
from tests.agents.events import node, pod
from tests.agents.memory import Group, in_memory
from tests.support import devices
from tests.support.pools import daemon_set

TICK = {"type": "clock.ticked", "data": {}}


def names(entries):
    return [fact["data"]["name"] for entry in entries for fact in entry.events if fact["type"] == "pod.observed"]


async def started(bench, **options):
    bench.found()
    worker = bench.worker(**options)
    await sleep(0.5)
    return worker


@in_memory
async def test_a_lone_event_is_decided_without_waiting_and_keeps_its_source(bench):
    await started(bench)
    sent, offset = bench.now(), bench.send(TICK, pod("a"))
    await sleep(0.003)
    assert bench.bound() == ["a"]
    entry = bench.entries()[-1]
    assert (entry.time, entry.live, entry.behind) == (sent, True, False)
    assert [fact["source"] for fact in entry.events] == [["control", 0, offset, 0], ["control", 0, offset, 1]]


@in_memory
async def test_our_own_entries_are_decided_without_decoding_and_as_a_replay_decides(bench):
    worker = await started(bench)
    with patch.object(Entry, "decode", side_effect=AssertionError):
        bench.send(node("late"), pod("a"), pod("b"), TICK)
        await sleep(0.1)
    assert bench.bound() == ["a", "b"]
    bench.check_against_replay(worker)


@in_memory
async def test_entries_are_capped_in_bytes_and_keep_the_order(bench):
    await started(bench, entry_bytes=1000)
    wanted = [f"pod-{number}" for number in range(30)]
    bench.send(*map(pod, wanted))
    await sleep(1)
    assert names(bench.entries()) == wanted
    assert max(sum(len(orjson.dumps(fact)) for fact in entry.events) for entry in bench.entries()) <= 1000
    assert max(len(entry.events) for entry in bench.entries()) > 1


@in_memory
async def test_input_is_committed_only_once_it_is_in_the_journal(bench):
    worker = await started(bench)
    bench.before_write = lambda what: what == "journal" and worker.kill()
    bench.send(pod("a"))
    await sleep(3)
    assert bench.offsets[0]["pods"] == 0

    bench.before_write = lambda what: None
    bench.worker()
    await sleep(3)
    assert (bench.bound(), bench.offsets[0]["pods"]) == (["a"], 1)


@in_memory
async def test_a_shortcut_brings_only_the_next_record_and_the_consumers_copy_is_dropped(bench):
    worker = await started(bench, queue_bytes=1)
    inputs, worker.delivers = worker.runners[0].inputs, lambda record: False
    for name in "abcd":
        bench.send(pod(name))
    a, b, c, d = bench.records["pods", 0]
    assert not inputs.accept([b])
    assert inputs.accept([a])
    assert not inputs.accept([b]), "the queue is full"
    await sleep(0.01)
    assert bench.bound() == ["a"]
    assert not inputs.accept([a])
    for record in (a, b):
        await inputs.offer(record)
    await sleep(0.01)
    assert inputs.accept([c])
    await sleep(0.01)
    await worker.stop()
    assert not inputs.accept([d])
    assert names(bench.entries()) == ["a", "b", "c"]


@in_memory
async def test_our_entries_need_no_fetch_unless_another_sequencers_lie_before_them(bench):
    agent = (await started(bench)).runners[0].decider_agent
    last = bench.records["journal", 0][-1]
    first, second, _, fourth = (last._replace(offset=last.offset + step) for step in range(1, 5))
    assert [agent.accept([each]) for each in (second, first, second, fourth)] == [False, True, True, False]


@in_memory
async def test_records_that_the_consumer_drops_are_read_from_the_log(bench):
    worker = await started(bench)
    worker.delivers = lambda record: record.offset == 2
    for name in "abcde":
        bench.send(pod(name))
    await sleep(3)
    assert names(bench.entries()) == list("abcde")


@in_memory
async def test_a_full_queue_holds_the_consumer_back(bench):
    worker = await started(bench, queue_bytes=2000)
    inputs, held = worker.runners[0].inputs, []
    bench.before_write = lambda what: held.append(inputs._queued_bytes)
    for number in range(100):
        bench.send(pod(f"pod-{number}"))
    await sleep(0.4)
    assert len(bench.bound()) == 100
    assert 2000 <= max(held) < 3000


@in_memory
async def test_an_empty_entry_is_appended_at_the_cores_deadline(bench):
    await started(bench)
    bench.send(pod("a"))
    await sleep(31)
    first, repeat = bench.commands("pod.bind")
    assert repeat.time - first.time == 30 * SECOND
    (entry,) = [each for each in bench.entries() if each.offset == repeat.offset]
    assert (entry.events, entry.behind) == ([], False)
    assert 0 <= entry.time - repeat.time <= 1000
    assert len(bench.entries()) < 10


async def nothing_is_repeated_until_its_time_has_passed_in_our_presence(bench):
    await sleep(20)
    assert len({command.id for command in bench.commands("pod.bind")}) == 1
    await sleep(15)
    assert len({command.id for command in bench.commands("pod.bind")}) == 2


@in_memory
async def test_an_hour_without_a_worker_counts_against_no_deadline(bench):
    worker = await started(bench)
    bench.send(pod("a"))
    await sleep(1)
    worker.kill()
    await sleep(3600)
    bench.worker()
    await nothing_is_repeated_until_its_time_has_passed_in_our_presence(bench)


@in_memory
async def test_an_hour_frozen_counts_against_no_deadline(bench):
    worker = await started(bench)
    bench.send(pod("a"))
    await sleep(1)
    worker.freeze()
    await sleep(3600)
    worker.thaw()
    await nothing_is_repeated_until_its_time_has_passed_in_our_presence(bench)


@in_memory
async def test_a_clock_that_jumps_forward_counts_against_no_deadline(bench):
    await started(bench)
    bench.send(pod("a"))
    await sleep(1)
    bench.clock_error = 3600 * SECOND
    await nothing_is_repeated_until_its_time_has_passed_in_our_presence(bench)


@in_memory
async def test_neither_an_event_nor_a_clock_a_century_ahead_fires_a_timer(bench):
    await started(bench)
    bench.send({**pod("a"), "time": "2126-01-01T00:00:00Z"})
    await sleep(1)
    bench.clock_error = 36500 * 86400 * SECOND
    await nothing_is_repeated_until_its_time_has_passed_in_our_presence(bench)


@in_memory
async def test_when_the_clock_jumps_back_time_does_not_and_timers_still_fire(bench):
    worker = await started(bench)
    bench.send(pod("a"))
    await sleep(1)
    bench.clock_error = -3600 * SECOND
    bench.send(TICK)
    await sleep(5)
    await worker.stop()
    bench.worker()
    await sleep(130)
    times = [entry.time for entry in bench.entries()]
    assert times == sorted(times)
    assert len(bench.commands("pod.bind")) >= 2


@in_memory
async def test_time_does_not_go_back_when_a_clock_that_ran_ahead_is_followed_by_lost_history(bench):
    """The revision starts again from the time of a reset."""
    bench.clock_error = 3600 * SECOND
    await (await started(bench)).stop()
    bench.clock_error = 0
    bench.store("journal", 0, Message(b"east", bench.records["journal", 0][-1].value))
    bench.expire("journal")
    bench.worker()
    await sleep(1)
    times = [entry.time for entry in bench.entries()]
    assert (len(bench.resets()), times) == (1, sorted(times))
    assert times[-1] > times[-2]


@in_memory
async def test_entries_are_behind_until_the_backlog_is_read(bench):
    for number in range(40):
        bench.send(pod(f"pod-{number}"))
    await started(bench)
    backlog = bench.entries()
    bench.send(TICK)
    await sleep(0.1)
    assert len(backlog) > 2
    assert all(entry.behind for entry in backlog)
    assert not bench.entries()[-1].behind


@in_memory
async def test_an_unkeyed_producers_records_keep_their_order_across_partitions(bench):
    await started(bench, partitions=(0, 1))
    wanted = [f"pod-{number}" for number in range(200)]
    for number, name in enumerate(wanted):
        bench.send(pod(name), partition=number * 7 % 3 % 2, keyed=False)
        await sleep(0.002)
    await sleep(1)
    assert names(bench.entries()) == wanted


@in_memory
async def test_a_record_that_is_forwarded_twice_is_applied_once(bench):
    worker = await started(bench, partitions=(0, 1))
    bench.before_write = lambda what: what == "offsets" and worker.kill()
    bench.send({"type": "acting.paused", "data": {}}, partition=1)
    await sleep(0.1)
    assert worker.model().paused
    bench.send({"type": "acting.resumed", "data": {}})
    await sleep(2)

    bench.before_write = lambda what: None
    worker = bench.worker(partitions=(0, 1))
    await sleep(2)
    assert worker.counters.forwarded == 1
    assert not worker.model().paused


@in_memory
async def test_a_record_is_not_committed_before_it_is_forwarded(bench):
    worker = await started(bench, partitions=(0, 1), reorder_window=5 * SECOND)
    bench.send(pod("a"), partition=1, keyed=False)
    await sleep(3)
    worker.kill()
    bench.worker(partitions=(0, 1))
    await sleep(1)
    assert bench.bound() == ["a"]


@in_memory
async def test_one_record_can_feed_clusters_on_several_partitions(bench):
    bench.found("west1")
    await started(bench, partitions=(0, 1))
    events = [pod("a"), {**pod("b"), "cluster": "west1"}, {"type": "nonsense"}]
    bench.store("pods", 0, Message(b"east", orjson.dumps(events)))
    await sleep(1)
    assert (bench.bound(), bench.bound("west1")) == (["a"], ["b"])
    assert [len(bench.records["dead-letters", partition]) for partition in (0, 1)] == [1, 0]


@in_memory
async def test_an_event_too_large_for_the_journal_topic_is_a_dead_letter(bench):
    await started(bench, entry_bytes=1000)
    bench.largest_message = 2000
    giant = node("giant")
    giant["data"]["metadata"]["labels"] = {f"label-{number}": "x" * 50 for number in range(100)}
    bench.send(pod("before"), giant, pod("after"))
    await sleep(1)
    (letter,) = assemble(bench.records["dead-letters", 0])
    assert (letter.positions, bench.bound()) == ((1,), ["before", "after"])
    assert "max.message.bytes" in letter.cause


@in_memory
async def test_the_number_of_clusters_on_a_partition_is_bounded(bench):
    await started(bench, max_clusters=2)
    for cluster in ("second", "third", "east"):
        bench.send(TICK, cluster=cluster)
    await sleep(1)
    (letter,) = assemble(bench.records["dead-letters", 0])
    assert (letter.key, letter.cause) == (b"third", "cluster: a partition serves at most 2 clusters")


@in_memory
async def test_an_operators_history_lost_begins_an_entry(bench):
    worker = await started(bench)
    bench.send(TICK, {"type": "history.lost", "data": {"reason": "restored from a backup"}})
    await sleep(1)
    assert [reset["reason"] for reset in bench.resets()] == ["restored from a backup"]
    bench.check_against_replay(worker)


@in_memory
async def test_input_that_expired_unread_resets_the_cluster_and_keeps_its_settings(bench):
    worker = await started(bench)
    bench.send({"type": "acting.paused", "data": {}}, {"type": "mode.changed", "data": {"mode": "shadow"}})
    await sleep(1)
    revision = worker.model().revision
    await worker.stop()
    bench.send(pod("missed"))
    bench.expire("pods")

    worker = bench.worker()
    await sleep(1)
    (reset,) = bench.resets()
    assert reset["reason"] == "offset 0 is not in pods partition 0, which holds 1 to 1"
    model = worker.model()
    assert (model.paused, model.shadow, model.policy.placement.require_lists) == (True, True, False)
    assert model.revision > revision


@in_memory
async def test_lost_group_offsets_reset_the_cluster_once_and_replay_nothing_stale(bench):
    worker = await started(bench)
    bench.send(pod("old"))
    await sleep(1)
    await worker.stop()
    bench.offsets[0].clear()
    for _ in range(2):
        worker = bench.worker()
        await sleep(1)
        await worker.stop()
    assert len(bench.resets()) == 1
    assert names(bench.entries()) == ["old"]


@in_memory
async def test_an_input_topic_that_restarts_under_a_running_worker_resets_the_cluster(bench):
    await started(bench)
    for name in "abc":
        bench.send(pod(name))
    await sleep(2)
    bench.records["pods", 0].clear()
    bench.send(pod("again"))
    await sleep(3)
    assert len(bench.resets()) == 1
    assert names(bench.entries()) == ["a", "b", "c", "again"]


@in_memory
async def test_a_loss_on_a_relayed_topic_resets_only_the_clusters_that_it_feeds(bench):
    bench.found("west")
    worker, offsets = await started(bench), {}

    async def relay_for_a_while():
        relaying = worker.spawn(Relay(worker.context, Group(bench, offsets), worker.forwarder, "theirs", 0).run())
        await sleep(3)
        relaying.cancel()

    bench.store("theirs", 0, Message(b"east", orjson.dumps(pod("a"))))
    await relay_for_a_while()
    assert (bench.bound(), bench.resets()) == (["a"], [])

    bench.store("theirs", 0, Message(b"east", orjson.dumps(pod("missed"))))
    bench.expire("theirs")
    await relay_for_a_while()
    assert (len(bench.resets()), len(bench.resets("west"))) == (1, 0)


def test_an_event_that_came_with_a_later_logic_stays_out_of_the_journal_until_the_raise(monkeypatch):
    monkeypatch.setitem(EVENTS, "clock.ticked", replace(EVENTS["clock.ticked"], since_logic=LOGIC))
    tick = {"type": "clock.ticked"}

    async def story(bench):
        bench.found()
        old = bench.worker(logic=1)
        await asyncio.sleep(1)
        await old.stop()
        # The watcher lists DaemonSets again after the raise, so they make no dead letters.
        bench.send(daemon_set("agent", 1), tick, {"type": "logic.raised", "data": {"logic": LOGIC}}, tick)
        bench.worker()
        await asyncio.sleep(1)
        (letter,) = bench.records["dead-letters", 0]
        assert f"clock.ticked needs logic {LOGIC}; run `deadreckon upgrade`" in repr(letter.headers)
        ticked = [entry.logic for entry in bench.entries() for fact in entry.events if fact["type"] == tick["type"]]
        assert ticked == [LOGIC]

    in_memory(story)()


@in_memory
async def test_a_pod_with_an_unreadable_field_is_a_dead_letter_and_is_journalled_without_it(bench):
    await started(bench)
    odd = pod("odd")
    odd["data"]["spec"]["priority"] = "high"
    bench.send(odd, pod("sound"))
    await sleep(1)
    assert (names(bench.entries()), bench.bound()) == (["odd", "sound"], ["sound"])
    [letter] = assemble(bench.records["dead-letters", 0])
    assert (letter.positions, "data.spec.priority: " in letter.cause) == ((0,), True)


@in_memory
async def test_a_worker_journals_that_it_lacks_cel_and_its_successor_that_it_has_it(bench):
    def notes():
        return [fact["data"] for entry in bench.entries() for fact in entry.events if fact["type"] == "cel.checked"]

    with patch.object(selector, "_is_installed", lambda: False):
        worker = await started(bench)
        bench.send(devices.device_class("gpu", "true"), devices.gpus("n1"), *devices.wanting("p"))
        await sleep(1)
        bench.send({"type": "cel.checked", "data": {"installed": True}}, pod("a"))
        await sleep(1)
        assert (notes(), bench.bound()) == ([{"installed": False}], ["a"])
        bench.send({"type": "history.lost", "data": {"reason": "test"}})
        await sleep(1)
        worker.kill()
    bench.worker()
    bench.send(TICK)
    await sleep(3)
    assert [each["installed"] for each in notes()] == [False, False, True]
