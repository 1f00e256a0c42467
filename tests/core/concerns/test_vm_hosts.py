import itertools

import pytest

from tests.core.explain.asking import said, why
from tests.support.story import Story, event, gone, node, pod

_names = itertools.count()


def host(name, slots=2, os="darwin", **status):
    labels = {"kubernetes.io/os": os, "deadreckon.io/vm-slots": str(slots), "deadreckon.io/launcher": "true"}
    return node(name, 64, labels=labels, status=status)


def build(name, image, **fields):
    made = pod(name, **{"phase": "Pending", **fields})
    made["data"]["spec"]["containers"][0]["image"] = image
    return made


def launch(story, second, on, image, *outcomes):
    name = f"b{next(_names)}"
    story.at(second, build(name, image, on=on))
    for outcome in outcomes:
        story.at(second, event(f"vm.{outcome}", uid=name))
    return story.at(second, gone(build(name, image, on=on)))


def fail(story, on, *images, at=1):
    for image in images:
        launch(story, at, on, image, "failed")
    return story


def excluded(story):
    return [name for name, each in sorted(story.state["nodes"].items()) if each["vmSlots"]["excluded"]]


def test_a_failed_launch_puts_a_host_last_until_a_vm_starts_there_or_time_passes():
    story = fail(Story(host("a"), host("b")), "a", "typo").at(2, *(build(name, "good") for name in "pqr"))
    assert story.placed == {"p": "b", "q": "b", "r": "a"}
    assert fail(Story(host("a"), host("b")), "a", "typo").at(302, build("p", "good")).placed == {"p": "a"}
    story = launch(fail(Story(host("a"), host("b")), "a", "typo"), 2, "a", "good", "started", "stopped")
    assert story.at(3, build("p", "good")).placed == {"p": "a"}


def test_images_that_start_nowhere_exclude_no_host():
    assert excluded(fail(Story(host("a")), "a", *["typo"] * 40)) == []
    story = Story(host("a"), host("b"))
    for image in ("typo", "tpyo") * 4:
        fail(fail(story, "a", image), "b", image)
    assert (excluded(story), story.sent("object.warn")) == ([], [])


def test_an_image_whose_vms_die_at_once_on_every_host_excludes_none():
    story = Story(host("a"), host("b"))
    for on in "ab" * 5:
        launch(story, 1, on, "panics", "started", "failed")
    assert excluded(story) == []


def test_a_host_where_different_images_fail_is_excluded_for_a_growing_time():
    story = fail(Story(host("a")), "a", "x", "y", "x").at(2, build("p", "x")).at(40, build("p", "x", on="a"))
    story.at(41, event("vm.failed", uid="p"), build("q", "x")).at(200)
    assert story.firsts("pod.bind") == {"p": 31, "q": 101}
    assert story.sent("object.warn")[0].message == (
        "3 VM launches in a row failed, of 2 different images; no pod is placed here for 30 s"
    )


@pytest.mark.parametrize("starts_first", [True, False])
def test_a_host_is_excluded_for_an_image_that_starts_elsewhere(starts_first):
    story = Story(host("a"), host("b"))
    if starts_first:
        launch(story, 1, "b", "xcode", "started", "stopped")
    fail(story, "a", "xcode", "xcode:latest", "xcode")
    if not starts_first:
        assert excluded(story) == []
        launch(story, 1, "b", "xcode", "started", "stopped")
    assert excluded(story) == ["a"]
    assert "though 'xcode:latest' starts on b" in story.sent("object.warn")[0].message


def rebooted_and_building():
    """Host b lost a young VM of the farm's one image, and has started another."""
    story = launch(Story(host("a"), host("b")), 1, "b", "xcode", "started", "failed")
    return story.at(2, build("long", "xcode", on="b")).at(2, event("vm.started", uid="long"))


def test_a_host_that_cannot_start_what_runs_elsewhere_is_excluded_though_it_once_failed_there():
    assert excluded(fail(rebooted_and_building(), "a", *["xcode"] * 3, at=3)) == ["a"]


@pytest.mark.parametrize(
    ("second", "later", "blamed"), [(30, [], []), (70, [], ["a"]), (70, [event("vm.failed", uid="long")], ["a"])]
)
def test_vms_that_die_at_once_are_the_hosts_fault_once_one_has_lasted_elsewhere(second, later, blamed):
    story = rebooted_and_building().at(second, *later)
    for _ in range(3):
        launch(story, second, "a", "xcode", "started", "failed")
    assert excluded(story) == blamed


