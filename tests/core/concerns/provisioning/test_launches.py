"""A launch from its order to its end."""

import pytest

from deadreckon.core.concerns.provisioning.concern import Provisioning
from tests.core.concerns.provisioning.supplying import (
    NOT_READY,
    audited,
    created,
    failed,
    left,
    market,
    stages,
    warnings,
)
from tests.support.pools import bought, daemon_set, joins, kind, pool, pool_node
from tests.support.story import Story, event, gone, node, pod

BOOTING = {"key": "booting", "value": "", "effect": "NoSchedule"}
GPU = "nvidia.com/gpu"


def launched(*events, **policy):
    """One node is bought for the pod `a`, at second 1."""
    story = Story(*(events or [pool()]), pod("a", 3), **policy).at(1)
    [create] = bought(story)
    return story, create


def test_a_create_says_what_the_node_must_have_and_what_it_is_for():
    labels = {"kubernetes.io/arch": "arm64"}
    _, create = launched(pool(labels=labels, startupTaints=[BOOTING], provider={"parameters": {"image": "7"}}))
    assert {key: value for key, value in create.labels.items() if key.startswith("kubernetes.io/")} == labels
    assert (create.taints, create.reason) == ([BOOTING], "for default/a")
    assert create.provider == {"parameters": {"image": "7"}}


def test_a_create_is_repeated_unchanged_then_seldom_and_not_once_its_node_is_seen():
    story, create = launched()
    period = story.model.policy.commands.repeat_seconds
    story.at(2, pool(provider={"parameters": {"image": "8"}})).at(2 + 2 * period, created(create))
    story.at(70 + 2 * period, joins(create, status=NOT_READY)).at(800)
    assert story.times("node.create") == [1, 1 + period, 1 + 2 * period, 62 + 2 * period]
    assert {(each.launch, str(each.provider)) for each in story.sent("node.create")} == {(create.launch, "{}")}


def test_a_node_is_ready_only_without_its_start_up_taints_and_with_its_gpus():
    story = Story(pool(types=[kind("m", 4, 1, {GPU: 1})], startupTaints=[BOOTING]), pod("a", wants={GPU: 1})).at(1)
    [create] = bought(story)
    for second, fields in enumerate([{"has": {GPU: 1}}, {"taints": []}, {"has": {GPU: 0}, "taints": []}], 2):
        assert stages(story.at(second, joins(create, **fields))) == {create.launch: "registered"}
    story.at(9, joins(create, has={GPU: 1}, taints=[]))
    assert (stages(story), story.placed) == ({}, {"a": create.launch})


def test_a_launch_that_never_joins_keeps_its_pods_and_its_limit_until_its_machine_is_gone():
    story, create = launched(pool(limits={"cpu": "100"}))
    story.at(2, created(create)).at(1500)
    assert story.firsts("node.abandon", "launch") == {create.launch: 901}
    assert story.sent("node.abandon")[-1].reason == "after 15 min, no Node has registered"
    assert (len(bought(story)), left(story, "cpu"), len(warnings(story, "AbandonUnanswered"))) == (1, 96_000, 1)
    assert len(bought(story.at(1501, failed(create), failed(create)).at(1505))) == 2


def test_a_node_that_comes_too_late_is_closed_until_it_has_gone():
    story, create = launched()
    story.at(902, late := joins(create)).at(903, failed(create)).at(910)
    assert story.placed == {}
    assert story.at(911, gone(late)).model.state.ledger.closed == {}


def test_an_abandoned_node_with_a_pod_on_it_is_kept():
    story, create = launched()
    story.at(902, joins(create), pod("agent", "1m", on=create.launch, owner="DaemonSet/agent"))
    assert stages(story) == {create.launch: "abandoning"}
    story.at(903, pod("theirs", "1m", on=create.launch, schedulerName="other"))
    assert (stages(story), story.placed) == ({}, {"a": create.launch})


def test_pods_keep_a_machine_whose_node_came_without_our_labels():
    story, create = launched()
    story.at(2, created(create, machine="i-1"), node("i-1", 2), pod("theirs", on="i-1")).at(902)
    assert create.launch not in stages(story)
    assert not story.sent("node.abandon")


def test_a_machine_that_is_kept_for_its_pods_counts_against_limits_until_its_node_is_seen():
    story, create = launched(pool(limits={"nodes": 1}))
    story.at(2, created(create, machine="i-1"), pod("theirs", on="i-1")).at(1000)
    assert (left(story, "nodes"), len(story.firsts("node.create", "launch"))) == (0, 1)
    story.at(1001, node("i-1", 4, labels={"deadreckon.io/launch": create.launch, "deadreckon.io/pool": "main"}))
    assert (stages(story.at(1040)), left(story, "nodes"), story.sent("node.abandon")) == ({}, 0, [])


def test_a_launch_that_is_not_needed_waits_a_little_for_other_pods():
    story, create = launched()
    story.at(5, gone(pod("a"))).at(20, pod("b", 3)).at(100, gone(pod("b"))).at(131)
    assert story.firsts("node.abandon", "launch") == {create.launch: 130}
    assert market(story).supply.setbacks.records["main"].outcomes == {"unneeded": 1}


