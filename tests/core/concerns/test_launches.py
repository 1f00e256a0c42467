import pytest

from tests.support.story import Story, answer, event, gone, listed, node, pod


def host(name="mac", **labels):
    return node(name, 64, labels={"kubernetes.io/os": "darwin", **labels})


def pinned(name, phase="Pending", **fields):
    return pod(name, on="mac", phase=phase, **fields)


def vm(what, uid):
    return event(f"vm.{what}", uid=uid)


def slots(story):
    counts = story.state["nodes"]["mac"]["vmSlots"]
    return counts["held"], counts["waiting"]


def test_waiters_hold_no_slot_and_go_in_order_of_arrival():
    story = Story(host(), *map(pinned, "zyxw"))
    assert slots(story) == (2, 2)
    story.at(1, vm("stopped", "y"), vm("stopped", "y"), vm("failed", "y"), vm("stopped", "w")).at(2, pinned("y"))
    assert [launch.name for launch in story.sent("vm.launch")] == ["z", "y", "x"]
    assert story.sent("vm.launch")[0].data.items() >= {"image": "app:7", "cpu": 1000, "launcher": False}.items()


def test_pods_seen_before_their_host_keep_their_order():
    story = Story(pinned("c")).at(1, pinned("b"), pinned("a", "Running")).at(2, host())
    assert (story.firsts("vm.launch"), slots(story)) == ({"c": 2}, (2, 1))


@pytest.mark.parametrize(
    "end", [lambda: gone(pinned("a")), lambda: pinned("a", "Succeeded"), lambda: pinned("a", terminating=True)]
)
def test_a_slot_stays_held_until_the_stop_is_answered(end):
    story = Story(host(**{"deadreckon.io/vm-slots": "1"}), pinned("a")).at(5, end(), pod("next")).at(70)
    assert (story.times("vm.stop"), story.placed) == ([5, 35, 65], {})
    assert "1 node(s) had no free VM slot" in story.why_pending("next")
    story.at(71, vm("stopped", "a")).at(200)
    assert (story.times("vm.stop"), story.firsts("pod.bind")) == ([5, 35, 65], {"next": 71})


def test_a_waiter_leaves_without_a_stop_and_one_seen_running_holds_a_slot():
    story = Story(host(), *map(pinned, "abcd")).at(1, gone(pinned("c")), pinned("d", "Running"))
    assert (slots(story), story.sent("vm.stop"), len(story.sent("vm.launch"))) == ((3, 0), [], 2)


def test_daemon_pods_need_no_slot_and_assumed_pods_do():
    story = Story(host(), pinned("agent", owner="DaemonSet/agent"), pinned("a"), pod("p"), pod("q"))
    assert (list(story.firsts("vm.launch")), story.placed) == (["a"], {"p": "mac"})


def test_a_bad_slot_label_warns_once_and_gives_no_new_slots():
    story = Story(host(), pinned("a")).at(1, host(**{"deadreckon.io/vm-slots": "two"}), pinned("b"), pod("p"))
    story.at(2, host(**{"deadreckon.io/vm-slots": "two", "rack": "7"}))
    assert [warning.code for warning in story.sent("object.warn", name="mac")] == ["BadSlotLabel"]
    assert (slots(story), story.placed) == ((1, 1), {})


def test_under_logic_4_any_failures_leave_a_host_out_for_a_growing_time_until_a_launch_succeeds():
    story = Story(host(), logic=4)
    for second, name in enumerate("abc", start=1):
        story.at(second, pinned(name)).at(second, vm("started", name), vm("failed", name))
    story.at(4, pod("p")).at(40, pinned("p")).at(41, vm("failed", "p"), pod("q")).at(200)
    assert "failing VM launches" in story.why_pending("q")
    assert story.firsts("pod.bind") == {"p": 33, "q": 101}
    assert story.times("object.warn", code="LaunchesFailing") == [3, 41]
    story.at(201, pinned("q", "Running"), pinned("r")).at(202, vm("failed", "r"), pod("s"))
    assert story.firsts("pod.bind")["s"] == 202
    assert story.state["nodes"]["mac"]["vmSlots"].items() >= {"launched": 5, "failed": 5}.items()


def test_slots_outlive_their_node_object_until_an_operator_releases_them():
    story = Story(host(), pinned("a"), pinned("b")).at(1, gone(host()), gone(pinned("a")), gone(pinned("b")))
    story.at(2, node("mac", uid="again", labels={"kubernetes.io/os": "darwin"}), pod("p"))
    assert story.at(3, event("host.released", node="mac")).firsts("pod.bind") == {"p": 3}


def test_a_preemptor_waits_for_its_victims_vm_and_evicts_nobody_else():
    story = Story(host(), pinned("a", "Running"), pinned("b", "Running"), pod("vip", priority=9))
    [eviction] = story.sent("pod.evict")
    story.at(1, gone(pinned(eviction.name))).at(20, vm("stopped", eviction.uid))
    assert (len(story.sent("pod.evict")), story.firsts("pod.bind")) == (1, {"vip": 20})


@pytest.mark.parametrize(
    "news",
    [
        lambda: listed("Pod", pod("next")),
        lambda: [gone(pinned("unseen"))],
        lambda: [pinned("unseen", "Succeeded")],
        lambda: [answer("rejected", "unseen", "mac", gone=True)],
    ],
)
def test_a_pod_that_may_have_run_unseen_under_a_kubelet_keeps_its_slot_until_stopped(news):
    lists = *listed("Node", host(**{"deadreckon.io/vm-slots": "1"})), *listed("Pod")
    story = Story(*lists, pod("unseen"), live=True).at(5, pod("next")).at(5, *news()).at(9, vm("stopped", "unseen"))
    assert (story.times("vm.stop"), story.firsts("pod.bind")) == ([5], {"unseen": 0, "next": 9})


def test_after_lost_history_a_kubelets_host_is_given_time_to_stop_what_we_cannot_see():
    story = Story(event("history.lost", reason="retention"), live=True)
    story.at(1, event("barrier.reached", barrier=story.sent("cluster.barrier")[0].barrier))
    assert story.at(2, *listed("Node", host()), *listed("Pod", pod("p"))).at(60).firsts("pod.bind") == {"p": 47}


def test_no_vm_is_evicted_for_a_slot_that_is_already_being_freed():
    story = Story(host(), pinned("a", "Running"), pinned("b", "Running")).at(1, gone(pinned("a")))
    story.at(2, pod("vip", priority=9)).at(9, vm("stopped", "a"))
    assert (story.sent("pod.evict"), story.firsts("pod.bind")) == ([], {"vip": 9})


def test_a_vm_that_ended_before_its_host_was_seen_is_not_launched():
    assert Story(pinned("a"), vm("failed", "a")).at(1, host()).sent("vm.launch") == []


def test_a_pod_reported_on_a_second_node_gives_up_the_first():
    story = Story(host(), node("n1"), pinned("a")).at(1, vm("stopped", "a")).at(2, pod("a", on="n1"))
    story.at(3, *(pod(name, nodeSelector={"kubernetes.io/os": "darwin"}) for name in "pqr"))
    assert story.placed == {"p": "mac", "q": "mac"}


def test_a_pod_that_ends_on_a_second_host_leaves_that_hosts_slots_as_they_were():
    story = Story(host(), host("other"), pinned("a")).at(1, pod("a", on="other", phase="Pending")).at(2, gone(pod("a")))
    assert list(story.at(3, *map(pod, "pqrs")).placed.values()).count("other") == 2
