from tests.support.story import Story, node, pod, stamp


def started(name, cpu, on, second, **spec):
    seen = pod(name, cpu, on=on, **spec)
    seen["data"].setdefault("status", {})["startTime"] = stamp(second)
    return seen


def evicted(*pods, cpu=4, logic=3):
    story = Story(node("n1", 4), node("n2", 4), *pods, logic=logic).at(1, pod("vip", cpu, priority=9))
    return sorted(story.firsts("pod.evict"))


def test_a_tie_between_nodes_goes_to_the_victim_that_started_last():
    pods = started("old", 4, "n1", -900), started("young", 4, "n2", -5)
    assert (evicted(*pods), evicted(*pods, logic=2)) == (["young"], ["old"])


def test_a_pod_that_has_yet_to_start_is_the_youngest():
    assert evicted(started("old", 4, "n1", -5), pod("starting", 4, on="n2", phase="Pending")) == ["starting"]


def test_of_several_victims_the_oldest_of_the_highest_counts():
    first = started("a", 2, "n1", -50, priority=1), started("b", 2, "n1", -1)
    second = started("c", 2, "n2", -40, priority=1), started("d", 2, "n2", -900)
    assert evicted(*first, *second) == ["c", "d"]


def test_among_equals_on_a_node_the_longest_running_is_spared():
    pods = started("a", 2, "n1", -5), started("b", 2, "n1", -900), pod("peer", 4, on="n2", priority=9)
    assert (evicted(*pods, cpu=2), evicted(*pods, cpu=2, logic=2)) == (["a"], ["b"])
