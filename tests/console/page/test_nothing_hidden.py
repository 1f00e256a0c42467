"""What is old, unsent, leaked or off the map is shown as such, in Chromium."""

import asyncio
import contextlib
from dataclasses import replace

import pytest
from playwright.async_api import expect

from deadreckon.console.page.queries import PageQueries
from deadreckon.history.history import History
from deadreckon.history.replay import replay
from deadreckon.history.travel import playback
from tests.console.page.reading import KEEP_MAP_TEXTS, expect_pending, figure, map_texts, type_time_and_wait
from tests.console.page.serving import Growing, at, history_of, recorded, serving, viewing
from tests.core.concerns.provisioning.supplying import audited
from tests.support.pools import bought, joins, pool
from tests.support.story import Story, event, fleet, gone, node, pod, serving as serving_rooms

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

DAY = 86_400


class SlowSavings:
    """Each question about savings waits for a permit."""

    def __init__(self, source):
        self._queries, self.permits = PageQueries(source, "test"), asyncio.Semaphore(0)

    async def ask(self, question, query):
        if question == "savings":
            await self.permits.acquire()
        return await self._queries.ask(question, query)


async def test_savings_and_answers_are_of_the_maps_time_or_say_that_they_are_not(tab):
    busy = [pod(name, 7, on=name) for name in ("a", "b")]
    history = recorded((0, node("a"), node("b"), *busy, pod("huge", 64)), (9, gone(busy[0])))
    with contextlib.closing(Growing(history, 1)) as source:
        async with serving(server := SlowSavings(source)) as url:
            await tab.goto(url)
            server.permits.release()
            await expect(tab.locator("#savings")).to_contain_text("would remove none of 2 nodes")
            await expect(tab.locator("#savings-time")).to_have_text("As of the map's time")
            await tab.locator("#savings summary").click()
            await tab.locator("#pending a").click()
            await expect(tab.locator("#answer")).to_contain_text("At offset 0")
            await expect(tab.locator("#answer-age")).to_be_hidden()
            source.end = 2
            await expect(tab.get_by_text("This answer is 9 s older than the map")).to_be_visible()
            await tab.locator("#again").click()
            await expect(tab.locator("#answer")).to_contain_text("At offset 1")
            await expect(tab.locator("#answer-age")).to_be_hidden()
            await expect(tab.locator("#savings-time")).to_have_text("As of 00:00:00, 9 s before the map")
            await expect(tab.locator("#savings")).to_contain_class("outdated")
            server.permits.release()
            await expect(tab.locator("#savings")).to_contain_text("would remove 1 of 2 nodes")
            await expect(tab.locator("#savings-time")).to_have_text("As of the map's time")
            await expect(tab.locator("#savings details p").first).to_be_visible()


async def test_savings_say_why_a_full_node_can_go_without_a_move(tab):
    history = recorded((0, node("a"), node("b"), pod("p", 7, on="a", terminating=True), pod("q", 7, on="b")))
    async with viewing(history) as url:
        await tab.goto(url)
        await expect(tab.locator("#pointed")).to_contain_text("14 confirmed")
        await expect(tab.locator("#savings")).to_contain_text("remove 1 of 2 nodes, by moving 0 pods")
        await expect(tab.locator("#savings-time")).to_contain_text("1 terminating pod, counted here as gone")


async def test_savings_leave_out_the_entries_that_came_after_the_map():
    history = recorded((0, node("a"), node("b"), busy := pod("p", 7, on="a"), pod("q", 7, on="b")), (9, gone(busy)))
    with contextlib.closing(Growing(history, 1)) as source:
        queries = PageQueries(source, "test")
        await queries.ask("state", {"resource": "cpu"})
        source.end = 2
        assert b"remove none of 2" in (await queries.ask("savings", {"have": 0}))[1]
        assert b"remove 1 of 2" in (await queries.ask("savings", {}))[1]


async def test_a_bind_that_was_never_sent_is_no_load_until_a_repeat_is_sent(tab, monkeypatch):
    monkeypatch.setattr(playback, "_LEAST_UNSAVED", 1)
    history = history_of((0, node("n1"), pod("lost", 4)), (1, pod("web", 1)), (2,), (3,), (100,))
    sent = [each for _, commands in replay(history) for each in commands][1:]
    async with viewing(replace(history, commands=sent.__iter__)) as url:
        await tab.goto(url)
        await expect(figure(tab, "Assumed")).to_have_text("2")
        await type_time_and_wait(tab, "2030-06-01T00:00:02Z")
        await expect(tab.locator("#pointed")).to_have_text("1 node: of 8 cpu, 0 confirmed, 1 assumed, 0 reserved.")
        await expect(figure(tab, "Assumed")).to_have_text("1")
        await expect_pending(tab, {"lost": "bind never sent"})


