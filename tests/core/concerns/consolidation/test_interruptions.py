import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit
from tests.core.concerns.consolidation.played import Played
from tests.core.explain.asking import why
from tests.support.pools import pool
from tests.support.story import budget, event, fleet, node, ping, room_pod, stamp

NOTICE = event("node.interrupted", node="old")
NO_DISRUPTION = [{"nodes": 0}]


def test_its_pods_are_bought_for_and_evicted_at_once_and_their_successors_use_that_launch():
    played = Played(pool(zones=["a", "b"], budgets=NO_DISRUPTION), nodes={"old": ("m", 2, 2)}, boot=60).run(5)
    played.run(6, NOTICE).run(400, NOTICE)
    [create] = played.bought
    assert (create.second, create.data["type"], create.zone) == (5, "m", "b")
    assert played.story.firsts("pod.evict") == {"old-0": 5, "old-1": 5}
    assert (set(played.story.placed.values()), list(played.nodes)) == ({create.launch}, [create.launch])


def test_pods_that_fit_elsewhere_need_no_launch():
    played = Played(pool(), node("spare"), nodes={"old": ("m", 2, 2)}).run(
        30, event("node.interrupted", launch="main-old")
    )
    assert (played.bought, set(played.story.placed.values()), played.kinds) == ([], {"spare"}, [])


def test_a_pod_that_blocks_runs_to_the_end_and_its_successor_has_a_node_waiting():
    played = Played(pool(), nodes={"old": ("l",)})
    played.run(0, played.add_pod("job", 3, on="old", owner="Job/j"))
    played.run(120, event("node.interrupted", node="old", deadline=stamp(120)))
    assert "to be taken away at 2030-06-01T00:02:00" in why(played.story, "node/old")["headline"]
    played.run(400, *played.remove("old"), *played.restart("job"))
    [create] = played.bought
    assert (played.story.sent("pod.evict"), played.story.firsts("pod.bind")) == ([], {"job.0": 120})
    assert list(played.nodes) == [create.launch]


def test_after_a_false_alarm_the_node_is_opened_and_what_was_bought_goes():
    played = Played(pool(), nodes={"old": ("m",)})
    played.run(0, played.add_pod("job", 4, on="old", owner="Job/j")).run(1200, NOTICE)
    assert (played.story.times("node.uncordon"), list(played.nodes)) == ([720], ["old"])


def test_a_replacement_that_is_on_its_way_is_used():
    played = Played(pool(), nodes={"old": ("xl", 3)}, boot=100).run(70).run(400, NOTICE)
    assert (len(played.bought), played.kinds, played.story.firsts("pod.evict")) == (1, ["m"], {"old-0": 70})


def test_a_launch_that_is_interrupted_before_it_joins_is_made_elsewhere():
    played = Played(pool(zones=["a", "b"]), nodes={}, boot=60)
    played.run(10, played.add_pod("a", 3))
    played.run(100, event("node.interrupted", launch=played.bought[0].launch))
    assert (sorted(each.zone for each in played.bought), played.kinds) == (["a", "b"], ["m"])


def test_a_notice_for_an_unknown_node_or_a_dry_pool_is_only_warned_of():
    played = Played(pool(dryRun=True), node("plain"), nodes={"old": ("m", 4)})
    others = [event("node.interrupted", **each) for each in ({"node": "plain"}, {"node": "x"}, {"launch": "x"})]
    assert {each.type for each in played.run(30, NOTICE, *others).story.commands} == {"object.warn"}
    assert {each.name: each.message.rpartition("because ")[2] for each in played.warnings("InterruptionIgnored")} == {
        "old": "this is a dry run.",
        "plain": "the node is in no known pool.",
    }


def test_a_notice_must_name_a_machine():
    with pytest.raises(BadInput, match="needs a node or a launch"):
        admit(event("node.interrupted", deadline=stamp(0)))


def test_a_notice_that_is_delivered_long_after_its_deadline_evicts_nothing():
    played = Played(pool(), nodes={"old": ("m", 4)}).run(700)
    played.run(800, event("node.interrupted", node="old", deadline=stamp(100)))
    assert (played.story.sent("node.cordon"), len(played.warnings("InterruptionIgnored"))) == ([], 1)


def test_a_notice_spares_a_later_machine_of_the_same_name():
    played = Played(pool(), nodes={"old": ("m", 4)}).run(30, event("node.interrupted", node="old", launch="earlier"))
    assert (played.story.sent("node.cordon"), played.bought) == ([], [])


def test_a_notice_waits_for_the_end_of_a_pause():
    played = Played(pool(), nodes={"old": ("m", 4)}).run(5).run(50, event("acting.paused"), NOTICE)
    assert (played.story.sent("node.cordon"), played.bought, played.story.state["counts"]["interrupted"]) == ([], [], 1)
    played.run(300, event("acting.resumed"))
    assert (played.story.firsts("pod.evict"), played.kinds) == ({"old-0": 50}, ["l"])
    assert played.story.state["counts"]["interrupted"] == 0


def test_an_eviction_that_a_disruption_budget_refuses_is_asked_for_again():
    played = Played(pool(), budget("web", 0, app="web"), nodes={"old": ("m",)})
    played.refuses_evictions = True
    played.run(0, played.add_pod("a", 4, on="old", labels={"app": "web"})).run(100, NOTICE)
    assert len(played.story.sent("pod.evict")) > 1
    assert (played.story.sent("pod.delete"), played.story.sent("node.remove"), len(played.bought)) == ([], [], 1)


def test_an_occupied_room_plays_to_the_end():
    played = Played(pool(), nodes={"old": ("s",)})
    played.run(1, room_pod("r", on="old"), fleet("v1", 1), ping("r", "occupied")).run(8, NOTICE)
    assert list(played.story.firsts("node.cordon", "node")) == ["old"]
    assert (played.story.sent("room.delete", room="r"), played.story.sent("pod.evict")) == ([], [])
    assert len(played.bought) == 1
