"""Failures, limits, and nodes that are not what was bought: none of them may buy in a loop."""

import itertools

import pytest

from tests.core.concerns.provisioning.supplying import failed, left, market, stages, warnings
from tests.support.pools import ZONE, bought, joins, kind, pool, pool_node, types_bought
from tests.support.story import Story, gone, node, pod

ONLY_M = [kind("m", 4, 0.15)]
UNKNOWN = [{"key": "surprise", "effect": "NoSchedule"}]


def pods(count):
    return [pod(f"p{i}", 3, owner="ReplicaSet/web") for i in range(count)]


def play(story, until, answer, step=5):
    """Each launch gets its answer at the next step."""
    answered = 0
    for second in range(step, until, step):
        waiting, answered = bought(story)[answered:], len(bought(story))
        story.at(second, *map(answer, waiting))
    return story


def test_a_sold_out_type_is_left_alone_in_its_zone_for_three_minutes():
    story = Story(pool(types=ONLY_M, zones=("a", "b")), pod("a", 3)).at(1)
    offers = market(story).supply.offers()
    for second in (2, 5):
        story.at(second, failed(bought(story)[-1], "NoCapacity")).at(second + 2)
    assert sorted(each.zone for each in bought(story.at(181))) == ["a", "b"]
    assert len(bought(story.at(184))) == 3
    assert market(story).supply.offers() is offers


def test_a_failing_pool_tries_again_at_once_then_slowly_with_few_nodes_until_one_joins():
    story = play(Story(pool(types=ONLY_M), *pods(8)), 60, lambda create: failed(create, "Quota", message="no vCPUs"))
    waves = [each.second for each in bought(story)]
    assert [waves.count(second) for second in sorted(set(waves))] == [8, 8, 3]
    assert waves[8] <= 12
    assert waves[16] >= waves[8] + 30
    assert warnings(story, "LaunchFailed")[1] == (
        "A launch of m in zone a failed, so the pool pauses for 30 s. Quota: no vCPUs"
    )
    story.at(61, pool(types=ONLY_M, provider={"parameters": {"account": "2"}})).at(65)
    assert len(stages(story)) == 3
    assert len(stages(story.at(66, joins(bought(story)[-1])).at(70))) == 7


def test_failures_do_not_walk_up_through_dearer_types():
    types = [kind(f"t{i}", 4, 1 + i) for i in range(8)]
    story = play(Story(pool(types=types), pod("a", 3)), 7200, lambda create: failed(create, "Denied"), step=100)
    assert set(types_bought(story)) == {"t0", "t1", "t2"}
    assert len(bought(story)) < 20


def test_an_offer_that_fails_while_others_join_is_left_alone():
    in_b = [pod(f"b{i}", 4, nodeSelector={ZONE: "b"}) for i in range(2)]
    story = Story(pool(types=ONLY_M, zones=("a", "b")), pod("a", 3, nodeSelector={ZONE: "a"}), *in_b)
    play(story, 60, lambda create: failed(create, "NoSubnet") if create.zone == "a" else joins(create))
    assert [each.zone for each in bought(story)].count("a") == 2
    assert [(key.zone, why.code) for key, why in market(story).supply.shunned().items()] == [("a", "OfferFailing")]


@pytest.mark.parametrize(
    "fields",
    [
        {"limits": {"cpu": "13"}},
        {"limits": {"nodes": 3}},
        {"limits": {"price": 0.45}},
        {"types": [kind("m", 4, 0.15, maxNodes=3)]},
    ],
)
def test_a_limit_counts_each_node_and_launch_once_and_is_used_when_it_frees(fields):
    old = pool_node("old", "m", unschedulable=True)
    story = Story(pool(**{"types": ONLY_M, **fields}), old, *pods(5)).at(2)
    first, second = bought(story)
    story.at(3, joins(first, taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]), joins(second))
    assert len(bought(story.at(20))) == 2
    assert len(bought(story.at(21, gone(old)).at(40))) == 3