def test_red_builds_count_for_nothing():
    story = Story(host("a"), host("b"))
    for image in "wxyz":
        story.at(1, build(image, image, on="a")).at(1, event("vm.started", uid=image))
        story.at(1, build(image, image, on="a", phase="Failed"), event("vm.stopped", uid=image))
    assert (story.state["nodes"]["a"]["vmSlots"]["failed"], story.at(2, build("p", "w")).placed) == (0, {"p": "a"})


def test_why_says_when_an_exclusion_ends_and_an_operator_can_lift_it():
    story = fail(Story(host("a")), "a", "x", "y", "z").at(11, build("p", "x"))
    assert "It is excluded for another 20 s." in said(why(story, "node/a"))
    assert "release exclusion NODE" in said(why(story, "pod/p"))
    story.at(12, event("host.readmitted", node="a"))
    assert story.firsts("pod.bind") == {"p": 12}
    assert excluded(fail(story, "a", "y", "z", at=13)) == []


@pytest.mark.parametrize(("cached", "wanted"), [("xcode", "xcode:latest"), ("r:5000/xcode:latest", "r:5000/xcode")])
def test_a_host_that_has_the_image_is_preferred_while_it_has_a_slot(cached, wanted):
    hosts = host("a"), host("b", images=[{"names": ["other:1", cached]}])
    assert Story(*hosts, *(build(name, wanted) for name in "pqr")).placed == {"p": "b", "q": "b", "r": "a"}
    assert Story(*hosts, build("p", "xcode:15")).placed == {"p": "a"}
    assert Story(*hosts).at(1, host("b")).at(2, build("p", wanted)).placed == {"p": "a"}


def test_replicas_that_wait_in_one_line_each_go_to_the_host_with_their_image():
    story = Story(build("p", "x", owner="Job/j"), build("q", "y", owner="Job/j"))
    story.at(1, host("a", images=[{"names": ["y"]}]), host("b", images=[{"names": ["x"]}]))
    assert story.placed == {"p": "b", "q": "a"}


def test_more_than_two_slots_are_warned_of_once_and_only_on_macos():
    story = Story(host("a", 3), host("b", 3, "linux"), host("c")).at(1, host("a", 3, images=[{"names": ["x"]}]))
    assert [(each.name, each.code) for each in story.sent("object.warn")] == [("a", "TooManySlots")]


@pytest.mark.parametrize(("ready", "lost", "launched"), [("True", "ab", "abc"), ("Unknown", "abc", "ab")])
def test_releasing_a_host_ends_the_pods_that_it_lost_and_no_others(ready, lost, launched):
    pods = [build(name, "x", on="h") for name in "abc"]
    story = Story(host("h"), *pods, build("agent", "x", on="h", owner="DaemonSet/agent"))
    story.at(1, host("h", conditions=[{"type": "Ready", "status": ready}]), build("b", "x", on="h", terminating=True))
    story.at(2, event("host.released", node="h"))
    assert (set(story.firsts("pod.abandon")), set(story.firsts("vm.launch"))) == (set(lost), set(launched))
    story.at(40, *(build(name, "x", on="h", phase="Failed") for name in lost)).at(200)
    assert story.times("pod.abandon", name="a") == [2, 32]


def test_releasing_a_host_leaves_the_slot_that_one_of_its_pods_still_holds_elsewhere():
    story = Story(host("a"), host("b"), build("p", "x", on="a")).at(1, build("p", "x", on="b", terminating=True))
    story.at(2, event("host.released", node="b"))
    assert (story.times("pod.abandon"), story.state["nodes"]["a"]["vmSlots"]["held"]) == ([2], 1)
    assert story.at(3, event("vm.stopped", uid="p")).state["nodes"]["a"]["vmSlots"]["held"] == 0


def test_why_leads_with_a_hosts_trouble():
    assert why(fail(Story(host("a")), "a", "x", "y", "z"), "node/a")["headline"].startswith("It gets no pods for now")
    story = Story(host("a"), build("p", "x", on="a")).at(
        1, host("a", conditions=[{"type": "Ready", "status": "Unknown"}])
    )
    assert why(story, "node/a")["headline"].startswith("It is not ready, with 1 VM slot held. If no VM runs there")


def test_why_does_not_show_another_pods_end_as_the_pods_own():
    story = Story(host("a", 1), build("p", "x", on="a"), build("q", "x", on="a"))
    story.at(1, event("vm.stopped", uid="p", reason="red"))
    assert "vm.stopped (of another pod) red" in said(why(story, "pod/q"))
    assert "another pod" not in said(why(story, "pod/p"))


def test_a_silent_launcher_is_said_to_stop_only_its_own_host():
    story = Story(host("a")).at(1, event("launcher.heartbeat", node="a")).at(100)
    assert "No VM starts on a: the launcher of a has been silent" in why(story, "node/a")["notes"][0]
