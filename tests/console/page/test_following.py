"""The page while it follows clusters: when the server is silent, and when a cluster is."""

import asyncio
import contextlib
import time
from dataclasses import replace

import pytest
from playwright.async_api import expect

from deadreckon.console.page.queries import PageQueries
from deadreckon.history.travel.sources import HistoryCopy
from deadreckon.schemas.base import SECOND
from tests.console.page.serving import recorded, serving
from tests.support.story import EPOCH, node, pod

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]


class Server:
    """Histories that count as live. It answers only while it is `running`, and refuses while it has a `fault`."""

    def __init__(self, sources):
        self._sources = sources
        self._queries = PageQueries(self, next(iter(sources)))
        self.running, self.fault = asyncio.Event(), b""
        self.running.set()

    async def clusters(self):
        return list(self._sources)

    async def source(self, cluster):
        return self._sources[cluster]

    async def ask(self, question, query):
        await self.running.wait()
        return (503, self.fault) if self.fault else await self._queries.ask(question, query)


@contextlib.asynccontextmanager
async def following(tab, **histories):
    with contextlib.ExitStack() as stack:
        sources = {}
        for name, history in histories.items():
            entries = [replace(each, cluster=name) for each in history.entries()]
            commands = [replace(each, cluster=name) for each in history.commands()]
            copy = HistoryCopy(replace(history, cluster=name, entries=entries.__iter__, commands=commands.__iter__))
            copy.live, sources[name] = True, stack.enter_context(contextlib.closing(copy))
        async with serving(server := Server(sources)) as url:
            await tab.clock.install()
            await tab.goto(url)
            await expect(tab.locator("#mode")).to_have_text("Acting")
            try:
                yield server
            finally:
                server.running.set()


async def test_a_server_that_says_nothing_is_not_called_live(tab):
    async with following(tab, east=recorded((0, node("n1"), pod("p")))) as server:
        await expect(tab.locator("#latest")).to_have_text("Live")
        server.running.clear()
        await tab.clock.fast_forward(6000)
        await expect(tab.locator("#mode")).to_have_text("Not up to date")
        await expect(tab.locator("#latest")).to_have_text("Not live")
        await expect(tab.locator("header .good")).to_have_count(0)
        await expect(tab.locator("#banners")).to_contain_text("What is drawn is from 2030-06-01T00:00:00Z.")
        await tab.clock.fast_forward(200_000)
        await expect(tab.locator("#banners")).to_contain_text("the server does not answer")
        server.running.set()
        await tab.clock.fast_forward(3000)
        await expect(tab.locator("#latest")).to_have_text("Live")
        await expect(tab.locator("#banners")).to_be_empty()


@pytest.mark.parametrize("outage", ["silent", "refusing"])
async def test_in_an_outage_no_cluster_stands_under_the_name_of_another(tab, outage):
    clusters = {name: recorded((0, node(f"{name}-1"), pod(f"{name}-pod", 64))) for name in ("east", "west")}
    async with following(tab, **clusters) as server:
        await tab.locator("#pending a").click()
        await expect(tab.locator("#answer")).to_contain_text("east-1")
        await expect(tab.locator("#savings")).to_contain_text("Consolidation would")
        if outage == "silent":
            server.running.clear()
        else:
            server.fault = b'{"message": "Kafka is away"}'
        await tab.evaluate("() => { location.hash = 'cluster=west&why=pod/default/east-pod' }")
        await expect(tab.locator("#cluster")).to_have_value("west")
        await tab.clock.fast_forward(6000)
        await expect(tab.locator("#mode")).to_have_text("Not up to date")
        await expect(tab).to_have_title("west · deadreckon")
        await expect(tab.locator("#clock")).to_have_value("")
        await expect(tab.locator("main section:visible, #counts:visible")).to_have_id("why")
        await expect(tab.locator("#answer")).not_to_contain_text("east-1")

        server.fault = b""
        server.running.set()
        await tab.clock.fast_forward(3000)
        await expect(tab.locator("#pending a")).to_have_text("default/west-pod")
        await expect(tab.locator("#feed")).not_to_contain_text("east")
        await tab.go_back()
        await expect(tab.locator("#pending a")).to_have_text("default/east-pod")


async def test_a_countdown_runs_on_a_quiet_cluster_and_the_time_field_holds_the_page_still(tab):
    began = round(time.time() - EPOCH / SECOND) - 100
    history = recorded((began, node("n1"), pod("held", annotations={"deadreckon.io/checks": "smoke"})))
    async with following(tab, east=history):
        countdown = tab.locator("#permits .badge")
        first = await countdown.text_content()
        assert 0 < int(first.removesuffix(" s left")) <= 201
        await expect(countdown).not_to_have_text(first)

        await tab.locator("#clock").focus()
        await expect(tab.locator("#banners")).to_contain_text("Held at this time")
        held = await countdown.text_content()
        for _ in range(3):
            await tab.wait_for_event("requestfinished", lambda request: "page/state" in request.url)
        assert await countdown.text_content() == held
        await tab.keyboard.press("Escape")
        await expect(countdown).not_to_have_text(held)
        await expect(tab.locator("#latest")).to_have_text("Live")
