"""What holds a replacement back or calls it off. Every entry of a story is also a restart."""

import pytest

from deadreckon.schemas.stored.versions import LOGIC
from tests.core.concerns.consolidation.played import Played
from tests.core.concerns.consolidation.test_replacing import OVERSIZED, PROTECTED, priced
from tests.core.concerns.provisioning.supplying import spread
from tests.core.concerns.test_blockers import among, volume
from tests.core.explain.asking import why
from tests.support.pools import kind, pool, pool_node
from tests.support.story import Story, budget, event, fleet, ping, pod, room_pod

WEB = {"labels": {"app": "web"}}
HEADROOM = {"count": 1, "requests": {"cpu": 2}}


def touched(played):
    return [each.type for each in played.story.commands if each.type in ("node.cordon", "pod.evict", "node.remove")]


def test_a_disruption_budget_that_allows_nothing_has_nothing_bought():
    played = Played(pool(), budget("web", 0, app="web"), nodes={"old": ("xl",)})
    played.run(400, played.add_pod("a", 3, on="old", **WEB))
    assert (played.bought, touched(played)) == ([], [])
    assert played.run(600, budget("web", 1, app="web")).kinds == ["m"]


def test_a_disruption_budget_that_closes_during_the_launch_has_the_new_node_given_back():
    played = Played(pool(), budget("web", 1, app="web"), nodes={"old": ("xl",)})
    played.run(70, played.add_pod("a", 3, on="old", **WEB)).run(900, budget("web", 0, app="web"))
    assert (played.kinds, why(played.story, "node/old")["state"]) == (["m", "xl"], "replacing")
    played.run(2400)
    assert (played.kinds, len(played.bought), played.story.sent("pod.evict")) == (["xl"], 1, [])
    assert "no progress for 15 min" in played.warnings("ReplacementFailed")[0].message


@pytest.mark.parametrize(
    "change",
    [
        pool(budgets=[{"nodes": 0}]),
        pool(dryRun=True),
        pool(disruption={"consolidate": "empty"}),
        event("policy.changed", consolidation={"enabled": False}),
        event("policy.changed", consolidation={"dryRun": True}),
    ],
    ids=["budget", "dry pool", "only empty", "disabled", "dry policy"],
)
def test_a_change_of_settings_during_the_launch_has_it_abandoned(change):
    played = Played(pool(), nodes=OVERSIZED, boot=100).run(70)
    assert played.story.state["counts"]["replacing"] == 1
    played.run(600, change)
    assert (played.kinds, len(played.bought), touched(played), played.story.state["counts"]["replacing"]) == (
        ["xl"],
        1,
        [],
        0,
    )


def test_a_pause_holds_a_replacement_however_long_it_lasts():
    played = Played(pool(), nodes=OVERSIZED).run(70).run(9000, event("acting.paused"))
    assert (played.kinds, touched(played)) == (["m", "xl"], [])
    played.run(9100, event("acting.resumed"))
    assert (played.kinds, len(played.bought)) == (["m"], 1)


def test_no_old_node_is_touched_until_every_new_one_is_ready():
    played = Played(pool(), nodes={"old": ("xl", 4, 4, 2)}, boot=None).run(70)
    *early, late = played.bought
    assert touched(played.run(400, *map(played.join, early))) == []
    assert played.run(500, played.join(late)).kinds == ["m", "m", "s"]


def test_one_failed_launch_of_several_gives_all_back():
    played = Played(pool(), nodes={"old": ("xl", 4, 4, 2)}, boot=None).run(70)
    ready, failing, _ = played.bought
    played.run(80, played.join(ready)).run(370, event("node.failed", launch=failing.launch, code="Broken"))
    assert (played.kinds, len(played.bought), played.story.sent("pod.evict")) == (["xl"], 3, [])
    assert len(played.story.firsts("node.abandon", "launch")) == 1


def test_a_new_node_that_is_lost_between_turns_spares_the_other_old_nodes():
    played = Played(pool(types=priced(l=0.2)), nodes=dict.fromkeys("abcd", ("s", 2))).run(82)
    [create] = played.bought
    played.run(300, *played.remove(create.launch))
    assert (played.kinds, played.story.sent("pod.evict")) == (["s"] * 4, [])


def test_a_node_that_is_smaller_than_its_type_says_takes_no_pods_and_is_not_bought_again():
    played, joined = Played(pool(), nodes=OVERSIZED, boot=None), 0
    for second in range(100, 2600, 100):
        fresh, joined = played.bought[joined:], len(played.bought)
        played.run(second, *(played.join(each, cpu=2) for each in fresh))
    assert ([each.data["type"] for each in played.bought], played.story.sent("pod.evict")) == (["m", "l"], [])


def test_a_room_that_is_occupied_during_the_launch_keeps_its_node():
    played = Played(pool(), nodes={"old": ("xl",)}, consolidation={"quietSeconds": 1, "intervalSeconds": 1}, boot=5)
    played.run(4, room_pod("r", on="old"), fleet("v1", 1), ping("r")).run(10, ping("r", "occupied"))
    assert (len(played.bought), played.kinds, touched(played)) == (1, ["xl"], [])


