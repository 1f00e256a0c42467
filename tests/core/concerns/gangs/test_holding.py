import pytest

from deadreckon.schemas.stored.versions import LOGIC
from tests.support.gangs import RACK, REQUIRED, gang, group, member, members, racks, warned
from tests.support.story import Story, gone, node, pod, stamp


def full(name, count, **fields):
    return [pod(f"{name}-old{n}", on=name, **fields) for n in range(count)]


def ending(name, on, seconds):
    running = pod(name, on=on, activeDeadlineSeconds=seconds, terminationGracePeriodSeconds=0)
    running["data"]["status"]["startTime"] = stamp(0)
    return running


def test_it_holds_only_after_a_minute():
    old = full("n1", 3)
    story = Story(node("n1", 3), *old, *gang("g", 3)).at(59, gone(old[0]), early := pod("early"))
    story.at(61, gone(old[1]), pod("late"))
    assert "kept for a pod group" in story.why_pending("late")
    story.at(62, gone(old[2])).at(63, gone(early))
    assert story.firsts("pod.bind") == {"early": 59, "g-0": 63, "g-1": 63, "g-2": 63}


def test_higher_priorities_and_daemons_pass_and_what_it_does_not_need_is_free():
    story = Story(node("n1", 6), pod("old", 3, on="n1"), node("small", 1), *gang("g", 2, 2)).at(60)
    story.at(61, pod("a"), pod("b"), pod("high", priority=1), pod("daemon", owner="DaemonSet/d"))
    assert (story.placed["a"], sorted(story.placed)) == ("small", ["a", "daemon", "high"])


def test_a_gang_that_would_not_fit_on_emptied_nodes_holds_nothing_and_the_next_does():
    nodes = [node("n1", 4), pod("daemon", on="n1", owner="DaemonSet/d"), old := pod("old", on="n1")]
    assert Story(*nodes, *gang("huge", 4)).at(61, pod("small")).placed == {"small": "n1"}
    story = Story(*nodes, *gang("huge", 4)).at(1, *gang("g", 3)).at(62, pod("small")).at(63, gone(old))
    assert sorted(story.placed) == ["g-0", "g-1", "g-2"]


def test_its_places_follow_the_space_that_comes_free():
    old = [*full("a", 1), *full("b", 1), *full("c", 1)]
    story = Story(*(node(name, 1) for name in "abc"), *old, *gang("g", 2)).at(60)
    story.at(70, gone(old[2]), pod("small")).at(80, gone(old[1]))
    assert sorted(story.placed.items()) == [("g-0", "b"), ("g-1", "c")]


def test_it_holds_in_one_rack_only():
    old = [*full("a0", 1), *full("b0", 1), *full("b1", 1)]
    story = Story(*racks(a=2, b=2, c=1), *old, *gang("g", 2, annotations={REQUIRED: RACK})).at(60)
    story.at(61, gone(old[1]), pod("x"), pod("y"), pod("z"))
    assert sorted(story.placed.values()) == ["b0", "c0"]


def test_it_is_lent_only_to_pods_that_end_in_time():
    story = Story(node("n1", 4), ending("old", "n1", 600), *gang("g", 4)).at(60)
    story.at(
        100,
        pod("short", activeDeadlineSeconds=400),
        pod("labelled", labels={"kueue.x-k8s.io/max-exec-time-seconds": "470"}),
        pod("slow-to-stop", activeDeadlineSeconds=480),
        pod("unknown"),
    )
    assert sorted(story.placed) == ["labelled", "short"]


def test_nothing_is_lent_while_no_end_is_known():
    story = Story(node("n1", 2), *full("n1", 1), *gang("g", 2)).at(61, pod("short", activeDeadlineSeconds=1))
    assert story.placed == {}


def test_a_hold_ends_and_gives_the_next_gang_its_turn():
    nodes = [node("n1", 3), pod("forever", on="n1"), old := pod("old", on="n1")]
    story = Story(*nodes, *gang("a", 3), gangs={"holdSeconds": 100}).at(1, *gang("b", 2)).at(70, gone(old)).at(170)
    assert (story.firsts("pod.bind"), "GangHoldEnded" in warned(story)) == ({"b-0": 160, "b-1": 160}, True)


