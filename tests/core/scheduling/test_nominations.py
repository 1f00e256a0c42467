import pytest

from tests.core.explain.asking import why
from tests.support.story import Story, answer, event, gone, node, pod

FENCE = "deadreckon.io/preempting"


def theirs(name, cpu=4, on="n1", **fields):
    return pod(name, cpu, on=on, schedulerName="default-scheduler", owner="ReplicaSet/web", **fields)


def vip(name="vip", cpu=4, **fields):
    return pod(name, cpu, priority=9, owner="ReplicaSet/vip", **fields)


def tainted(value, name="n1"):
    return node(name, 4, taints=[{"key": FENCE, "value": value, "effect": "NoSchedule"}])


def fenced(story, name="n1"):
    return tainted(story.sent("node.fence", node=name)[-1].fence, name)


def warnings(story):
    return [(each.code, each.second) for each in story.sent("object.warn")]


def two_full_nodes(**options):
    return Story(node("n1", 4), node("n2", 4), pod("v1", 4, on="n1"), pod("v2", 4, on="n2"), **options).at(1, vip())


def behind_a_fence():
    story = Story(node("n1", 4), theirs("web")).at(1, vip())
    return story.at(2, fenced(story))


def test_a_victim_that_outlasts_its_grace_period_is_no_longer_counted_on():
    story = two_full_nodes().at(5, pod("v1", 4, on="n1", terminating=True, terminationGracePeriodSeconds=100))
    assert "lapses in" in str(why(story, "pod/vip"))
    assert story.at(200).firsts("pod.evict") == {"v1": 1, "v2": 165}
    assert (story.cpu("n1"), warnings(story)) == (4000, [("PreemptionLapsed", 165)])
    story.at(201, gone(pod("v2")), vip("later")).at(2000)
    assert (story.placed, story.state["unbound"]["default/later"]["stage"]) == ({"vip": "n2"}, "stuck")
    assert "does not count on default/v1" in str(why(story, "pod/later"))


def test_under_logic_2_a_nomination_never_lapses():
    assert list(two_full_nodes(logic=2).at(500).firsts("pod.evict")) == ["v1"]


def test_a_nomination_from_before_the_raise_lapses_too():
    story = two_full_nodes(logic=2).at(2, pod("v1", 4, on="n1", terminating=True)).at(3, logic=3).at(200, logic=3)
    assert story.firsts("pod.evict") == {"v1": 1, "v2": 121}


def test_an_eviction_without_effect_lapses_and_is_tried_again_much_later():
    story = two_full_nodes().at(4100)
    assert story.times("pod.evict", name="v1") == [1, 31, 61, 391, 421, 451, 4081]
    assert story.times("pod.evict", name="v2") == [91, 121, 151]


@pytest.mark.parametrize(
    "loss",
    [
        lambda: gone(node("n1")),
        lambda: node("n1", 4, status={"conditions": [{"type": "Ready", "status": "Unknown"}]}),
        lambda: node("n1", 4, unschedulable=True),
    ],
)
def test_a_nomination_lapses_with_its_node(loss):
    assert two_full_nodes().at(7, loss()).firsts("pod.evict") == {"v1": 1, "v2": 7}


def test_stuck_victims_do_not_lead_a_preemptor_through_the_whole_cluster():
    story = Story(*(each for n in range(6) for each in (node(f"n{n}", 4), pod(f"v{n}", 4, on=f"n{n}"))), vip())
    for minute in range(1, 30):
        story.at(60 * minute, *(pod(v, 4, on=f"n{v[1]}", terminating=True) for v in story.firsts("pod.evict")))
    assert len(story.firsts("pod.evict")) == 3


