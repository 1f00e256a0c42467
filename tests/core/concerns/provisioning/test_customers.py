"""Plans for rooms, for pods that a plug-in judges, and for another scheduler's pods."""

from tests.core.concerns.provisioning.supplying import all_join, why_not
from tests.core.placement.test_plugins import GOLD, OnePerNode, Tiers, story_with
from tests.support.pools import bought, joins, kind, pool, types_bought
from tests.support.rooms import ObedientCluster
from tests.support.story import Story, ask, fleet, node, ping, pod, room_pod


def test_a_fleet_buys_nodes_for_its_rooms_and_serves_from_them():
    story = Story(pool(), fleet("v1", 8))
    cluster = ObedientCluster(story, start=lambda name, version: [room_pod(name, version, on=None)]).run(20)
    [create] = bought(story)
    cluster.run(1, joins(create, "n1"))
    assert (create.data["type"], list(story.placed.values())) == ("m", ["n1"] * 8)
    cluster.run(1, *(each for name in story.placed for each in (room_pod(name), ping(name))))
    cluster.run(1, ask("match")).run(20, step=10)
    assert story.sent("room.allocate")[0].room in story.placed
    assert (len(bought(story)), len(story.sent("room.create")), story.sent("room.delete")) == (1, 8, [])


def test_a_plugin_that_judges_nodes_chooses_the_type():
    types = [kind("s", 2, 0.1), kind("m", 4, 0.5, **GOLD)]
    story = all_join(story_with(Tiers, pool(types=types), pod("a", **GOLD)).at(5))
    assert (types_bought(story), len(story.placed)) == (["m"], 1)


def test_nothing_is_bought_that_a_plugin_would_refuse():
    story = story_with(Tiers, pool(), pod("a", **GOLD)).at(200)
    assert (bought(story), "plug-in mine" in str(why_not(story, "a"))) == ([], True)


def test_a_plugin_that_counts_neighbours_gets_a_node_for_each_pod():
    story = all_join(story_with(OnePerNode, pool(), *(pod(name, **GOLD) for name in "abc")).at(5)).at(200)
    assert (len(bought(story)), len(set(story.placed.values()))) == (3, 3)


def unschedulable(name, cpu=1):
    seen = pod(name, cpu, schedulerName="default-scheduler")
    seen["data"]["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    return seen


def test_another_schedulers_pod_is_bought_for_once_that_scheduler_gives_up_and_is_never_bound():
    story = Story(pool(buysFor=["default-scheduler"]), pod("a", 4, schedulerName="default-scheduler")).at(5)
    assert bought(story) == []
    all_join(story.at(6, unschedulable("a", 4)).at(10)).at(21, pod("ours", 1)).at(25)
    assert (types_bought(story), story.placed) == (["m", "s"], {})
    assert bought(Story(pool(), unschedulable("a")).at(30)) == []


def test_nothing_is_bought_for_another_schedulers_pod_that_fits_by_our_rules():
    assert bought(Story(pool(buysFor=["default-scheduler"]), node("n1"), unschedulable("a")).at(200)) == []


def test_a_node_that_another_scheduler_does_not_use_is_not_bought_again():
    story = all_join(Story(pool(buysFor=["default-scheduler"]), unschedulable("a")).at(5))
    for second in range(60, 1200, 60):
        story.at(second)
    assert len(bought(story)) == 1
    assert "default-scheduler, did not bind it" in story.sent("object.warn", code="PodsDidNotLand")[0].message


def test_another_schedulers_pods_share_a_node_with_ours_and_only_from_a_pool_that_says_so():
    pools = pool(buysFor=["default-scheduler"]), pool("ours", [kind("l", 8, 0.14)])
    story = all_join(Story(*pools, unschedulable("theirs", 2), pod("a", 2)).at(5))
    [create] = bought(story)
    assert (create.pool, story.placed) == ("main", {"a": create.launch})
    story.at(21, pod("theirs", 2, on=create.launch, schedulerName="default-scheduler")).at(300)
    assert (len(bought(story)), story.sent("object.warn", code="PodsDidNotLand")) == (1, [])
