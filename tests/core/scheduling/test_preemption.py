from tests.support.story import Story, ask, budget, event, fleet, gone, node, ping, pod, serving


def evicted(story):
    return sorted(story.firsts("pod.evict"))


def test_the_freed_room_is_kept_for_the_preemptor():
    victim = pod("victim", 4, on="n1")
    story = Story(node("n1", 4), victim).at(1, pod("vip", 3, priority=9))
    assert story.sent("pod.unschedulable", name="vip")[0].nominated == "n1"
    story.at(2, pod("victim", 4, on="n1", terminating=True)).at(
        50, gone(victim), pod("squatter", 2, priority=9, created=-9)
    )
    assert story.times("pod.evict") == [1]
    assert story.firsts("pod.bind") == {"vip": 50}


def test_an_eviction_that_shows_no_effect_is_repeated():
    story = Story(node("n1", 4), pod("victim", 4, on="n1"), pod("vip", 3, priority=9)).at(65)
    assert story.times("pod.evict") == [0, 30, 60]


def test_the_lowest_victims_go_first_and_then_the_fewest():
    small = [pod(f"small{i}", 2, on="n1") for i in range(2)]
    nodes = node("n1", 4), node("n2", 4), node("n3", 4)
    story = Story(*nodes, *small, pod("large", 4, on="n2"), pod("senior", 4, on="n3", priority=5))
    assert evicted(story.at(1, pod("vip", 4, priority=9))) == ["large"]
    assert evicted(story.at(2, pod("vip2", 4, priority=9))) == ["large", "small0", "small1"]


def test_a_node_that_was_too_full_for_one_preemptor_serves_the_next_once_it_has_changed():
    peer, lows = pod("peer", 2, on="n1", priority=9), (pod("low1", 2, on="n1"), pod("low2", 4, on="n2"))
    story = Story(node("n1", 4), node("n2", 4), peer, *lows).at(1, pod("vip", 4, priority=9))
    assert evicted(story) == ["low2"]
    assert evicted(story.at(2, gone(peer), pod("vip2", 4, priority=9))) == ["low1", "low2"]


def test_one_large_victim_spares_several_small_ones():
    pods = pod("a-large", 4, on="n1"), pod("b", 2, on="n1"), pod("c", 2, on="n1")
    assert evicted(Story(node("n1"), *pods, pod("vip", 4, priority=9))) == ["a-large"]


def test_budgets_are_respected_where_possible():
    guarded = pod("guarded", 4, on="n1", labels={"app": "db"})
    story = Story(node("n1", 4), node("n2", 4), budget("db", 0, app="db"), guarded, pod("free", 4, on="n2", priority=3))
    story.at(1, pod("vip", 4, priority=9)).at(2, pod("vip2", 4, priority=9))
    assert [(each.name, each.force) for each in story.sent("pod.evict")] == [("free", False), ("guarded", True)]


def test_nobody_is_evicted_in_vain():
    full = node("n1", 4), pod("peer", 2, on="n1", priority=9), pod("low", 2, on="n1")
    assert evicted(Story(*full, pod("too-big", 3, priority=9))) == []
    assert evicted(Story(*full, pod("polite", 2, priority=9, preemptionPolicy="Never"))) == []
    assert evicted(Story(*full, pod("vip", 2, priority=9), placement={"preemption": False})) == []
    assert evicted(Story(*full, pod("unproven", 2, priority=9, annotations={"deadreckon.io/checks": "smoke"}))) == []


def test_preemption_is_tried_again_when_it_becomes_possible():
    peer = pod("peer", 2, on="n1", priority=9)
    story = Story(node("n1", 4), peer, pod("low", 2, on="n1"), pod("vip", 3, priority=9)).at(8, gone(peer))
    assert story.firsts("pod.evict") == {"low": 8}


def test_a_room_is_a_victim_only_when_idle_and_is_then_not_allocated():
    story = Story(node("n1", "500m"), *serving("a", status="occupied"), fleet("v1", 1), pod("vip", "500m", priority=9))
    story.at(20, ping("a")).at(21, ask("r"))
    assert story.firsts("pod.evict") == {"a": 20}
    assert story.times("room.unavailable") == [21]


def test_a_preemptor_takes_other_room_that_appears_first():
    story = Story(node("n1", 4), pod("victim", 4, on="n1"), pod("vip", 3, priority=9)).at(5, node("n2")).at(90)
    assert (story.placed, story.times("pod.evict"), story.cpu("n1")) == ({"vip": "n2"}, [0], 4000)
    assert story.firsts("pod.bind") == {"vip": 5}


def test_a_higher_pod_takes_over_a_lower_ones_nomination():
    low = pod("low", 4, on="n1")
    story = Story(node("n1", 4), low).at(1, pod("middle", 4, priority=5)).at(2, pod("high", 4, priority=9))
    assert (story.at(3, gone(low)).placed, evicted(story)) == ({"high": "n1"}, ["low"])


def test_a_pod_preempts_once_its_checks_pass_whoever_is_ahead_of_it():
    def checked(name, version):
        identity = {"keptn.sh/workload": "api", "keptn.sh/version": version, "deadreckon.io/checks": "smoke"}
        return pod(name, 4, priority=9, annotations=identity, owner="Job/api")

    story = Story(node("n1", 4), pod("low", 4, on="n1"), checked("a", "1"), checked("b", "2"))
    story.at(7, event("check.reported", workload="api", version="2", check="smoke", status="succeeded"))
    assert [(each.preemptor, each.second) for each in story.sent("pod.evict")] == [("default/b", 7)]