@pytest.mark.parametrize("has_record", [True, False])
async def test_a_leaked_machine_is_neither_coming_nor_a_purchase(tab, has_record):
    story = audited(Story(pool()), 1, listing=[{"launch": "main-stray", "type": "m", "zone": "a"}])
    history = History("test", story.entries.__iter__)
    if has_record:
        history = replace(history, commands=[each for _, commands in replay(history) for each in commands].__iter__)
    await tab.add_init_script(KEEP_MAP_TEXTS)
    async with viewing(history) as url:
        await tab.goto(url)
        await expect(tab.locator("#pools .line").first).to_have_text("main0 nodes0.15 an hour")
        await expect(tab.locator("#pools")).to_contain_text("perhaps leaked")
        assert "leaked?" in [each["text"] for each in await map_texts(tab)]


async def test_a_bought_node_that_is_not_ready_yet_is_counted_once(tab):
    story = Story(pool(), pod("web", 3)).at(2)
    story.at(3, joins(bought(story)[0], ready=False))
    history = History("test", story.entries.__iter__)
    async with viewing(history) as url:
        await tab.goto(url)
        await expect(tab.locator("#pools .line").first).to_have_text("main1 node0.15 an hour")


async def test_pods_on_missing_nodes_and_scheduling_gates_are_named(tab):
    gated = pod("gated", schedulingGates=[{"name": "example.com/quota"}])
    async with viewing(recorded((0, old := node("old"), pod("web", on="old"), gated), (1, gone(old)))) as url:
        await tab.goto(url)
        await expect(tab.locator("#counts")).to_contain_text("Pods21 on missing nodes")
        await expect(tab.locator("#strays")).to_have_text("default/webIt is bound to old, which is not in the cluster.")
        await expect(tab.locator("#pending")).to_contain_text("scheduling gates: example.com/quota.")


async def test_a_cluster_without_entries_has_no_figures(tab):
    with contextlib.closing(Growing(recorded((0, node("n1"))), 0)) as source:
        async with serving(PageQueries(source, "test")) as url:
            await tab.goto(url)
            await expect(tab.locator("#mode")).to_have_text("No entries")
            await expect(tab.locator("#left")).to_be_hidden()


async def test_a_mouse_that_lies_on_the_feed_does_not_hold_it_for_ever(tab):
    with contextlib.closing(Growing(recorded((0, node("n1"), pod("first")), (1, pod("second"))), 1)) as source:
        async with serving(PageQueries(source, "test")) as url:
            await tab.clock.install()
            await tab.goto(url)
            await tab.locator("#feed li").first.hover()
            source.end = 2
            await expect(figure(tab, "Pods")).to_have_text("2")
            await tab.clock.fast_forward(10_000)
            await expect(tab.locator("#feed li").first).to_contain_text("second")
            await expect(tab.locator("#held")).to_be_hidden()


async def test_a_decision_has_its_day_and_its_subject_and_its_time_can_be_typed(tab):
    verdict = event("check.reported", namespace="shop", workload="cart", version="7", check="smoke", status="failed")
    history = recorded(
        (0, node("n1"), pod("early", 64)),
        (DAY + 60, verdict, fleet("v1", 1), *serving_rooms("duel-a")),
        (DAY + 120, pod("late", 64)),
    )
    assert "room.status" in {each.type for each in history.commands()}
    async with viewing(history) as url:
        await tab.goto(url)
        await expect(tab.locator("#feed time").first).to_have_text("00:02:00")
        await expect(tab.locator("#feed time").last).to_have_text("2030-06-01 00:00:00")
        await expect(tab.locator("#feed")).to_contain_text("Check smoke of shop/cart version 7: failed.")
        await expect(tab.locator("#feed")).not_to_contain_text("room.status")
        await type_time_and_wait(tab, "00:01:00", "2030-06-02T00:01:00Z")
        assert tab.url.endswith(f"time={at(DAY + 60)}")
