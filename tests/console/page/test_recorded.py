"""The page where the record and a replay disagree, where the record lags, and where a history is too new."""

import contextlib
import random
import time
from dataclasses import replace
from unittest import mock

import orjson
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from playwright.async_api import expect

from deadreckon.console.page.queries import PageQueries
from deadreckon.history.recorded import decisions
from deadreckon.history.replay import final_model, read_history, replay
from deadreckon.history.travel import kafka_sources, playback, recent
from deadreckon.history.travel.kafka_sources import KafkaCatalog
from deadreckon.history.travel.sources import HistoryCopy, Origin
from deadreckon.schemas.base import parse_time
from deadreckon.schemas.stored.versions import FORMAT, LOGIC
from deadreckon.streams.kafka_log import KafkaLog
from deadreckon.streams.log import Message
from deadreckon.streams.topics import ensure_topics, partition_of
from tests.console.page.serving import at, history_of, serving, viewing
from tests.history.samples import stamp
from tests.history.tampering import EXPORTS, altered, tampered
from tests.support.story import answer, node, pod

TAMPERING = {
    "changed": [altered("east/6/0", node="web-b")],
    "removed": ["east/56/0", "east/70/0"],
    "added": [altered("east/7/0", node="gpu")],
}


async def ask(queries, question="state", **query):
    status, body = await queries.ask(question, {"resource": "cpu", **query})
    assert status == 200, body
    return orjson.loads(body)


def feed_of(frame):
    return [(each["id"], each["provenance"]) for each in reversed(frame["feed"])]


@pytest.fixture
def queries_of(monkeypatch):
    """With frequently saved models and a short memory, as a long history would have them."""
    monkeypatch.setattr(playback, "_LEAST_UNSAVED", 20)
    monkeypatch.setattr(recent, "_RECENT_ITEMS", 30)
    with contextlib.ExitStack() as stack:
        yield lambda history: PageQueries(
            stack.enter_context(contextlib.closing(HistoryCopy(history))), history.cluster
        )


async def check_against_the_command_line(queries, history, moment):
    frame = await ask(queries, time=moment)
    decided = list(decisions(history if moment is None else history.until(moment)))
    expected = [
        (each.command.id, each.provenance)
        for _, some in decided
        for each in some
        if each.is_disputed or each.command.type not in recent.UNFED
    ]
    disputes = [entry.offset for entry, some in decided if any(each.is_disputed for each in some)]
    assert (feed_of(frame), frame["disputedFrom"]) == (expected[-60:], min(disputes, default=None)), moment
    return frame


async def test_the_feed_says_what_the_command_line_says_at_any_time_in_any_order(tmp_path, queries_of):
    history = read_history([tampered(tmp_path, **TAMPERING)])
    queries = queries_of(history)
    await check_against_the_command_line(queries, history, None)
    for second in (50, 1, 36.07, 1.6, 59.955, 33.8, 3.04, 49.35):
        moment = parse_time(stamp(second))
        await check_against_the_command_line(queries, history, moment)
        await check_against_the_command_line(queries_of(history.until(moment)), history.until(moment), None)
    # The dispute is long before the entries that are kept as evidence.
    assert (await ask(queries, "why", subject="node/n1"))["disputedFrom"] == 6


async def test_a_command_beyond_the_last_entry_is_in_the_feed(tmp_path, queries_of):
    history = read_history([tampered(tmp_path, added=[altered("east/6/0", "east/99/0")])])
    frame = await check_against_the_command_line(queries_of(history), history, None)
    assert feed_of(frame)[-1] == ("east/99/0", "sent-only")


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.name)
async def test_an_untouched_export_is_never_disputed(path, queries_of):
    queries = queries_of(read_history([path]))
    while not (end := await ask(queries))["caughtUp"]:
        pass
    assert ({each["provenance"] for each in end["feed"]}, end["disputedFrom"]) == ({"sent"}, None)
    for moment in random.Random(1).sample(range(end["first"], end["last"]), 6):
        assert (await ask(queries, time=moment))["disputedFrom"] is None


