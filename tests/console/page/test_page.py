"""The page in headless Chromium, over recorded histories."""

import re
import subprocess

import pytest
from playwright.async_api import expect

from tests.console.page.serving import history_of, recorded, viewing
from tests.history.samples import lines, saved
from tests.support import devices, gangs, volumes
from tests.support.pools import pool, pool_node
from tests.support.programs import DEADRECKON
from tests.support.story import event, fleet, node, pod, serving, stamp

pytestmark = pytest.mark.integration

MARKUP = '<img src=x onerror="window.ran=1"><b>&amp;#?'
CHECKED = {"deadreckon.io/checks": "smoke"}

COLOURS = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const pixels = {};
  for (let at = 0; at < data.length; at += 4) {
    const hex = "#" + [...data.slice(at, at + 3)].map((part) => part.toString(16).padStart(2, "0")).join("");
    if (data[at + 3] === 255) pixels[hex] = (pixels[hex] ?? 0) + 1;
  }
  return pixels;
}"""


async def painted(page, name):
    """The map's pixels in one of the theme's colours."""
    colour = await page.evaluate("name => getComputedStyle(document.body).getPropertyValue(name).trim()", f"--{name}")
    return (await page.locator("#map").evaluate(COLOURS)).get(colour, 0)


async def test_a_stale_model_and_a_silent_launcher_are_shown_with_their_words_as_text(page):
    stuck = event("watcher.heartbeat", problem=MARKUP)
    beats = event("watcher.heartbeat"), event("launcher.heartbeat", node="mac")
    async with viewing(history_of((0, node("mac"), *beats), (40, stuck))) as url:
        await page.goto(url)
        await expect(page.locator("#mode")).to_have_text("Stale")
        await expect(page.locator("#banners")).to_contain_text(f"the watcher has not worked since {stamp(0)}: {MARKUP}")
        await expect(page.locator("#banners")).to_contain_text(f"the launcher of mac has been silent since {stamp(0)}")


async def test_view_shows_every_concern_and_travels_in_time(page, tmp_path):
    mac = node("mac", labels={"deadreckon.io/vm-slots": "1"}, taints=[{"key": "mac", "effect": "NoSchedule"}])
    moments = {
        0: [node("n1", 16), mac, *serving("duel-a"), fleet("v1", 1), pod("vm1", on="mac"), pod("old", 2, on="n1")],
        10: [pod("vm2", on="mac", phase="Pending"), pod("new", 4), pod("held", 2, annotations=CHECKED), fleet("v2", 1)],
        15: [pod("huge", 64)],
        20: [event("acting.paused")],
    }
    file = saved(tmp_path, lines(*({**each, "time": stamp(at)} for at, events in moments.items() for each in events)))
    with subprocess.Popen([DEADRECKON, "view", file, "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE) as view:
        try:
            await page.goto(view.stdout.readline().decode().removeprefix("Web page: ").strip())
            await expect(page.locator("#mode")).to_have_text("Paused")
            await expect(page.locator("#hosts")).to_contain_text("1 of 1 held, 1 waiting")
            await expect(page.locator("#permits")).to_contain_text("default/held")
            await expect(page.locator("#pools-panel")).to_be_hidden()
            await expect(page.locator("#fleets .legend")).to_have_text("v1: 1v2 (current): 0")
            await expect(page.locator("#feed li").first).to_contain_text("pod.unschedulable")
            assert await painted(page, "would") > await painted(page, "assumed") == 0

            await page.locator("#pending a", has_text="huge").click()
            await expect(page.locator("#answer")).to_contain_text("Add a node like n1, but with cpu 64.")
            await page.locator("#slider").fill("250")
            await expect(page.locator("#mode")).to_have_text("Nothing sent")
            await expect(page.locator("#answer")).to_contain_text("there is no pod 'default/huge'")
            await page.reload()
            await expect(page.locator("#clock")).to_have_value(stamp(5))
            await expect(page.locator("#pending")).to_have_text("No pod is pending.")
            assert await painted(page, "would") == 0

            light = await page.locator("#map").evaluate(COLOURS)
            await page.emulate_media(color_scheme="dark")
            await page.locator("#latest").click()
            await expect(page.locator("#mode")).to_have_text("Paused")
            assert await painted(page, "empty") > 0
            assert light.keys() != (await page.locator("#map").evaluate(COLOURS)).keys()
        finally:
            view.terminate()
    assert view.returncode == 0


async def test_preparing_pods_devices_and_gangs_are_shown_and_can_be_asked_about(page):
    gpus = devices.device_class(), devices.gpus("a", 4), *devices.running("run", "a", "gpu-0")
    disk = volumes.storage_class("fast"), volumes.claim("data"), volumes.user("db", "data")
    history = recorded(
        (0, node("a"), node("b"), pod("busy", 6, on="b"), *gpus, *disk, *devices.wanting("infer")),
        (1, *gangs.gang("train", 2, 6)),
        (90, event("clock.ticked")),
    )
    async with viewing(history) as url:
        await page.goto(url)
        await expect(page.locator("#counts")).to_contain_text("Pending2Assumed0Reserved22 preparing")
        await expect(page.locator("#preparing")).to_contain_text('a volume to be provisioned for the claim "data"')
        await expect(page.locator("#pending a")).to_have_text(["default/train-0", "default/train-1"])
        await expect(page.locator("#feed")).to_contain_text("default/data gets a new volume for")
        await page.locator("#map").focus()
        await expect(page.locator("#pointed")).to_contain_text("2 of 4 devices in use. Space is kept for default/train")
        assert await painted(page, "kept") > 0
        await page.locator("#resource").select_option("claimed devices")
        await expect(page.locator("#pointed")).to_contain_text(
            "of 4 claimed devices, 1 confirmed, 0 assumed, 1 reserved"
        )
        await expect(page.locator("#gangs .badge")).to_have_text("blocked")
        await page.locator("#gangs a").click()
        await expect(page.locator("#answer")).to_contain_text("It needs 2 members")


async def test_markup_in_names_stays_text_and_the_keyboard_reaches_everything(page):
    history = history_of(
        (0, event("mode.changed", mode="shadow"), node(MARKUP), node("spare")),
        (1, pod(MARKUP, 64), pod("settled", on=MARKUP)),
    )
    async with viewing(history) as url:
        await page.goto(url)
        await expect(page.locator("#banners")).to_contain_text("Shadow mode")
        await expect(page.locator("#savings")).to_contain_text("would remove 1 of 2 nodes")
        await expect(page.locator("#pending a")).to_have_text(f"default/{MARKUP}")
        await page.locator("#pending a").press("Enter")
        await expect(page.locator("#why-title")).to_have_text(f"Why pod/default/{MARKUP}")
        await expect(page.locator("#answer .headline")).to_contain_text("It is pending")
        await page.keyboard.press("Escape")
        await expect(page.locator("#pending a")).to_be_focused()

        await page.locator("#map").focus()
        await expect(page.locator("#pointed")).to_contain_text(f"{MARKUP}: of 8 cpu, 1 confirmed")
        for key in ("ArrowRight", "Enter"):
            await page.keyboard.press(key)
        await expect(page.locator("#why-title")).to_have_text("Why node/spare")
        await page.keyboard.press("/")
        await page.keyboard.type("settl\n")
        await expect(page.locator("#answer .headline")).to_contain_text(f"It is bound to {MARKUP}.")

        assert await page.locator("main img, main b").count() == 0
        assert await page.evaluate("() => window.ran") is None
        refusal = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
        assert await page.evaluate(refusal) == "TypeError"


async def test_pools_prices_and_coming_nodes_are_shown_and_explained(page):
    history = recorded(
        (0, pool(limits={"cpu": 20}), pool_node("old", "s"), pod("settled", 2, on="old"), pod("web", 3)),
        (5, event("clock.ticked")),
    )
    async with viewing(history) as url:
        await page.goto(url)
        await expect(page.locator("#pools")).to_contain_text("1 node, 1 coming0.23 an hourcpu 6 of 20")
        await expect(page.locator("#pending .badge")).to_have_text("node coming")
        await expect(page.locator("#feed")).to_contain_text("m in a at 0.15 an hour")
        await expect(page.locator("#pointed")).to_contain_text("1 more has not joined")
        assert await painted(page, "reserved") > 0
        await page.locator("#map").focus()
        await expect(page.locator("#pointed")).to_contain_text("s, at 0.08 an hour")
        for key in ("ArrowRight", "Enter"):
            await page.keyboard.press(key)
        await expect(page.locator("#why-title")).to_contain_text("Why launch/main-")
        await page.locator("#answer").get_by_role("link", name="default/web").click()
        await expect(page.locator("#answer .headline")).to_contain_text("A node is coming for it")
        await page.locator("#search").fill("")
        await page.keyboard.type("main\n")
        await expect(page.locator("#answer .headline")).to_have_text(
            "It has 1 node, and 1 on the way, at 0.23 an hour."
        )


async def test_five_thousand_nodes_fit_one_screen_and_each_can_be_clicked(page):
    nodes = [node(f"node-{number:04}") for number in range(5000)]
    async with viewing(recorded((0, *nodes), (1, pod("p", 8)))) as url:
        await page.goto(url)
        await expect(page.locator("#pointed")).to_contain_text("5,000 nodes: of 40,000 cpu, 0 confirmed, 8 assumed")
        box = await page.locator("#map").bounding_box()
        assert box["y"] + box["height"] < 860
        assert await page.locator("*").count() < 300
        await page.locator("#map").click(position={"x": 300, "y": 200})
        await expect(page.locator("#why-title")).to_have_text(re.compile(r"Why node/node-2\d{3}"))
        await page.locator("#filter").fill("node-4999")
        await page.locator("#map").click(position={"x": 20, "y": 20})
        await expect(page.locator("#why-title")).to_have_text("Why node/node-4999")
        await expect(page.locator("#answer .headline")).to_contain_text("It has no pod to move")


async def test_the_page_asks_for_the_read_token_keeps_it_for_the_tab_and_puts_it_in_no_address(page, monkeypatch):
    token = "only/to+read"
    monkeypatch.setenv("DEADRECKON_READ_TOKEN", token)
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    async with viewing(history_of((0, node("n1"), pod("web")))) as url:
        await page.goto(f"{url}/#why=pod/web")
        await expect(page.locator("#banners")).to_contain_text("the server wants a token")
        await page.keyboard.type("wrong\n")
        await expect(page.locator("#banners")).to_contain_text("the server refuses this token")
        await page.keyboard.type(f"{token}\n")
        for _ in ("signed in", "reloaded"):
            await expect(page.locator("#answer")).to_contain_text("n1")
            await expect(page.locator("#mode")).to_have_text("Nothing sent")
            await expect(page.locator("#sign-in")).to_be_hidden()
            await page.reload()
    assert [each for each in (*addresses, page.url) if "only" in each] == []