def test_another_schedulers_pod_is_evicted_only_behind_a_fence_that_stays_until_the_preemptor_is_seen_bound():
    story = Story(node("n1", 4), theirs("web")).at(1, vip()).at(40)
    assert (story.times("node.fence"), story.sent("pod.evict")) == ([1, 31], [])
    assert "once that is seen fenced" in str(why(story, "pod/vip"))
    story.at(41, fenced(story)).at(42, gone(theirs("web"))).at(43, answer("succeeded", "vip", "n1"))
    assert (story.times("pod.evict"), story.times("pod.bind"), story.sent("node.unfence")) == ([41], [42], [])
    assert "goes once default/vip is bound" in str(why(story, "node/n1"))
    story.at(44, vip(on="n1")).at(80, node("n1", 4)).at(500)
    assert (story.times("node.unfence"), warnings(story)) == ([44, 74], [])
    assert {each.fence for each in story.sent("node.unfence")} == {story.sent("node.fence")[0].fence}


def test_our_own_pods_need_no_fence_and_see_through_one():
    assert two_full_nodes().sent("node.fence") == []
    assert Story(tainted("7-0"), pod("a")).placed == {"a": "n1"}


def test_victims_are_chosen_afresh_once_the_fence_is_seen():
    story = Story(node("n1", 4), theirs("old", 2), theirs("other", 1)).at(1, vip(cpu=3))
    story.at(2, gone(theirs("old")), theirs("new", 3), fenced(story))
    assert list(story.firsts("pod.evict")) == ["new"]


def test_an_earlier_fence_does_not_count_as_seen():
    story = Story(tainted("earlier"), theirs("web"), vip()).at(10)
    assert (story.times("node.fence"), story.sent("pod.evict")) == ([0], [])


def test_a_fence_that_never_shows_costs_no_pod_and_another_node_is_tried():
    story = Story(node("n1", 4), node("n2", 4), theirs("web"), pod("ours", 4, on="n2", priority=1), vip()).at(70)
    assert (story.firsts("pod.evict"), story.times("node.unfence")) == ({"ours": 60}, [60])
    assert "not seen fenced" in story.sent("object.warn")[0].message


def test_a_fence_that_someone_removes_is_put_back_before_more_is_evicted():
    story = behind_a_fence().at(3, node("n1", 4)).at(50)
    assert (story.times("node.fence"), story.times("pod.evict")) == ([1, 31], [2])


@pytest.mark.parametrize(
    "ending",
    [
        lambda: gone(vip()),
        lambda: vip(terminating=True),
        lambda: node("n2", 4),
        lambda: vip(on="elsewhere"),
        lambda: event("policy.changed", placement={"preemption": False}),
        lambda: event("policy.changed", placement={"schedulerName": "other"}),
        lambda: event("mode.changed", mode="shadow"),
    ],
)
def test_the_fence_goes_when_the_preemption_ends(ending):
    story = behind_a_fence().at(5, ending()).at(6, node("n1", 4)).at(300)
    assert [(each.second, each.shadow) for each in story.sent("node.unfence")] == [(5, False)]
    assert (story.times("node.fence"), story.times("pod.evict")) == ([1], [2])


def test_the_fence_goes_when_the_nomination_lapses():
    assert behind_a_fence().at(100).times("node.unfence") == [92]


def test_a_stray_fence_is_removed_but_not_by_a_shadow():
    story = behind_a_fence()
    assert story.at(5, event("history.lost", reason="test"), fenced(story)).times("node.unfence") == [5]
    shadow = Story(event("mode.changed", mode="shadow"), tainted("7-0")).at(50, event("mode.changed", mode="live"))
    assert [(each.second, each.fence) for each in shadow.sent("node.unfence")] == [(50, "7-0")]


@pytest.mark.parametrize("cpus", [(2, 2), (3, 1), (1, 3)])
def test_two_preemptors_share_a_fence_and_wait_for_each_others_victims(cpus):
    story = Story(node("n1", 4), *(theirs(f"w{n}", 1) for n in range(4))).at(1, vip("a", cpus[0]), vip("b", cpus[1]))
    story.at(2, fenced(story))
    for n in range(4):
        story.at(3 + n, gone(theirs(f"w{n}")))
    story.at(10, vip("a", cpus[0], on="n1")).at(11, vip("b", cpus[1], on="n1"))
    assert (story.times("pod.evict"), story.placed) == ([2] * 4, {"a": "n1", "b": "n1"})
    assert (story.times("node.fence"), story.times("node.unfence"), warnings(story)) == ([1], [11], [])