def test_a_higher_gang_takes_the_hold_over_and_a_deleted_one_lets_it_go():
    story = Story(node("n1", 2), pod("old", on="n1", priority=9), *gang("a", 2))
    story.at(70, *(high := gang("b", 2, priority=5))).at(131, pod("middle", priority=3))
    assert [name for name, each in story.state["gangs"].items() if each["keeps"]] == ["default/b"]
    assert story.at(140, gone(high[1])).firsts("pod.bind") == {"middle": 140}


def test_it_holds_for_min_resources_too():
    old = full("n1", 3)
    story = Story(node("n1", 3), *old, group("g", 1, minResources={"cpu": 3}), member("g", 0)).at(60)
    for number, each in enumerate(old):
        story.at(70 + number, gone(each), pod(f"small{number}"))
    assert story.firsts("pod.bind") == {"g-0": 72}


def test_a_running_gang_holds_at_once_for_a_member_it_needs_and_never_for_others():
    nodes = [node("n1", 2), node("n2", 2), *full("n2", 1), member("g", 0, 2, on="n1")]
    story = Story(*nodes, group("g", 2), lost := member("g", 1, 2, on="n3")).at(1, gone(lost), member("g", 2, 2))
    assert story.at(2, pod("small")).placed == {}
    assert Story(*nodes, group("g", 1), member("g", 2, 2)).at(100, pod("small")).placed == {"small": "n2"}


def test_a_node_with_kept_space_and_a_native_gangs_node_are_not_drained():
    drainable = {"deadreckon.io/consolidate": "true"}
    story = Story(
        node("n1", 2, labels=drainable), node("n2", 2), pod("old", on="n2"), group("g", 2), *members("g", 2, 2)
    )
    assert story.at(2000).sent("node.cordon") == []
    native = group("g", api="scheduling.k8s.io/v1alpha2", schedulingPolicy={"gang": {"minCount": 1}})
    running = pod("a", on="n1", schedulingGroup={"podGroupName": "g"})
    assert Story(node("n1", labels=drainable), node("n2"), native, running).at(400).sent("node.cordon") == []


def test_two_gangs_that_never_fit_do_not_keep_the_space_from_other_pods_by_turns():
    story = Story(node("n1", 2), pod("forever", on="n1"), *gang("a", 2), *gang("b", 2), gangs={"holdSeconds": 100})
    assert story.at(70, pod("small")).at(1000).firsts("pod.bind") == {"small": 160}


@pytest.mark.parametrize(("logic", "bound"), [(6, {}), (LOGIC, {"small": 150})])
def test_nor_do_they_when_a_broken_gang_holds_through_their_rests(logic, bound):
    nodes = [node("n1", 2), pod("forever", on="n1"), node("n2", 1), member("run", 0, on="n2"), group("run", 2)]
    lost, timers = member("run", 1, 2, on="n3"), {"holdSeconds": 100, "holdAfterSeconds": 10}
    story = Story(*nodes, lost, *gang("a", 2), *gang("b", 2), gangs=timers, logic=logic)
    story.at(50, gone(lost), member("run", 2, 2), pod("small")).at(1000)
    assert story.firsts("pod.bind") == bound


def beside_a_holder(**fields):
    """`run` has two of three nodes. `wait` needs them all, and holds the third."""
    running = [member("run", n, on=f"a{n}") for n in range(2)]
    return Story(*racks(a=3), group("run", 2), *running, *gang("wait", 3, **fields)).at(100), running


def test_a_running_gangs_missing_member_passes_a_waiting_gangs_hold_which_goes_on():
    story, running = beside_a_holder()
    story.at(101, gone(running[0]), pod("small"), member("run", 2)).at(105)
    assert story.firsts("pod.bind") == {"run-2": 101}
    assert story.state["gangs"]["default/wait"]["keeps"] == {"purpose": "hold", "nodes": 3}


def test_it_does_not_pass_the_hold_of_a_higher_gang():
    story, running = beside_a_holder(priority=1, preemptionPolicy="Never")
    assert story.at(101, gone(running[0]), member("run", 2)).at(200).placed == {}


def test_running_gangs_hold_side_by_side():
    events, old = [], []
    for name in "ab":
        where = {"nodeSelector": {RACK: name}}
        old += full(f"{name}1", 1)
        events += [group(name, 2), member(name, 0, 2, on=f"{name}0", **where), member(name, 1, 2, **where)]
    story = Story(*racks(2, a=2, b=2), *old, *events).at(1, pod("small")).at(2, *map(gone, old)).at(3)
    assert story.placed == {"a-1": "a1", "b-1": "b1"}