def test_a_launch_is_kept_for_as_long_as_headroom_needs_it():
    story = Story(pool(headroom={"count": 1, "requests": {"cpu": "3"}})).at(100)
    [create] = bought(story)
    assert stages(story) == {create.launch: "requested"}
    assert stages(story.at(101, pool_node("n1", "m")).at(140)) == {create.launch: "abandoning"}


@pytest.mark.parametrize(
    "ending", [gone, lambda seen: event("node.failed", launch=seen["data"]["metadata"]["name"], code="X")]
)
def test_a_launch_whose_registered_node_goes_or_fails_is_abandoned(ending):
    story, create = launched()
    story.at(2, seen := joins(create, status=NOT_READY, taints=[BOOTING])).at(3, ending(seen))
    assert story.times("node.abandon") == [3]


def test_of_two_nodes_with_one_launch_id_the_ready_one_is_taken_and_both_count():
    story, create = launched(pool(limits={"nodes": 5}))
    story.at(2, joins(create, "first", status=NOT_READY, taints=[BOOTING]))
    assert left(story, "nodes") == 4
    story.at(3, joins(create, "second"))
    assert (story.placed, left(story, "nodes"), len(warnings(story, "DuplicateLaunch"))) == ({"a": "second"}, 3, 1)


def test_a_created_machine_that_two_lists_lack_is_abandoned():
    story, create = launched()
    audited(story.at(2, created(create)), 3, 301, 601)
    assert story.firsts("node.abandon", "launch") == {create.launch: 601}


def test_a_found_machine_is_capacity_until_it_is_overdue():
    story = audited(Story(pool()), 1, listing=[{"launch": "main-x", "type": "m"}]).at(2, pod("a", 3)).at(900)
    assert not bought(story)
    assert len(bought(story.at(905))) == 1


@pytest.mark.parametrize(
    ("away", "back"),
    [
        (event("acting.paused"), event("acting.resumed")),
        (event("mode.changed", mode="shadow"), event("mode.changed", mode="live")),
        (pool(dryRun=True), pool()),
    ],
)
def test_a_launch_outlasts_a_spell_in_which_nothing_is_bought(away, back):
    story, create = launched()
    story.at(2, away).at(200, back).at(260).at(261, joins(create))
    assert not [at for at in story.times("node.create") if 2 < at < 200]
    assert (len(bought(story)), story.sent("node.propose"), story.placed) == (1, [], {"a": create.launch})


def test_a_proposal_is_made_once_and_lasts_while_it_has_pods_and_its_pool_is_dry():
    story = Story(pool(dryRun=True), pod("a", 3)).at(2000)
    assert [each.pods for each in story.sent("node.propose")] == [["default/a"]]
    assert stages(story.at(2001, gone(pod("a")))) == {}
    story.at(2002, pod("b", 3)).at(2010, pool()).at(2015)
    assert list(stages(story).values()) == ["requested"]
    assert not story.sent("node.abandon")


def test_the_launches_of_a_deleted_pool_are_abandoned():
    story, create = launched()
    story.at(2, event("pool.deleted", name="main")).at(3, failed(create)).at(200)
    assert (story.times("node.abandon"), len(bought(story)), market(story).pools.rows) == ([2], 1, {})


def test_of_many_launches_that_lose_their_pods_just_enough_stay_for_headroom():
    burst = [pod(f"p{i}", 4, owner="ReplicaSet/web") for i in range(24)]
    story = Story(pool(types=[kind("m", 4, 1)], headroom={"count": 2, "requests": {"cpu": "4"}}), *burst).at(5)
    story.at(6, *map(gone, burst)).at(100)
    assert sorted(stages(story).values()) == ["abandoning"] * 24 + ["requested"] * 2


def test_a_node_is_not_drained_while_it_waits_for_its_daemons():
    story, create = launched(pool(), daemon_set("agent", "100m"))
    provisioning = story.at(2, joins(create)).at(61).model.concern(Provisioning)
    assert provisioning.drain_blocker(create.launch).code == "JustBought"
    story.at(62)
    assert provisioning.drain_blocker(create.launch) is None


def test_a_node_without_its_pools_label_is_a_failure_that_counts_against_limits_meanwhile():
    story, create = launched(pool(limits={"nodes": 1}))
    story.at(2, node("n1", 4, labels={"deadreckon.io/launch": create.launch})).at(900)
    assert (story.placed, left(story, "nodes")) == ({"a": "n1"}, 0)
    assert "lacks the label deadreckon.io/pool=main" in warnings(story.at(901), "LaunchFailed")[0]


@pytest.mark.parametrize("has_landed", [True, False])
def test_a_failed_launch_is_not_deleted_until_the_binds_to_its_node_are_settled(has_landed):
    story, create = launched()
    story.at(2, node("n1", 4, labels={"deadreckon.io/launch": create.launch})).at(1000)
    assert (stages(story), story.sent("node.abandon")) == ({create.launch: "abandoning"}, [])
    story.at(1001, pod("a", 3, on="n1") if has_landed else gone(pod("a", 3))).at(1040)
    assert (bool(stages(story)), bool(story.sent("node.abandon"))) == (not has_landed, not has_landed)
