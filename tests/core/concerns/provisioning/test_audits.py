"""Machines without a Node, Nodes without a machine, and lists that are wrong or never come."""

import pytest

from deadreckon.schemas import names
from tests.core.concerns.provisioning.supplying import NOT_READY, audited, left, machines, market, stages, warnings
from tests.support.pools import pool, pool_node
from tests.support.story import Story, event, gone, listed, node, pod, stamp

STRAY = {"launch": "main-stray", "type": "m", "zone": "a"}
UNATTENDED = {"placement": {"requireLists": False}}


def abandoned(story):
    return story.firsts("node.abandon", "launch")


def test_a_pool_is_audited_when_declared_and_every_five_minutes_unless_it_is_dry():
    story = audited(Story(pool(), pool("dry", dryRun=True)), 1, 301).at(601)
    assert [(each.pool, each.second) for each in story.sent("machines.list")] == [("main", at) for at in (0, 300, 600)]
    assert story.at(602, pool("dry")).times("machines.list", pool="dry") == [602]


def test_silence_is_warned_of_once_and_a_file_is_asked_once():
    replay, live = Story(pool()).at(2000), Story(pool(), live=True, **UNATTENDED).at(1000)
    assert replay.times("machines.list") == [0]
    assert live.times("machines.list") == [0, 30, 90, 210, 450, 750]
    assert len(warnings(replay, "MachinesNotListed")) == len(warnings(live, "MachinesNotListed")) == 1


def test_a_machine_without_a_node_counts_against_limits_until_its_deletion_is_confirmed():
    story = audited(Story(pool(limits={"cpu": "10"})), 1, listing=[STRAY])
    assert left(story, "cpu") == 6000
    assert "main-stray" in warnings(story, "MachinesFound")[0]
    audited(story, 301, 601, 901, listing=[STRAY])
    assert abandoned(story) == {"main-stray": 901}
    assert left(story, "cpu") == 6000
    story.at(905, event("node.failed", launch="main-stray", code="Abandoned"))
    assert left(story, "cpu") == 10_000
    assert not story.sent("node.create")


def test_a_found_machine_whose_node_comes_is_an_ordinary_node():
    story = audited(Story(pool(limits={"cpu": "10"})), 1, listing=[STRAY]).at(50, pool_node("stray", "m")).at(200)
    assert stages(story) == {}
    assert left(story, "cpu") == 6000


BOOTING = {"key": "booting", "effect": "NoSchedule"}


def unready_node(created, **fields):
    found = pool_node("n1", "m", status=NOT_READY, **fields)
    found["data"]["metadata"]["creationTimestamp"] = stamp(created)
    return found


@pytest.mark.parametrize("unready", [unready_node(-60), unready_node(-9000, taints=[BOOTING])])
def test_a_node_that_never_joins_is_abandoned_though_its_launch_was_forgotten(unready):
    story = audited(Story(pool(startupTaints=[BOOTING], limits={"nodes": 2}), unready), 1, listing=["main-n1"])
    assert left(story, "nodes") == 1
    assert abandoned(audited(story, 301, 601, 901, listing=["main-n1"])) == {"main-n1": 901}
    story.at(905, event("node.failed", launch="main-n1", code="Abandoned"))
    assert stages(audited(story, 906, listing=["main-n1"])) == {}


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([unready_node(-9000)], []),
        ([unready_node(-60, annotations={names.DO_NOT_DISRUPT: "true"})], []),
        ([unready_node(-60), pod("a", on="n1")], []),
        ([unready_node(-60)], [pool_node("n1", "m")]),
    ],
    ids=["old", "marked", "used", "late"],
)
def test_any_other_unready_node_with_a_machine_is_kept(first, later):
    story = audited(Story(pool(), *first), 1, listing=["main-n1"]).at(100, *later)
    assert not abandoned(audited(story, 301, 601, 901, 1201, listing=["main-n1"]))


def test_a_machine_of_unknown_type_counts_as_the_largest():
    story = audited(Story(pool(limits={"cpu": "20", "price": 1})), 1, listing=["main-x"])
    assert (left(story, "cpu"), left(story, "price")) == (4000, 340_000)


def test_a_found_machine_that_is_listed_no_more_is_forgotten():
    story = audited(audited(Story(pool()), 1, listing=[STRAY]), 301)
    assert stages(story) == {"main-stray": "requested"}
    assert stages(audited(story, 601)) == {}
    assert not abandoned(story)


def test_many_strays_are_taken_for_a_wrong_list():
    story = Story(pool(), provisioning={"maxAuditRemovals": 2})
    audited(story, 1, 301, 601, 901, 1201, listing=["a", "b", "c"])
    assert not abandoned(story)
    assert len(warnings(story, "RemovalsWithheld")) == 1


