"""The time shown reproduces the figures, and every link keeps the cluster and the time."""

from urllib.parse import parse_qsl

import pytest
from playwright.async_api import expect

from deadreckon.console.cli.source import _time_of
from deadreckon.history.replay import read_history
from deadreckon.schemas.base import BadInput
from tests.console.page.reading import figure, go_to, type_time_and_wait
from tests.console.page.serving import at, recorded, viewing
from tests.history.samples import lines, saved
from tests.support.programs import output
from tests.support.story import event, node, pod, stamp

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

ONE_POD_A_SECOND = recorded((0, node("n1")), *((second, pod(f"p{second}", 64)) for second in range(1, 11)))


async def test_the_time_shown_gives_the_same_figures_on_the_page_and_after_until(tab, tmp_path):
    # Three changes within a millisecond.
    moments = {0: node("n1"), 5.0001: pod("a"), 5.0002: pod("b", 64), 5.0003: pod("c"), 9: pod("d")}
    file = saved(tmp_path, lines(*({**each, "time": stamp(second)} for second, each in moments.items())))
    async with viewing(read_history([file])) as url:
        await tab.goto(f"{url}/#time={at(5.0002)}")
        await expect(figure(tab, "Pods")).to_have_text("2")
        shown, figures = await tab.locator("#clock").input_value(), await tab.locator("#counts").text_content()
        assert figures == "Nodes1Pods2Pending21 we would place1 we cannot place yet"
        state = output("state", file, "--until", shown)
        assert "Nodes: 1. Pods: 2 (1 pending" in state
        assert "Pending in the cluster: 2, with the 1 that we would place." in state

        await tab.locator("#latest").click()
        await expect(figure(tab, "Pods")).to_have_text("4")
        await type_time_and_wait(tab, shown)
        await expect(tab.locator("#counts")).to_have_text(figures)

        await type_time_and_wait(tab, "2020-01-01", stamp(0))
        await expect(tab.locator("#banners")).to_contain_text("does not reach 2020-01-01T00:00:00Z. This is its start")
        await go_to(tab, "yesterday")
        assert "Give a time such as" in await tab.locator("#clock").evaluate("field => field.validationMessage")
        await tab.goto(f"{url}/#time=noon")
        await expect(tab.locator("#banners")).to_contain_text('The address gives "noon", which is not a time')


async def test_the_page_and_until_read_a_time_alike(tab):
    def read(text):
        try:
            return _time_of("--until", text)
        except BadInput:
            return None

    good = ["2030-06-01T00:00:05.000001Z", " 2030-06-01 00:00:05 UTC ", "2030-06-01t02:00:05.1234567+02:00"]
    good += ["2030-06-01 00:00", "2030-06-01", "2030-05-31T20:30:00-0330", str(at(5))]
    bad = ["2030-02-30T00:00:00Z", "2030-06-01T25:00:00Z", "1969-12-31T00:00:00Z", "00:00:05", "-5m", "soon"]
    async with viewing(ONE_POD_A_SECOND) as url:
        await tab.goto(url)
        parse = "async texts => texts.map((await import('./static/times.js')).parseTime)"
        assert await tab.evaluate(parse, good + bad) == [*map(read, good), *map(read, bad)]
        assert [text for text in good + bad if read(text) is None] == bad
        await tab.clock.set_fixed_time(at(100) / 1e6)
        assert await tab.evaluate(parse, ["1m30s"]) == [at(10)]


async def test_a_countdown_in_the_past_is_that_of_the_time_shown(tab):
    held = pod("held", annotations={"deadreckon.io/checks": "smoke"})
    async with viewing(recorded((0, node("n1"), held), (20, event("acting.paused")), (50,))) as url:
        await tab.goto(url)
        await expect(tab.locator("#permits .badge")).to_have_text("280 s left, stopped")
        await type_time_and_wait(tab, stamp(7))
        await expect(tab.locator("#permits .badge")).to_have_text("293 s left")


async def test_every_link_keeps_the_cluster_and_time_and_back_and_forward_retrace_each_step(tab):
    async def expect_at(second):
        await expect(tab.locator("#clock")).to_have_value(stamp(second))
        await expect(figure(tab, "Pods")).to_have_text(str(second))

    async with viewing(ONE_POD_A_SECOND) as url:
        await tab.goto(url)
        await expect_at(10)
        await tab.locator("#slider").fill("500")
        await expect_at(5)
        await tab.locator("#pending a").first.click()
        await tab.locator("#earlier").click()
        await expect_at(4)
        for part in ("#answer", "#feed", "#pending"):
            await expect(tab.locator(f"{part} a").first).to_be_visible()
        addresses = await tab.locator("main a").evaluate_all("links => links.map((link) => link.hash.slice(1))")
        assert {(each["cluster"], each["time"]) for each in map(dict, map(parse_qsl, addresses))} == {
            ("test", str(at(4)))
        }

        async with tab.context.expect_page() as opened:
            await tab.locator("#pending a").nth(1).click(modifiers=["ControlOrMeta"])
        other = await opened.value
        await expect(other.locator("#clock")).to_have_value(stamp(4))
        await expect(other.locator("#why-title")).to_have_text("Why pod/default/p2")
        await other.close()

        await tab.go_back()
        await expect_at(5)
        await tab.go_back()
        await expect(tab.locator("#why")).to_be_hidden()
        await tab.go_back()
        await expect_at(10)
        await tab.go_forward()
        await expect_at(5)