def test_waiting_for_a_later_preemptors_victim_is_no_failure():
    story = Story(node("n1", 4), pod("v1", 2, on="n1"), pod("v2", 2, on="n1", priority=1))
    story.at(1, vip("a", 2)).at(2, vip("b", 2)).at(3, gone(pod("v1"))).at(4, gone(pod("v2")))
    assert (story.placed, story.times("pod.evict"), warnings(story)) == ({"a": "n1", "b": "n1"}, [1, 2], [])


def refill_for(story, seconds):
    """Its own scheduler puts each victim's replacement straight back, fence or no fence."""
    seen = 0
    for second in range(1, seconds, 5):
        commands, seen, events = story.commands[seen:], len(story.commands), []
        for each in commands:
            if each.type in ("node.fence", "node.unfence"):
                events.append(tainted(each.fence, each.node) if each.type == "node.fence" else node(each.node, 4))
            elif each.type == "pod.evict":
                events += [gone(theirs(each.name)), theirs(f"web-{second}", on=each.node)]
        story.at(second, *events)
    return story


def test_a_node_that_is_refilled_all_the_same_means_backing_off_and_then_giving_up():
    story = refill_for(Story(node("n1", 4), theirs("web"), vip()), 300).at(20_000)
    assert story.times("pod.evict") == [1, 71, 201]
    assert warnings(story) == [("PreemptionRefilled", second) for second in (6, 76, 206)]
    assert story.times("node.unfence") == [6, 76, 206]
    assert "preempts no more" in str(why(story, "pod/vip"))
    assert story.at(20_001, gone(theirs("web-206"))).placed == {"vip": "n1"}


def test_after_a_refill_another_node_is_tried_first():
    story = Story(node("n1", 4), node("n2", 4), theirs("web"), pod("ours", 4, on="n2", priority=1), vip())
    assert refill_for(story, 68).firsts("pod.evict") == {"web": 1, "ours": 66}


def test_failures_are_forgotten_an_hour_after_the_preemptor_has_gone():
    story = refill_for(Story(node("n1", 4), theirs("web"), vip(), placement={"maxFailedPreemptions": 1}), 20)
    assert story.at(30, gone(vip()), vip("next")).at(3670).times("node.fence") == [0, 3666]


def test_a_preemptor_that_the_kubelet_refuses_starts_no_loop_through_its_replacements():
    story = Story(node("n1", 4), pod("v0", 4, on="n1"), vip("p0"))
    for n in range(3):
        refused = vip(f"p{n}", on="n1", phase="Failed")
        refused["data"]["status"]["reason"] = "UnexpectedAdmissionError"
        story.at(200 * n + 2, gone(pod(f"v{n}"))).at(200 * n + 3, refused, pod(f"v{n + 1}", 4, on="n1"))
        story.at(200 * n + 200, vip(f"p{n + 1}"))
    story.at(3000)
    assert sorted(story.firsts("pod.evict")) == ["v0", "v1", "v2"]


def test_a_preemptor_that_runs_clears_its_workloads_failures():
    story = two_full_nodes(placement={"maxFailedPreemptions": 2}).at(2, pod("v1", 4, on="n1", terminating=True))
    story.at(100, gone(pod("v2"))).at(101, vip(on="n2"))
    story.at(102, node("n3", 4), node("n4", 4), pod("v3", 4, on="n3"), pod("v4", 4, on="n4"), vip("second"))
    assert "v4" in story.at(103, pod("v3", 4, on="n3", terminating=True)).at(200).firsts("pod.evict")