async def test_a_placement_is_found_after_repeats_and_after_a_rejection(queries_of):
    history = history_of((0, node("n"), pod("p")), (40,), (41, answer("rejected", "p", "n")), (50,), (200,))
    queries = queries_of(history)
    for moment, offset in ((at(40), 0), (None, 3)):
        assert (await ask(queries, "why", subject="pod/p", time=moment))["placement"]["offset"] == offset


async def test_an_event_or_a_setting_of_a_later_release_is_named(queries_of):
    first, second = history_of((0, node("n")), (1,)).entries()

    def ending_with(fact):
        return queries_of(replace(history_of(), entries=[first, replace(second, events=[fact])].__iter__))

    frame = await ask(ending_with({"type": "comet.sighted", "data": {}}))
    assert "too new from offset 1 on: type: this release does not know the event 'comet.sighted'" in frame["tooNew"]
    assert (frame["offset"], len(frame["nodes"])) == (0, 1)

    queries = ending_with({"type": "policy.changed", "data": {"placement": {"strategy": "orbit"}}})
    halted = (await ask(queries))["halted"]
    assert "offset 1 is too new: policy: this release cannot follow the setting placement.strategy" in halted
    status, body = await queries.ask("why", {"subject": "node/n"})
    assert (status, orjson.loads(body)["message"]) == (400, f"the replay is halted: {halted}")


@pytest.mark.integration
async def test_the_page_marks_the_feed_and_says_where_the_dispute_starts(page, tmp_path):
    async with viewing(read_history([tampered(tmp_path, **TAMPERING)])) as url:
        await page.goto(f"{url}/#time={parse_time(stamp(4))}&why=pod/web-0")
        await expect(page.locator("#banners")).to_contain_text("From offset 6 on, a replay decides otherwise")
        marks = ["sent; a replay differs", "never sent", "sent; a replay differs"]
        await expect(page.locator("#feed .badge")).to_have_text(marks)
        await expect(page.locator("#answer .headline")).to_contain_text("We sent a bind to web-b")
        await expect(page.locator("#answer")).to_contain_text("[never sent]")
        await page.locator("#slider").fill("0")
        await expect(page.locator("#banners")).not_to_contain_text("From offset")


@pytest.mark.integration
async def test_a_source_without_a_record_says_that_nothing_was_sent(page):
    async with viewing(history_of((0, node("n"), pod("p")))) as url:
        await page.goto(url)
        await expect(page.locator("#banners")).to_contain_text("every decision shown is recomputed, and none was sent")
        await expect(page.locator("#feed .badge")).to_have_text(["would do"])


class Broker:
    """Writes the journal and the commands by hand, so that a test decides when each is published."""

    def __init__(self, connection, log, partition):
        self.connection, self.log, self.partition = connection, log, partition
        self.queries = PageQueries(KafkaCatalog(connection, log), "test")

    async def append(self, topic, *values, cluster="test"):
        messages = [Message(cluster.encode(), orjson.dumps(value)) for value in values]
        await self.log.append(self.connection.topic(topic), self.partition, messages)

    async def journal(self, *entries):
        await self.append("journal", *(entry.to_json() for entry in entries))

    async def publish(self, *commands):
        for command in commands:
            await self.append("commands", command.to_json(), cluster=command.cluster)

    async def expire_commands(self, before):
        async with self.connection.admin() as admin:
            place = TopicPartition(self.connection.topic("commands"), self.partition)
            await admin.delete_records({place: RecordsToDelete(before)})

    async def feed(self, **query):
        return [provenance for _, provenance in feed_of(await ask(self.queries, **query))]


@pytest.fixture
async def broker(connection):
    partition = partition_of("test", await ensure_topics(connection))
    async with KafkaLog(connection) as log:
        yield Broker(connection, log, partition)


