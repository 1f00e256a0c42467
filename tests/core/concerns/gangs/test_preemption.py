from tests.support.gangs import KUBERNETES, RACK, REQUIRED, gang, group, member, members, racks, standing, warned
from tests.support.story import Story, budget, gone, node, pod


def evicted(story):
    return sorted(story.firsts("pod.evict"))


def fenced(story, name, cpu=1):
    [*_, fence] = story.sent("node.fence", node=name)
    return node(name, cpu, taints=[{"key": "deadreckon.io/preempting", "value": fence.fence, "effect": "NoSchedule"}])


def test_it_evicts_just_enough_keeps_every_place_and_binds_when_the_last_victim_has_gone():
    low = [pod(f"low{n}", on=f"n{n}", priority=n) for n in range(3)]
    story = Story(*(node(f"n{n}", 1) for n in range(4)), *low, *gang("g", 3, priority=10))
    assert (evicted(story), standing(story, "g")) == (["low0", "low1"], "preempting")
    story.at(5, gone(low[0]), pod("rival", priority=10, preemptionPolicy="Never")).at(9, gone(low[1]))
    assert story.firsts("pod.bind") == dict.fromkeys(["g-0", "g-1", "g-2"], 9)
    assert (len(story.sent("pod.evict")), warned(story)) == (2, [])


def test_it_evicts_nothing_unless_all_of_it_then_fits_in_one_rack():
    pods = [pod("a", on="a0"), pod("high", on="a1", priority=99), pod("b", on="b0")]
    wanted = gang("g", 2, priority=10, annotations={REQUIRED: RACK})
    story = Story(*racks(a=2, b=1), *pods, *wanted).at(30)
    assert evicted(story) == []
    assert evicted(story.at(31, *racks(b=2))) == ["b"]


def test_nothing_is_evicted_unless_min_resources_then_fit():
    events = [node("n1", 2), pod("x", on="n1"), pod("y", on="n1"), member("g", 0, priority=10)]
    assert evicted(Story(*events, group("g", 1, minResources={"cpu": 3}))) == []


def test_one_budget_is_spent_over_all_members():
    web = [pod(f"web{n}", on=f"n{n}", labels={"app": "web"}) for n in range(2)]
    nodes = [node(f"n{n}", 1) for n in range(3)]
    story = Story(
        *nodes, *web, pod("other", on="n2", priority=5), budget("web", 1, app="web"), *gang("g", 2, priority=10)
    )
    assert [(each.name, each.force) for each in story.sent("pod.evict")] == [("web0", False), ("other", False)]


def test_no_victim_goes_until_every_fence_is_seen():
    pods = [pod("ours", on="n0"), *(pod(f"theirs{n}", on=f"n{n}", schedulerName="other") for n in (1, 2))]
    story = Story(*(node(f"n{n}", 1) for n in range(3)), *pods, *gang("g", 3, priority=10))
    assert evicted(story.at(1, fenced(story, "n1"))) == []
    assert story.at(2, fenced(story, "n2")).firsts("pod.evict") == dict.fromkeys(["ours", "theirs1", "theirs2"], 2)
    assert len(story.at(3, *map(gone, pods)).placed) == 3


def test_a_fence_that_is_seen_stays_while_another_node_is_fenced_for_a_new_plan():
    pods = [pod(f"theirs{n}", on=f"n{n}", schedulerName="other") for n in range(3)]
    story = Story(node("n0", 1), lost := node("n1", 1), *pods[:2], *gang("g", 2, priority=10))
    story.at(1, fenced(story, "n0")).at(2, node("n2", 1), pods[2], gone(lost)).at(3)
    assert story.sent("node.unfence", node="n0") == []
    assert story.at(4, fenced(story, "n2")).firsts("pod.evict") == {"theirs0": 4, "theirs2": 4}


def test_evictions_are_repeated_and_a_victim_that_stays_ends_the_whole_nomination():
    low = [pod(f"low{n}", on=f"n{n}") for n in range(2)]
    story = Story(node("n0", 1), node("n1", 1), *low, *gang("g", 2, priority=10), gangs={"holdSeconds": 0})
    story.at(1, gone(low[0]), pod("small")).at(100)
    assert story.times("pod.evict", name="low1") == [0, 30, 60]
    assert (story.firsts("pod.bind"), "PreemptionLapsed" in warned(story)) == ({"small": 90}, True)


def test_space_that_is_refilled_is_not_freed_in_a_loop():
    story = Story(node("n1", 2), low := pod("low0", 2, on="n1"), *gang("g", 2, priority=10))
    for turn in range(1, 12):
        if low["data"]["metadata"]["name"] in evicted(story):
            story.at(turn * 200, gone(low), low := pod(f"low{turn}", 2, on="n1"))
        story.at(turn * 200 + 199)
    assert len(evicted(story)) <= 3


def test_a_lost_member_or_node_ends_the_nomination():
    events = [node("n1", 1), free := node("n2", 1), pod("low", on="n1"), *gang("g", 2, priority=10)]
    for lost in (events[-1], free):
        story = Story(*events).at(1, gone(lost)).at(200)
        assert (story.times("pod.evict"), story.cpu("n1")) == ([0], 1000)


def test_a_running_gangs_member_preempts_alone_and_never_its_own_gang():
    running = [member("g", 0, on="n1"), lost := member("g", 1, on="n3")]
    story = Story(node("n1", 1), node("n2", 1), low := pod("low", on="n2", priority=1), group("g", 2), *running)
    story.at(1, gone(lost), member("g", 2, priority=10)).at(2, gone(low))
    assert (evicted(story), story.placed) == (["low"], {"g-2": "n2"})


def test_a_preemptor_takes_two_other_pods_before_it_breaks_a_gang_and_then_the_smallest():
    nodes = [node("a", 2), node("b", 2), node("rest", 1)]
    large = [group("large", 3), member("large", 0, 2, on="a"), *members("large", 3, "1m", on="rest")[1:]]
    small = [group("small", 2), member("small", 0, 2, on="b"), member("small", 1, "1m", on="rest")]
    urgent = pod("urgent", 2, priority=10)
    assert evicted(Story(*nodes, *large, pod("x", on="b"), pod("y", on="b"), urgent)) == ["x", "y"]
    assert evicted(Story(*nodes, *large, *small, urgent)) == ["small-0"]


def test_on_one_node_a_gangs_member_is_spared_first():
    story = Story(node("n1", 3), *gang("g", 2, on="n1"), pod("a", on="n1"), pod("urgent", priority=10))
    assert evicted(story) == ["a"]


def test_a_group_that_is_disrupted_as_a_whole_loses_every_member():
    whole = group("g", api=KUBERNETES, schedulingPolicy={"gang": {"minCount": 1}}, disruptionMode="PodGroup")
    pods = [pod(name, on=name, schedulingGroup={"podGroupName": "g"}) for name in "ab"]
    story = Story(node("a", 1), node("b", 1), whole, *pods).at(1, pod("urgent", priority=10))
    assert [(each.name, "preemptor" in each.data) for each in story.sent("pod.evict")] == [("a", True), ("b", False)]
