"""Answers, search and the list of decisions, in Chromium."""

import contextlib

import pytest
import pytest_asyncio
from playwright.async_api import expect

from deadreckon.console.page.queries import PageQueries
from deadreckon.core.explain.answer import Subject
from deadreckon.history.travel import reading_back, recent, timeline
from deadreckon.history.why import explain
from deadreckon.schemas.base import SECOND
from tests.console.page.serving import Growing, Snapshotted, history_of, serving
from tests.support.browser import watched_page
from tests.support.story import gone, node, pod

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
JOBS = 130
OF_STORE = {"namespace": "shop", "owner": "ReplicaSet/store-5d", "labels": {"pod-template-hash": "5d"}}


def story():
    """A pod is placed and preempted, its node goes, and then much else happens."""
    moments = [
        (0, old := node("old", 4)),
        (1, pod("cart", 4, **OF_STORE)),
        (2, cart := pod("cart", 4, on="old", **OF_STORE)),
        (3, pod("urgent", 4, priority=9)),
        (4, gone(cart)),
        (5, urgent := pod("urgent", 4, on="old", priority=9)),
        (
            6,
            gone(urgent),
            gone(old),
            node("older", 500, has={"pods": "500"}),
            pod("cart2", on="older", owner=None),
            pod("huge", 900),
        ),
    ]
    for number in range(JOBS):
        moments += [(10 + number, pod(f"job{number}")), (10.5 + number, pod(f"job{number}", on="older"))]
    return history_of(*moments)


STORY = story()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def url():
    """Like a journal whose head starts from a snapshot, long after the eviction."""
    with pytest.MonkeyPatch.context() as patch, contextlib.closing(Snapshotted(STORY)) as source:
        patch.setattr(timeline, "_LOOK_BACK", -(10**9) * SECOND)
        patch.setattr(timeline, "_MANY_PODS", 0)
        patch.setattr(timeline, "_READ_BACK_SECONDS", 0.005)
        patch.setattr(reading_back, "_FIRST_STRETCH", 10 * SECOND)
        patch.setattr(recent, "_RECENT_ITEMS", 30)
        async with serving(PageQueries(source, "test")) as url:
            yield url


@contextlib.asynccontextmanager
async def growing(page):
    with contextlib.closing(Growing(STORY, 20)) as source:
        async with serving(PageQueries(source, "test")) as url:
            await page.goto(url)
            await expect(page.locator("#feed li").first).to_contain_text("job6")
            yield source


async def test_the_panel_shows_all_that_why_prints_long_after_an_eviction(tab, url):
    for subject in ("pod/shop/cart", "node/old", "deployment/shop/store", "pod/job3"):
        await tab.goto(f"{url}/#why={subject}")
        told = explain(STORY, Subject.parse(subject))
        await expect(tab.locator("#answer .headline")).to_have_text(told.headline)
        await expect(tab.locator("#answer")).to_have_attribute("aria-busy", "false")
        await expect(tab.locator("#answer h3")).to_have_text([section.title for section in told.sections])
        cells = [cell for section in told.sections for row in section.rows for cell in row]
        assert [*filter(None, await tab.locator("#answer td").all_text_contents())] == [*filter(None, cells)]
        notes = [*told.facts["notes"], *(note for section in told.sections for note in section.notes)]
        assert set(notes) <= set(await tab.locator("#answer p").all_text_contents())
        assert any("pod.evict" in cell for cell in cells) == (subject != "pod/job3")


async def test_search_finds_what_is_gone_in_any_namespace_and_an_exact_name_wins(tab, url):
    await tab.goto(url)
    found, box = tab.locator("#found [role=option]"), tab.locator("#search")
    await box.fill("cart")
    await expect(found).to_have_text(["podshop/cartgone", "poddefault/cart2"])
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        await box.press(key)
    await expect(tab.locator("#why-title")).to_have_text("Why pod/default/cart2")
    opened = {
        "cart": "pod/shop/cart",
        "OLD": "node/old",
        "po/cart": "pod/shop/cart",
        "store": "deployment/shop/store",
        "job1": "pod/default/job1",
        "pod/car": "pod/car",
        "urg": "pod/default/urgent",
    }
    for typed, subject in opened.items():
        await box.fill(typed)
        await box.press("Enter")
        await expect(tab.locator("#why-title")).to_have_text(f"Why {subject}")
    await box.fill("nothing")
    await expect(tab.locator("#found")).to_have_text("Nothing has that in its name.")
    await box.press("Escape")
    await expect(tab.locator("#found")).to_be_hidden()
    await expect(tab.locator("#why")).to_be_visible()
    await box.fill("old")
    await found.filter(has_text="older").click()
    await expect(tab.locator("#why-title")).to_have_text("Why node/older")


