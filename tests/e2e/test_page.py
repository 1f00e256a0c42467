"""The page of `up --shadow`, and then of `up`, on a real API server. DEADRECKON_SCREENSHOTS names a folder for them."""

import asyncio
import os
import signal

import pytest
from playwright.async_api import expect

from tests.console.page.reading import expect_pending, figure
from tests.support import manifests
from tests.support.browser import chromium, watched_page

pytestmark = pytest.mark.integration

FIRST, SECOND = (f"ip-10-0-{end}.us-west-2.compute.internal" for end in ("1-23", "2-45"))


async def photograph(page, name):
    if folder := os.environ.get("DEADRECKON_SCREENSHOTS"):
        for width, scheme in ((390, "dark"), (390, "light"), (1360, "dark"), (1360, "light")):
            await page.set_viewport_size({"width": width, "height": 860})
            await page.emulate_media(color_scheme=scheme)
            await page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True)


async def test_the_page_agrees_with_the_cluster_in_shadow_and_live_and_notices_a_frozen_server(kube, deployment):
    for name in (FIRST, SECOND):
        kube.create(manifests.node(name, cpu="4"))
    kube.create(manifests.pod("old", "1", nodeName=FIRST))
    kube.create(manifests.pod("ours", "2"))
    kube.create(manifests.pod("huge", "64"))
    kube.create(manifests.pod("theirs", "500m", schedulerName="default-scheduler"))
    shadow = await asyncio.to_thread(deployment.up, "--shadow")
    async with chromium() as browser, watched_page(browser) as page:
        await page.goto(deployment.url)
        await expect(page.locator("#mode")).to_have_text("Shadow")
        await expect_pending(page, {"ours": "would bind", "theirs": "would bind", "huge": "fits nowhere"})
        await expect(page.locator("#pointed")).to_contain_text("1 confirmed; we would add 2.5.")
        await expect(page.locator("#savings")).to_contain_text("Consolidation would")
        await photograph(page, "shadow")

        await asyncio.to_thread(shadow.stop)
        await expect(page.locator("#mode")).to_have_text("Not up to date")
        live = await asyncio.to_thread(deployment.up)
        await expect(page.locator("#mode")).to_have_text("Acting")
        await expect(page.locator("#pointed")).to_contain_text("3 confirmed, 0 assumed")
        await expect_pending(page, {"theirs": "another scheduler's", "huge": "fits nowhere"})
        await photograph(page, "live")

        shown = await page.locator("#clock").input_value()
        kube.create(manifests.pod("later", "64"))
        await expect(figure(page, "Pods")).to_have_text("5")
        broker = deployment.connection.broker
        state = await asyncio.to_thread(deployment.run, "state", "--broker", broker, "--until", shown)
        assert "Nodes: 2. Pods: 4 (1 pending, 0 assumed, 0 reserved)." in state
        assert "Pending in the cluster: 2." in state

        live.process.send_signal(signal.SIGSTOP)
        await expect(page.locator("#mode")).to_have_text("Not up to date")
        await expect(page.locator("#latest")).to_have_text("Not live")
        await photograph(page, "frozen")