def test_the_node_that_gives_the_headroom_stays():
    played = Played(pool(headroom=HEADROOM), nodes={"full": ("m", 4)}).run(4000)
    assert (played.kinds, len(played.bought), touched(played)) == (["m", "s"], 1, [])


@pytest.mark.parametrize(("scheduler", "is_drained"), [("deadreckon", True), ("default-scheduler", False)])
def test_a_node_stays_if_another_scheduler_would_spread_its_pods_over_the_headroom(scheduler, is_drained):
    declared = pool(types=[kind("s", 2, 0.08)], headroom={"count": 1, "requests": {"cpu": 1}})
    pods = [pod(f"{on}-{n}", "500m", on=on, schedulerName=scheduler) for on in "ab" for n in range(3)]
    story = Story(declared, *(pool_node(name, "s") for name in "abc"), *pods).at(700)
    assert bool(story.sent("node.cordon") + story.sent("node.create")) == is_drained


def test_headroom_is_bought_with_the_replacement():
    played = Played(pool(headroom=HEADROOM), nodes=OVERSIZED).run(4000)
    assert (played.kinds, {each.reason for each in played.bought}) == (["m", "s"], {"to replace old"})


def test_an_empty_node_that_gives_the_headroom_gives_way_to_a_cheaper_one():
    played = Played(pool(headroom=HEADROOM), nodes={"idle": ("xl",)}).run(4000)
    assert (played.kinds, len(played.bought)) == (["s"], 1)


@pytest.mark.parametrize("nodes", [{}, {"idle": ("xl",)}], ids=["top-up", "replacement"])
def test_nodes_that_give_no_headroom_are_removed_and_bought_ever_more_rarely(nodes):
    played, joined = Played(pool(headroom=HEADROOM), nodes=nodes, boot=None), 0
    for second in range(100, 5000, 100):
        fresh, joined = played.bought[joined:], len(played.bought)
        played.run(second, *(played.join(each, cpu=1) for each in fresh))
    assert 1 < len(played.bought) <= 5
    assert played.kinds == [kind for (kind,) in nodes.values()]


def test_a_node_that_is_bought_and_soon_emptied_is_replaced_once_it_has_rested():
    played = Played(pool(), nodes={})
    played.run(30, played.add_pod("a", 7), played.add_pod("b", 1)).run(500, played.end_pod("a"))
    assert [(each.data["type"], each.second // 300) for each in played.bought] == [("l", 0), ("s", 1)]


@pytest.mark.parametrize("zones", ["aaabbb", "aaaab"])
def test_a_spread_does_not_count_the_pods_that_have_yet_to_move_twice(zones):
    # Each new node holds one pod, so a successor has only the kept spaces to choose from.
    played = Played(pool(zones="ab", types=[kind("s", 2, 0.08), kind("xl", 16, 0.66)]), nodes={})
    events = [played.add_node("a", "xl"), played.add_node("b", "xl", zone="b", annotations=PROTECTED)]
    spec = {"owner": "ReplicaSet/web", **spread("web"), **WEB}
    events += [played.add_pod(f"web-{i}", 2, on=zone, **spec) for i, zone in enumerate(zones)]
    played.run(300, *events, played.add_pod("filler", 16 - 2 * zones.count("b"), on="b"))
    assert [each.reason for each in played.bought if not each.reason.startswith("to replace")] == []
    assert (len(played.story.sent("pod.evict")), played.story.sent("pod.unschedulable")) == (zones.count("a"), [])


def test_a_pod_that_is_pending_for_a_moment_does_not_call_off_the_replacement_of_a_new_node():
    played = Played(pool(), nodes={}, boot=60)
    played.run(70, played.add_pod("a", 7), played.add_pod("b", 1)).run(380, played.end_pod("a"))
    assert played.story.state["counts"]["replacing"] == 1
    played.run(400, played.add_pod("huge", 99)).run(600, played.end_pod("huge"))
    assert (played.kinds, len(played.bought)) == (["s"], 2)


@pytest.mark.parametrize("cpus", [(3,), (1, 1)])
def test_no_pod_is_moved_onto_an_empty_node_that_is_about_to_go(cpus):
    played = Played(pool(), nodes={"old": ("l", *cpus), "spare": ("xl", 15)}).run(30)
    played.run(3000, played.end_pod("spare-0"))
    assert played.kinds == ["m" if cpus == (3,) else "s"]
    assert len({each.name for each in played.story.sent("pod.evict")}) == len(cpus)


@pytest.mark.parametrize(
    ("logic", "sold_in", "launches", "left"),
    [(6, "b", 1, ["m", "s"]), (LOGIC, "b", 0, ["s", "s"]), (LOGIC, "a", 1, ["m"])],
)
def test_a_zone_s_last_nodes_are_merged_only_if_its_unused_volume_stays_in_reach(logic, sold_in, launches, left):
    types = [kind("s", 2, 0.1, zones=["a"]), kind("m", 4, 0.12, zones=[sold_in])]
    data = volume("data", among("topology.kubernetes.io/zone", "a"))
    played = Played(pool(zones="ab", types=types), data, nodes={"one": ("s", 2), "two": ("s", 2)}, logic=logic).run(200)
    assert (len(played.bought), played.kinds) == (launches, left)