async def test_decisions_are_filtered_and_paged_back_to_the_start(tab, url):
    await tab.goto(f"{url}/#type=pod.bind")
    pods, rows = tab.locator("#feed .line a"), tab.locator("#feed li")
    binds = ["shop/cart", "default/urgent", *(f"default/job{number}" for number in range(JOBS))][::-1]
    for start in (0, 60, 120):
        await expect(pods).to_have_text(binds[start : start + 60])
        await expect(tab.locator("#feed")).not_to_contain_text("Looking")
        await tab.locator("#older").press("Enter")
    await expect(rows.last).to_have_text("The history starts here.")
    await expect(tab.locator("#older")).to_be_disabled()
    await tab.locator("#newer").click()
    await expect(pods).to_have_text(binds[60:120])

    await tab.locator("#only-type").fill("evict")
    await expect(rows).to_have_text(["'evict' is not a command type; did you mean pod.evict?"])
    await tab.locator("#only-type").fill("")
    await expect(pods.first).to_have_text(binds[0])
    # Without a filter, the first page begins where the replay did.
    await tab.locator("#older").click()
    await expect(tab.locator("#page-number")).to_have_text("page 2")
    await expect(pods).to_have_count(60)
    for field, value in (("namespace", "shop"), ("subject", "deployment/store")):
        await tab.locator(f"#only-{field}").fill(value)
        await tab.locator(f"#only-{field}").press("Enter")
        await tab.reload()
        await expect(tab.locator(f"#only-{field}")).to_have_value(value)
        await expect(tab.locator("#feed .type")).to_have_text(["pod.evict", "pod.bind"])


async def test_escape_returns_the_focus_even_after_a_redraw(tab):
    async with growing(tab) as source:
        # The same node is named in many rows.
        opener = tab.locator("#feed li", has_text="job3").locator("a", has_text="older")
        pending = tab.locator("#pending a", has_text="huge")
        for link, newest in ((opener, "job7"), (pending, "job8")):
            await link.press("Enter")
            await tab.locator("#answer .headline").wait_for()
            await tab.locator("#pending").evaluate("list => list.replaceChildren(...list.cloneNode(true).children)")
            source.end += 2
            await expect(tab.locator("#feed li").first).to_contain_text(newest)
            await tab.keyboard.press("Escape")
            await expect(link).to_be_focused()

        await tab.locator("#feed a", has_text="job3").press("Enter")
        await tab.locator("#answer a").first.press("Enter")
        source.end = 1000
        await expect(tab.locator("#feed li").first).to_contain_text(f"job{JOBS - 1}")
        await tab.keyboard.press("Escape")
        await expect(tab.locator("#feed")).to_be_focused()


async def test_the_feed_holds_still_under_a_mouse_but_goes_on_after_a_tap(tab, shared_browser):
    async with growing(tab) as source:
        await tab.locator("#feed li").first.hover()
        source.end += 2
        await expect(tab.locator("#held")).to_be_visible()
        await tab.locator("#only-type").fill("pod.bind")
        await tab.locator("h1").hover()
        await expect(tab.locator("#feed li").last).to_have_text("The history starts here.")
        # A filtered list is live too.
        source.end += 2
        await expect(tab.locator("#feed .line a")).to_have_count(11)
    async with watched_page(shared_browser, **PHONE) as phone, growing(phone) as source:
        await phone.locator("#feed time").first.tap()
        source.end += 2
        await expect(phone.locator("#feed li").first).to_contain_text("job7")
        await expect(phone.locator("#held")).to_be_hidden()
        assert await phone.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
