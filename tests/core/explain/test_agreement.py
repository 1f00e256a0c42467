"""The verdict on another scheduler's bind. Where it says that we could not have bound a pod, live mode must not."""

from copy import deepcopy

import pytest

from tests.core.explain.asking import said, why
from tests.support.gangs import RACK, group, member, members
from tests.support.story import Story, event, gone, next_version, node, pod
from tests.support.volumes import bound, claim, storage_class, user

SHADOW = event("mode.changed", mode="shadow")
CHECKED = {"deadreckon.io/checks": "smoke", "app.kubernetes.io/name": "shop", "app.kubernetes.io/version": "v1"}
MAC = {"kubernetes.io/os": "darwin", "deadreckon.io/vm-slots": "1"}


def on(seen, name):
    landed = deepcopy(seen)
    landed["data"]["metadata"]["resourceVersion"] = next_version()
    landed["data"]["spec"]["nodeName"] = name
    return landed


def verdict(story, name="p"):
    found = why(story, f"pod/{name}")["agreement"]
    return found["grade"], found.get("code")


def report_of(status):
    return event("check.reported", workload="shop", version="v1", check="smoke", status=status)


# Each ends with the pod in question.
HANGS = {
    "ChecksPending": lambda: [pod("p", annotations=CHECKED)],
    "CheckFailed": lambda: [report_of("failed"), pod("p", annotations=CHECKED)],
    "ChecksMalformed": lambda: [pod("p", annotations={**CHECKED, "deadreckon.io/checks": "no name"})],
    "Unreadable": lambda: [pod("p", annotations={"deadreckon.io/checks": ",".join(map(str, range(99)))})],
    "Unsupported": lambda: [pod("p", volumes=[{"name": "d", "rbd": {"image": "x"}}])],
    "GroupUnknown": lambda: [member("g", 0)],
    "TooFewMembers": lambda: [group("g", 3), *members("g", 2)],
    "TooFewMembers, for want of space": lambda: [group("g", 3), *members("g", 3, cpu=3)],
    "TooFewMembers, for a peer's check": lambda: [group("g", 2), member("g", 0, annotations=CHECKED), member("g", 1)],
    "ClaimUnbound": lambda: [storage_class("fast"), claim("data"), user("p", "data")],
    "ClaimUnknown": lambda: [user("p", "data")],
    "Unschedulable": lambda: [pod("p", 9)],
    "Unschedulable, for want of a VM slot": lambda: [
        node("a", labels=MAC),
        pod("vm", on="a"),
        pod("p"),
    ],
}


@pytest.mark.parametrize("is_at_once", [False, True], ids=["after our decision", "in the pod's first entry"])
@pytest.mark.parametrize("case", HANGS)
def test_a_pod_that_would_hang_live_is_no_agreement(case, is_at_once):
    events = [node("a"), *HANGS[case]()]
    name = events[-1]["data"]["metadata"]["name"]
    assert name not in Story(*events).at(3600).placed
    landed = on(events[-1], "a")
    story = Story(SHADOW, *events, landed) if is_at_once else Story(SHADOW, *events).at(1, landed)
    assert verdict(story, name) == ("unplaceable", case.partition(",")[0])
    assert "we could not have: " in why(story, f"pod/{name}")["headline"]
    assert verdict(story.at(2, gone(landed)), name)[0] == "unplaceable"


def test_the_rest_of_a_short_gang_is_no_agreement_once_a_member_is_bound():
    first, second = members("g", 2)
    story = Story(SHADOW, node("a"), group("g", 3), first, second).at(1, on(first, "a")).at(5)
    assert story.placed == {"g-1": "a"}
    assert verdict(story.at(6, on(second, "a")), "g-1") == ("unplaceable", "TooFewMembers")


