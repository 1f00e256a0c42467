"""The page draws the cluster as it was seen, marks what we would do, and its figures agree with their lists."""

import orjson
import pytest
from playwright.async_api import expect

from deadreckon.history.replay import read_history
from tests.console.page.reading import KEEP_MAP_TEXTS, expect_pending, figure, map_texts
from tests.console.page.serving import history_of, recorded, viewing
from tests.support import gangs, volumes
from tests.support.pools import pool, pool_node
from tests.support.story import ask, event, fleet, node, ping, pod, serving

pytestmark = [pytest.mark.integration, pytest.mark.asyncio(loop_scope="module")]

CHECKED = {"deadreckon.io/checks": "smoke"}
SEATS = {"counters": {"players": {"capacity": 10}}, "lists": {"guests": {"capacity": 4}}}


def theirs(name, cpu=1):
    return pod(name, cpu, schedulerName="default-scheduler")


async def test_a_kubectl_dump_is_shown_as_dumped(tab, tmp_path):
    objects = node("n1"), pod("old", 2, on="n1"), pod("ours", 4), pod("huge", 64), theirs("web")
    items = [{"apiVersion": "v1", "kind": each["type"].split(".")[0].title(), **each["data"]} for each in objects]
    (dump := tmp_path / "dump.json").write_bytes(orjson.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    await tab.add_init_script(KEEP_MAP_TEXTS)
    async with viewing(read_history([dump])) as url:
        await tab.goto(url)
        await expect(tab.locator("#mode")).to_have_text("Nothing sent")
        await expect_pending(tab, {"ours": "would bind", "huge": "fits nowhere", "web": "another scheduler's"})
        await expect(tab.locator("#counts")).not_to_contain_text("Assumed")
        await expect(tab.locator("#pointed")).to_have_text("1 node: of 8 cpu, 2 confirmed; we would add 4.")
        assert [each["text"] for each in await map_texts(tab)] == ["n1", "25%"]
        await expect(tab.locator("#feed .badge")).to_have_text(["would do"] * 2)


async def test_a_shadow_shows_every_unbound_pod_as_pending(tab):
    history = recorded((0, event("mode.changed", mode="shadow"), node("n1"), theirs("web", 3), theirs("huge", 64)))
    async with viewing(history) as url:
        await tab.goto(url)
        await expect(tab.locator("#mode")).to_have_text("Shadow")
        await expect_pending(tab, {"web": "would bind", "huge": "fits nowhere"})
        await expect(tab.locator("#pointed")).to_contain_text("0 confirmed; we would add 3.")
        await expect(tab.locator("#feed .badge")).to_have_text(["would do"] * 2)


async def test_no_unsent_purchase_drain_launch_gang_or_room_is_drawn_as_done(tab):
    apart = {"taints": [{"key": "apart", "effect": "NoSchedule"}]}
    mac = node("mac", labels={"deadreckon.io/vm-slots": "2"}, **apart)
    idle = node("idle", labels={"deadreckon.io/consolidate": "true"}, **apart)
    policy = event("policy.changed", consolidation={"quietSeconds": 1, "intervalSeconds": 1, "newNodeSeconds": 0})
    disk = volumes.storage_class("fast"), volumes.claim("data"), volumes.user("db", "data")
    history = history_of(
        (0, policy, node("n1"), mac, idle, pool(), pod("vm", on="mac", phase="Pending"), *disk),
        (1, *serving("duel-a", "duel-b", "duel-c"), fleet("v1", 3), *gangs.gang("train", 2, 1)),
        (2, ask("match"), pod("wide", 12)),
        (3, fleet("v2", 1)),
        (20, event("clock.ticked")),
    )
    await tab.add_init_script(KEEP_MAP_TEXTS)
    async with viewing(history) as url:
        await tab.goto(url)
        would = {"db": "would prepare", "train-0": "would bind", "train-1": "would bind", "wide": "would buy a node"}
        await expect_pending(tab, would)
        await expect(tab.locator("#preparing-panel")).to_be_hidden()
        await expect(tab.locator("#pools")).to_contain_text("0 nodes0.00 an hourwould buy 1 node at 0.66 an hour")
        await expect(figure(tab, "Cost a month")).to_have_text("0.00")
        await expect(tab.locator("#counts")).to_contain_text("Nodes31 we would drain")
        assert {"would buy", "would drain"} <= {each["text"] for each in await map_texts(tab)}
        await expect(figure(tab, "VM slots held")).to_have_text("0 / 2")
        await expect(tab.locator("#hosts")).to_contain_text("0 of 2 held, would launch 1")
        await expect(tab.locator("#gangs")).to_contain_text("would start0 of 2 placed")
        await expect(figure(tab, "Rooms occupied")).to_have_text("0 / 3")
        await expect(tab.locator("#fleets")).to_contain_text("would roll out3 ready, 0 occupied, 1 desired")
        await expect(tab.locator("#fleets .legend li")).to_have_text(["v1: 3", "v2 (current): 0"])


async def test_every_waiting_pod_is_in_a_list_and_the_pending_figure_is_the_length_of_its_own(tab):
    verdict = event("check.reported", namespace="default", workload="bad", version="1", check="smoke", status="failed")
    bad = pod("bad", annotations=CHECKED, labels={"app.kubernetes.io/name": "bad", "app.kubernetes.io/version": "1"})
    gated = pod("gated", annotations=CHECKED, schedulingGates=[{"name": "deadreckon.io/checks"}])
    history = recorded(
        (0, node("n1"), pod("low", 6, on="n1"), verdict, bad, gated, theirs("web"), pod("huge", 64)),
        (1, pod("held", annotations=CHECKED)),
        (2, pod("urgent", 4, priority=1000)),
    )
    async with viewing(history) as url:
        await tab.goto(url)
        badges = {"bad": "rejected by its checks", "gated": "gated", "web": "another scheduler's"}
        await expect_pending(tab, badges | {"huge": "fits nowhere"})
        await expect(figure(tab, "Reserved")).to_have_text("2")
        await expect(tab.locator("#preempting")).to_contain_text("default/urgent1 victim")
        await expect(tab.locator("#permits")).to_contain_text("default/held")


async def test_a_fleet_changed_while_paused_shows_what_is_declared_and_what_its_rooms_hold(tab):
    held = {
        "counters": {"players": {"count": 7, "capacity": 10}},
        "lists": {"guests": {"capacity": 4, "values": ["x"]}},
    }
    history = recorded(
        (0, node("n1"), fleet("v1", 2, **SEATS), *serving("duel-a", "duel-b")),
        (1, ping("duel-a", "occupied", **held), event("acting.paused")),
        (2, fleet("v2", 5, **SEATS)),
    )
    async with viewing(history) as url:
        await tab.goto(f"{url}/#why=fleet/default/duel")
        await expect(tab.locator("#fleets")).to_contain_text("waits to roll out1 ready, 1 occupied, 5 desired")
        await expect(tab.locator("#fleets .legend li")).to_have_text(["v1: 2", "v2 (current): 0"])
        await expect(tab.locator("#answer")).to_contain_text("1 occupied of 5 desired")
        rows = ["Roomplayers (counter)guests (list)", "All rooms7 of 201 of 8", "default/duel-a7 of 101 of 4"]
        await expect(tab.locator(".seats tr")).to_have_text(rows)
        await tab.locator(".seats a").click()
        await expect(tab.locator("#why-title")).to_have_text("Why room/default/duel-a")


async def test_savings_need_no_word_and_each_figure_keeps_one_unit(tab):
    large = node("large", "15890m", has={"memory": "1536Gi"})
    history = recorded((0, pool(), pool_node("idle", "s"), large, pod("web", 8, on="large")))
    async with viewing(history) as url:
        await tab.goto(url)
        figures = [
            "Cost a month58.40of 58.40, 100%",
            "Nodes1of 2, 50%",
            "CPU cores2of 17.89, 11%",
            "Memory8 Giof 1,544 Gi, 0%",
        ]
        await expect(tab.locator("#savings dl > div")).to_have_text(figures)
        await tab.get_by_role("button", name="Details").click()
        await expect(tab.locator("#answer tr", has_text="cpu")).to_have_text("cpu17.8915.89211%")
        await expect(tab.locator("#answer tr", has_text="memory")).to_have_text("memory1,544Gi1,536Gi8Gi0%")


async def test_the_names_of_cloud_nodes_stay_apart_and_nothing_is_wider_than_a_phone(tab):
    names = [
        *(f"ip-10-0-{end}.us-west-2.compute.internal" for end in ("1-23", "12-3", "112-134")),
        *(f"gke-shop-production-default-pool-{end}" for end in ("1a2b3c4d-x7k2", "1a2b3c4d-9fjq", "77aa01fe-x7k2")),
        *(f"aks-{group}-12345678-vmss00000{number}" for group in ("userpool1", "userpool2") for number in (0, 1)),
        *(f"{'w' * 30}{letter}{'w' * 30}" for letter in "ab"),
    ]
    await tab.add_init_script(KEEP_MAP_TEXTS)
    async with viewing(
        recorded((0, *map(node, names), fleet("v1", 1, **SEATS), pod("p" * 200, 64), theirs("web")))
    ) as url:
        for width in (1360, 360):
            await tab.set_viewport_size({"width": width, "height": 800})
            await tab.goto(url)
            await expect(tab.locator("#pointed")).to_contain_text("12 nodes")
            labels = [each for each in await map_texts(tab) if each["isName"]]
            assert len({each["text"] for each in labels}) == len(names)
            assert [each for each in labels if each["width"] > each["space"]] == []
            assert any(each["text"].startswith("ip-10-0-112-134") for each in labels)
            assert await tab.evaluate("() => document.documentElement.scrollWidth") <= width