# Each entry leads to one bind.
BINDS = history_of((0, node("n"), pod("a")), (1, pod("b")), (2, pod("c")), (3, pod("d")))
ENTRIES = list(BINDS.entries())
A, B, C, D = (command for _, commands in replay(BINDS) for command in commands)


@pytest.mark.integration
async def test_a_command_becomes_sent_when_it_is_published_without_a_reload(page, broker):
    await broker.journal(ENTRIES[0])
    async with serving(broker.queries) as url:
        await page.goto(f"{url}/#why=pod/a")
        await expect(page.locator("#feed .badge")).to_have_text(["recomputed"])
        await expect(page.locator("#answer")).to_contain_text("~ pod.bind")
        await broker.publish(A)
        await expect(page.locator("#feed .badge")).to_have_count(0)
        await expect(page.locator("#answer")).to_contain_text("> pod.bind")
        await expect(page.locator("#banners")).to_be_empty()

        await broker.append("journal", ENTRIES[1].to_json() | {"logic": LOGIC + 1})
        await expect(page.locator("#banners")).to_contain_text(f"logic {LOGIC} at most, not {LOGIC + 1}; upgrade")
        await expect(page.locator("#feed li")).to_have_count(1)


@pytest.mark.integration
async def test_only_a_later_command_of_the_same_cluster_proves_that_one_was_never_sent(broker, monkeypatch):
    monkeypatch.setattr(playback, "_LEAST_UNSAVED", 0)
    await broker.journal(*ENTRIES)
    await broker.publish(A, replace(D, cluster="other", offset=9))
    await broker.append("commands", "not a command", replace(D, data={}).to_json())
    assert await broker.feed() == ["sent", "recomputed", "recomputed", "recomputed"]
    # A restarted decider repeats itself.
    await broker.publish(B, A, B)
    assert await broker.feed(have=3) == ["sent", "sent", "recomputed", "recomputed"]
    await broker.publish(D)
    frame = await ask(broker.queries, have=3)
    assert ([each for _, each in feed_of(frame)], frame["disputedFrom"]) == (["sent", "sent", "never-sent", "sent"], 2)
    assert await broker.feed(time=at(2.5)) == ["sent", "sent", "never-sent"]
    assert await broker.feed(time=at(1.5)) == ["sent", "sent"]


@pytest.mark.integration
async def test_commands_that_retention_took_are_not_called_never_sent(broker):
    await broker.journal(*ENTRIES[:1])
    await broker.publish(A)
    assert await broker.feed() == ["sent"]
    await broker.journal(*ENTRIES[1:])
    await broker.publish(B, C, D)
    await broker.expire_commands(before=2)
    assert await broker.feed() == ["recomputed", "recomputed", "sent", "sent"]


@pytest.mark.integration
async def test_a_playback_from_a_snapshot_does_not_read_the_commands_from_their_start(broker, monkeypatch):
    async def origin(*_):
        return Origin(final_model(BINDS.until(at(1))).rows(), 2, at(1))

    async with broker.connection.producer() as producer:
        for command in (A, B):
            topic, value = broker.connection.topic("commands"), orjson.dumps(command.to_json())
            await producer.send_and_wait(topic, value, b"test", broker.partition, int(time.time() - 3600) * 1000)
    await broker.journal(*ENTRIES)
    await broker.publish(C, D)
    monkeypatch.setattr(kafka_sources.KafkaSource, "origin", origin)
    with mock.patch.object(broker.log, "read", wraps=broker.log.read) as read:
        assert await broker.feed() == ["sent", "sent"]
    assert min(start for (topic, _, start, _), _ in read.call_args_list if topic.endswith("commands")) == 2


@pytest.mark.integration
async def test_a_later_format_is_named(broker):
    await broker.append("journal", ENTRIES[0].to_json(), ENTRIES[1].to_json() | {"format": FORMAT + 1})
    assert (
        f"from offset 1 on: format: this release reads formats 1 to {FORMAT}" in (await ask(broker.queries))["tooNew"]
    )
    assert (await ask(broker.queries, "why", subject="pod/a"))["state"] == "assumed"