@pytest.mark.parametrize("is_named", [False, True])
def test_the_machine_of_a_node_without_its_labels_is_kept(is_named):
    """It is known by the labels that it had, or by its name."""
    story = Story(pool(limits={"nodes": 1}), *([] if is_named else [pool_node("n1", "m")])).at(0, node("n1"))
    audited(story, 1, 301, 601, 901, 1201, listing=[{"launch": "main-n1", **({"machine": "n1"} if is_named else {})}])
    assert not abandoned(story)
    assert left(story, "nodes") == 0
    assert len(warnings(story, "NodesUnlabelled")) == 1


def test_a_list_from_before_a_removal_adopts_nothing_and_a_later_one_does():
    story = Story(pool(), old := pool_node("n1", "m")).at(1, gone(old))
    assert stages(audited(story, 2, 31, listing=["main-n1"])) == {}
    assert stages(audited(story, 61, 91, listing=["main-n1"])) == {"main-n1": "requested"}


def test_a_late_answer_to_a_create_brings_the_audit_forward():
    story = audited(Story(pool()), 1).at(100, event("node.created", launch="main-0123456789ab"))
    assert story.times("machines.list") == [0, 100]


def test_a_dead_node_is_removed_after_two_different_lists():
    story = Story(pool(), pool_node("dead", "m", status=NOT_READY), pool_node("n2", "m"), pod("a", on="dead"))
    assert not abandoned(audited(story, 1, 2, listing=["main-n2"]))
    assert abandoned(audited(story, 301, listing=["main-n2"])) == {"main-dead": 301}
    assert stages(story.at(302, pool_node("dead", "m"))) == {}, "it came back"
    assert "dead" not in story.model.state.ledger.closed


@pytest.mark.parametrize(
    ("other", "code"), [(pool_node("n2", "m"), "ReadyNodesNotListed"), (pod("a", on="down"), "NodesNotListed")]
)
def test_a_list_that_is_always_empty_removes_nothing(other, code):
    story = audited(Story(pool(), pool_node("down", "m", status=NOT_READY), other), 1, 301, 601)
    assert not abandoned(story)
    assert len(warnings(story, code)) == 1


def test_a_list_is_not_judged_while_nodes_are_being_listed():
    story = Story(pool(), *listed("Node"), live=True, **UNATTENDED)
    story.at(1, event("list.started", kind="Node", list="again", resourceVersion="9"), machines(story, STRAY)).at(30)
    assert stages(story) == {}
    assert story.times("machines.list") == [0, 30]


def test_after_lost_history_a_pool_is_closed_until_a_new_list_or_a_loud_deadline():
    story = Story(pool(), pool("mute"))
    stale = machines(story)
    story.at(10, event("history.lost", reason="a test"), pool(), pool("mute")).at(11, stale)
    assert list(market(story).supply.closed_pools()) == ["main", "mute"]
    assert list(market(audited(story, 12)).supply.closed_pools()) == ["mute"]
    assert market(story.at(130)).supply.closed_pools() == {}
    assert "History was lost" in warnings(story, "MachinesNotListed")[0]
    assert market(story.at(1000, pool("later"))).supply.closed_pools() == {}


def test_a_deleted_pool_is_forgotten_with_its_last_machine():
    story = audited(Story(pool(), last := pool_node("n1", "m"), pod("a", on="n1", owner="")), 1, listing=["main-n1"])
    story.at(2, event("pool.deleted", name="main")).at(3, gone(last))
    assert market(audited(story, 31, listing=["main-n1"])).supply.closed_pools()["main"].code == "PoolDeleted"
    assert market(audited(story, 61)).pools.rows == {}
    assert not [key for _, key in story.at(62).rows if key.startswith(("audit/", "launch_record/"))]


def test_a_node_that_stays_not_ready_is_warned_of_until_it_recovers():
    story = Story(pool(disruption={"consolidate": "never"}), pool_node("n1", "m"))
    story.at(100, pool_node("n1", "m", status=NOT_READY))
    story.at(500, pool_node("n1", "m", status=NOT_READY, labels={"changed": "yes"})).at(23_000)
    story.at(23_001, pool_node("n1", "m")).at(90_000)
    assert story.times("object.warn", code="PaidForButNotReady") == [1000, 22_600]
    assert "0.15 an hour" in story.sent("object.warn", code="PaidForButNotReady")[0].message


def test_a_cordoned_node_is_warned_of_once_it_is_empty():
    story = Story(pool(), pool_node("n1", "m", unschedulable=True), tenant := pod("a", on="n1"))
    story.at(1000, gone(tenant)).at(2000)
    assert story.times("object.warn", code="PaidForButCordoned") == [1800]


@pytest.mark.parametrize(("pods", "expected"), [([pod("late", on="n1")], ["main-n1"]), ([], [])])
def test_a_node_whose_removal_a_pod_holds_up_goes_once_its_machine_has(pods, expected):
    removing = unready_node(-9000, annotations={names.DRAINED: "removing"})
    story = audited(Story(pool(), removing, pool_node("n2", "m"), *pods), 1, 301, 601, listing=["main-n2"])
    assert list(abandoned(story)) == expected
