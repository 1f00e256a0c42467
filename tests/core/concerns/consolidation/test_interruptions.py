from tests.core.concerns.consolidation.played import Played
from tests.core.explain.asking import why
from tests.support.pools import pool
from tests.support.story import event, node, stamp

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


def test_a_notice_for_an_unknown_node_or_a_dry_pool_changes_nothing():
    played = Played(pool(dryRun=True), node("plain"), nodes={"old": ("m", 4)})
    others = [event("node.interrupted", **each) for each in ({"node": "plain"}, {"node": "x"}, {"launch": "x"})]
    assert {each.type for each in played.run(30, NOTICE, *others).story.commands} <= {"machines.list"}