def test_a_node_counts_as_its_type_and_one_of_no_known_type_is_priced_by_its_size():
    types = [kind("m", 4, 0.15, {"nvidia.com/gpu": 2}), kind("big", 8, 0.4), kind("huge", 64, 3)]
    story = Story(
        pool(types=types, limits={"nvidia.com/gpu": "8", "price": 1}), pool_node("n1", "m"), pool_node("n2", "l")
    )
    assert (left(story, "nvidia.com/gpu"), left(story, "price")) == (6, 450_000)


def test_launches_in_flight_are_bounded():
    story = Story(pool(types=ONLY_M), *pods(5), provisioning={"maxLaunches": 2}).at(20)
    assert len(bought(story)) == 2
    assert len(bought(story.at(21, *map(joins, bought(story))).at(40))) == 4


def test_a_type_that_turns_out_smaller_is_planned_as_it_is_until_it_is_declared_anew():
    story = Story(pool(), pod("a", 4)).at(1)
    story.at(2, joins(bought(story)[0], cpu=3)).at(70)
    assert types_bought(story) == ["l", "m"]
    assert "cpu 3 instead of 4" in warnings(story, "TypeSmallerThanDeclared")[0]

    def cpu_after(declaration):
        offers = market(story.at(71, declaration)).supply.offers()
        return next(each.allocatable["cpu"] for key, each in offers.items() if key.type == "m")

    assert cpu_after(pool(types=[kind("m", 4, 0.2)])) == 3000
    assert cpu_after(pool(types=[kind("m", 5, 0.2)])) == 5000


def test_a_pod_that_its_smaller_node_cannot_hold_is_planned_for_again_at_once():
    story = Story(pool(), pod("a", 4)).at(1)
    story.at(2, joins(bought(story)[0], cpu=3)).at(5)
    assert (types_bought(story), warnings(story, "PodsDidNotLand")) == (["l", "m"], [])


def test_limits_count_a_type_as_declared_though_one_of_its_nodes_was_smaller():
    story = Story(pool(types=[kind("m", 4, 0.2)], limits={"cpu": "11"}), pod("a", 3)).at(1)
    story.at(2, joins(bought(story)[0], cpu=3)).at(3, pod("b", 3), pod("c", 3)).at(30)
    assert types_bought(story) == ["m", "m"]


@pytest.mark.parametrize(
    ("scheduler", "taints", "obstacle"),
    [("deadreckon", UNKNOWN, "untolerated taint"), ("other", [], "its scheduler, other, did not bind it")],
)
def test_a_node_that_does_not_take_its_pod_is_bought_ever_more_seldom(scheduler, taints, obstacle):
    waiting = pod("a", 3, schedulerName=scheduler)
    waiting["data"]["status"]["conditions"].append(
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    )
    story, made = Story(pool(buysFor=["other"]), waiting), []
    for second in range(20, 1200, 20):
        new = [joins(each, taints=taints) for each in bought(story)[len(made) :]]
        story.at(second, *new, *(gone(each) for each in made[-1:] if not stages(story)))
        made += new
    times = [each.second for each in bought(story)]
    assert [round((later - at) / 60) for at, later in itertools.pairwise(times)] == [3, 4, 6]
    assert obstacle in warnings(story, "PodsDidNotLand")[0]
    assert market(story.at(1201, gone(waiting)).at(9000)).supply.back_offs.rows == {}


def test_pods_that_are_spread_over_zones_keep_their_space_while_a_zone_is_late():
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread = {
        "labels": {"app": "web"},
        "topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": "web"}}}],
    }
    replicas = [pod(f"p{i}", 2, owner="ReplicaSet/web", **spread) for i in range(4)]
    too_small = [node(zone, 1, labels={ZONE: zone}) for zone in "ab"]
    story = Story(pool(types=ONLY_M, zones=("a", "b")), *too_small, *replicas).at(2)
    early, late = bought(story)
    assert stages(story.at(3, joins(early)).at(400))[early.launch] == "ready"
    story.at(401, joins(late)).at(402)
    assert (len(story.placed), len(bought(story)), stages(story)) == (4, 2, {})