@pytest.mark.parametrize(
    "events",
    [
        lambda: [pod("p")],
        lambda: [report_of("succeeded"), pod("p", annotations=CHECKED)],
        lambda: [group("g", 2), *members("g", 2)],
        lambda: [*bound("data"), user("p", "data")],
    ],
)
@pytest.mark.parametrize("is_at_once", [False, True])
def test_a_pod_that_live_mode_binds_there_is_agreement(events, is_at_once):
    events = [node("a"), *events()]
    name, landed = events[-1]["data"]["metadata"]["name"], on(events[-1], "a")
    assert Story(*events).placed[name] == "a"
    story = Story(SHADOW, *events, landed) if is_at_once else Story(SHADOW, *events).at(1, landed)
    assert why(story, f"pod/{name}")["headline"] == "It is bound to a. We would have chosen the same; another bound it."


def test_a_waiting_pod_and_one_that_came_bound_name_what_shadow_mode_does_not_wait_for():
    story = Story(SHADOW, node("a"), pod("p", annotations=CHECKED), pod("old", on="a", annotations=CHECKED))
    assert why(story, "pod/p")["headline"] == (
        "Shadow mode chose a, but live we would not bind it yet: nobody has reported the success of its check smoke."
    )
    assert "We could not place it now" in said(why(story, "pod/old"))


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        ("a", ("same", None)),
        ("b", ("equal", None)),
        ("busy", ("lower", "Resources")),
        ("shut", ("refused", "NodeCordoned")),
    ],
)
def test_the_real_node_is_graded(real, expected):
    nodes = [node("a"), node("b"), node("busy"), pod("other", 4, on="busy"), node("shut", unschedulable=True)]
    assert verdict(Story(SHADOW, *nodes, pod("p")).at(1, pod("p", on=real))) == expected


def test_our_own_shadow_binds_do_not_count_against_the_real_node():
    story = Story(SHADOW, node("a"), node("b"), pod("p", 6), pod("q", 6))
    assert story.placed == {"p": "a", "q": "b"}
    story.at(1, pod("p", 6, on="b")).at(2, pod("q", 6, on="a"))
    assert [verdict(story, name) for name in "pq"] == [("equal", None)] * 2


def test_in_a_burst_an_emptier_node_still_beats_the_real_one_and_the_grade_is_marked():
    nodes = [node(name, 300, has={"pods": 300}) for name in "abc"]
    story = Story(SHADOW, *nodes, pod("x", on="a"), pod("y", on="b"), *(pod(f"p{n}") for n in range(260)))
    name = next(name for name, chosen in story.placed.items() if chosen == "a")
    found = why(story.at(1, pod(name, on="b")), f"pod/{name}")["agreement"]
    assert (found["grade"], found["approximate"]) == ("lower", True)


def test_a_pod_that_we_left_pending_for_another_is_no_agreement():
    story = Story(SHADOW, node("a"), pod("first", 6), pod("p", 6)).at(1, pod("p", 6, on="a"))
    assert verdict(story) == ("unplaceable", "SpaceGiven")


def test_a_node_outside_its_groups_domain_is_refused():
    nodes = [node("a", labels={RACK: "1"}), node("b", labels={RACK: "2"})]
    first, second = members("g", 2, annotations={"kueue.x-k8s.io/podset-required-topology": RACK})
    story = Story(SHADOW, *nodes, group("g", 2), first, second).at(1, on(first, "a")).at(2, on(second, "b"))
    assert verdict(story, "g-1") == ("refused", "GroupTopology")


def test_nothing_is_compared_while_we_do_not_decide_or_on_an_unseen_node():
    paused = Story(SHADOW, event("acting.paused"), node("a"), pod("p")).at(1, pod("p", on="a"))
    assert verdict(paused) == ("unknown", "NotActing")
    assert verdict(Story(SHADOW, node("a"), pod("p")).at(1, pod("p", on="z"))) == ("unknown", "NodeUnseen")


def test_our_own_bind_gets_no_verdict():
    assert "agreement" not in why(Story(node("a"), pod("p")).at(1, pod("p", on="a")), "pod/p")
