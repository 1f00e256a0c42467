import pytest

from tests.core.explain.asking import said, why
from tests.support.rooms import ObedientCluster
from tests.support.story import Story, fleet, gone, node, ping, pod, room_pod, serving

CORDONED = {"unschedulable": True}
UNREACHABLE = {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}


def two_nodes(*events, **policy):
    return Story(node("n1"), node("n2"), *events, **policy)


def deleted(story):
    return list(dict.fromkeys(each.room for each in story.sent("room.delete")))


def starting_on(name):
    return lambda room, version: serving(room, version=version, on=name)


@pytest.mark.parametrize("mark", [CORDONED, {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}])
def test_a_leaving_node_loses_its_idle_rooms_without_a_dip_and_the_others_after_their_match(mark):
    story = two_nodes(*serving("a", "b"), *serving("match", status="occupied"), fleet("v1", 3))
    cluster = ObedientCluster(story, starting_on("n2")).run(10, node("n1", **mark))
    assert deleted(story) == ["a", "b"]
    assert "cordoned or marked for removal. It is replaced after its match" in said(why(story, "room/match"))
    cluster.run(3, ping("match"))
    assert (deleted(story), len(story.sent("room.create"))) == (["a", "b", "match"], 3)
    assert min(each.ready + each.occupied for each in story.sent("fleet.status")) == 3


def test_with_nowhere_else_the_rooms_stay_and_one_replacement_waits():
    story = Story(node("n1"), *serving("a", "b"), fleet("v1", 2))
    cluster = ObedientCluster(story, lambda name, _: [room_pod(name, on=None)])
    cluster.run(200, node("n1", **CORDONED), step=20)
    [replacement] = story.sent("room.create")
    assert (deleted(story), story.sent("fleet.status")[-1].state) == ([], "Stalled")
    assert deleted(cluster.run(1, node("n1")).story) == [replacement.room]


@pytest.mark.parametrize("mark", [CORDONED, UNREACHABLE])
def test_a_replacement_that_lands_on_the_same_node_is_not_replaced_in_turn(mark):
    story = Story(node("n1"), *serving("a"), fleet("v1", 1))
    ObedientCluster(story, starting_on("n1")).run(20, node("n1", **mark))
    assert len(story.sent("room.create")) == 1


def test_a_room_that_was_bound_just_before_the_cordon_is_replaced():
    story = Story(node("n1"), fleet("v1", 1))
    name = story.sent("room.create")[0].room
    story.at(1, room_pod(name, on=None)).at(2, node("n1", **CORDONED)).at(3, *serving(name))
    assert story.times("room.create") == [0, 3]


@pytest.mark.parametrize("loss", [lambda: node("n1", **UNREACHABLE), lambda: gone(node("n1"))])
def test_rooms_that_are_lost_with_their_node_are_not_ready_and_are_all_replaced_at_once(loss):
    story = two_nodes(*serving(*"abcd"), *serving("match", status="occupied"), fleet("v1", 5)).at(1, loss())
    assert (story.sent("fleet.status")[-1].ready, story.times("room.create"), deleted(story)) == (0, [1] * 4, [])
    story.at(2, *serving(*story.firsts("room.create", "room"), on="n2"))
    assert deleted(story) == list("abcd")


def test_a_node_that_comes_back_keeps_its_rooms():
    story = two_nodes(*serving("a"), fleet("v1", 1)).at(1, node("n1", **UNREACHABLE)).at(5, node("n1"))
    assert (deleted(story), story.sent("fleet.status")[-1].ready) == ([story.sent("room.create")[0].room], 1)


def test_a_deletion_that_no_kubelet_can_confirm_does_not_use_up_down_surge():
    story = two_nodes(*serving("z"), *serving("a", "b", on="n2"), fleet("v1", 1))
    assert deleted(story.at(1, node("n1", **UNREACHABLE))) == ["z", "b"]


@pytest.mark.parametrize(
    ("fields", "strategy", "expected"),
    [({}, "pack", ["b", "a"]), ({"scheduling": "pack"}, "spread", ["b", "a"]), ({}, "spread", ["z", "y"])],
)
def test_scaling_down_with_pack_frees_the_node_that_is_nearest_to_empty(fields, strategy, expected):
    fuller = [node("n3"), pod("p", on="n3"), pod("q", on="n3"), *serving("y", on="n3")]
    with_a_match = [*serving("z", on="n2"), *serving("match", status="occupied", on="n2")]
    emptiest = [*serving("a", "b"), pod("agent", on="n1", owner="DaemonSet/agent")]
    story = two_nodes(*fuller, *with_a_match, *emptiest, fleet("v1", 3, **fields), placement={"strategy": strategy})
    assert deleted(ObedientCluster(story).run(4).story) == expected


def test_why_says_that_a_match_is_on_an_unreachable_node():
    story = two_nodes(*serving("match", status="occupied"), fleet("v1", 1)).at(1, node("n1", **UNREACHABLE))
    assert "occupied on a node that is unreachable" in said(why(story, "fleet/duel"))
