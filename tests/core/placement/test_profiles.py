import pytest

from deadreckon.history.policy_changes import policy_changes
from deadreckon.schemas.base import BadInput, validate
from deadreckon.schemas.policy import Policy
from tests.core.concerns.test_consolidation import WEB, candidate, tainted
from tests.core.concerns.test_permits import held, verdict
from tests.core.explain.asking import said, why
from tests.support.story import Story, event, gone, node, pod

GPU = {"profiles": [{"schedulerName": "gpu", "strategy": "pack"}]}


def policy(**placement):
    return event("policy.changed", placement=placement)


def test_one_name_packs_while_another_spreads_over_the_same_nodes():
    story = Story(node("a"), node("b"), *(pod(f"g{n}", 2, schedulerName="gpu") for n in range(3)), placement=GPU)
    story.at(1, pod("w1"), pod("other", schedulerName="default-scheduler")).at(2, pod("g3", 3, schedulerName="gpu"))
    assert story.placed == {"g0": "a", "g1": "a", "g2": "a", "w1": "b", "g3": "b"}
    assert {each.name: each.reason for each in story.sent("pod.bind")}["g0"] == "best fit (pack)"
    found = why(story, "pod/g1")
    assert found["profile"] == {"schedulerName": "gpu", "strategy": "pack", "plugins": []}
    assert "it is left fuller (pack)" in said(found)
    assert why(story, "pod/w1")["profile"]["strategy"] == "spread"
    assert "its scheduler is default-scheduler, not deadreckon or gpu" in str(why(story, "pod/other"))


def test_a_name_that_is_added_takes_its_pending_pods_and_one_that_is_removed_lets_them_go():
    alike = {"owner": "ReplicaSet/big", "cpu": 9}
    story = Story(
        node("a"), pod("fits", schedulerName="gpu"), pod("g", schedulerName="gpu", **alike), pod("d", **alike)
    )
    assert story.placed == {}
    story.at(1, policy(**GPU))
    assert (story.placed, story.times("pod.unschedulable")) == ({"fits": "a"}, [0, 1])
    story.at(2, policy()).at(3, node("b", 32))
    assert story.placed == {"fits": "a", "d": "b"}
    # The bind that was sent may have landed.
    assert story.cpu("a") == 1000
    assert story.at(4, policy(**GPU)).placed["g"] == "b"


def test_two_names_can_change_places_while_their_pods_are_stuck():
    story = Story(node("a"), pod("g", 9, schedulerName="gpu"), pod("d", 9), placement=GPU)
    story.at(1, policy(schedulerName="gpu", profiles=[{"schedulerName": "deadreckon"}])).at(2, node("b", 32))
    assert story.placed == {"g": "b", "d": "b"}


def test_removing_a_name_frees_what_its_pods_had_reserved_and_spares_other_nominations():
    nodes = node("a", 4), node("b", 4), pod("victim", 4, on="b")
    story = Story(*nodes, held("waiting", 4, schedulerName="gpu", priority=9), placement=GPU)
    story.at(1, pod("vip", 4, priority=5, nodeSelector={"kubernetes.io/hostname": "b"}))
    assert story.cpu("a") == 4000
    story.at(2, policy()).at(3, verdict("succeeded"))
    assert (story.cpu("a"), story.times("pod.evict"), story.placed) == (0, [1], {})
    assert story.at(4, gone(pod("victim"))).placed == {"vip": "b"}


def test_a_victim_of_another_profile_needs_no_fence():
    story = Story(node("a", 4), pod("low", 4, on="a", schedulerName="gpu"), placement=GPU)
    story.at(1, pod("vip", 4, priority=9))
    assert (story.sent("node.fence"), story.firsts("pod.evict")) == ([], {"low": 1})


def test_a_drain_keeps_space_for_the_replacement_of_a_profiles_pod():
    story = Story(candidate(), node("new", 4), pod("w1", 3, on="old", schedulerName="gpu", **WEB), placement=GPU)
    story.at(60).at(61, tainted(story)).at(77, pod("w2", 3, schedulerName="gpu", **WEB))
    assert [(each.node, each.reason) for each in story.sent("pod.bind")] == [("new", "room was kept for it here")]


def test_a_kubelet_that_refuses_a_profiles_pod_is_offered_last():
    failed = pod("g", on="a", phase="Failed", schedulerName="gpu")
    failed["data"]["status"]["reason"] = "OutOfcpu"
    story = Story(node("a"), node("b"), pod("g", on="a", phase="Pending", schedulerName="gpu"), placement=GPU)
    failed["data"]["metadata"]["resourceVersion"] = ""
    assert story.at(1, failed).at(2, pod("next")).placed == {"next": "b"}


def test_in_shadow_a_profile_can_stand_for_another_scheduler():
    profiles = [{"schedulerName": "default-scheduler", "strategy": "pack"}]
    story = Story(event("mode.changed", mode="shadow"), node("a"), node("b"), placement={"profiles": profiles})
    story.at(1, *(pod(name, schedulerName="default-scheduler") for name in "pq")).at(2, pod("r", schedulerName="x"))
    assert story.placed == {"p": "a", "q": "a", "r": "b"}


@pytest.mark.parametrize(
    ("weights", "winner"), [({}, "plain"), ({"nodeAffinity": 4}, "liked"), ({"taints": 0}, "liked")]
)
def test_a_profiles_weights_settle_which_preference_wins(weights, winner):
    liked = node("liked", labels={"fast": "yes"}, taints=[{"key": "rest", "effect": "PreferNoSchedule"}])
    term = {"weight": 1, "preference": {"matchExpressions": [{"key": "fast", "operator": "Exists"}]}}
    wish = {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}}
    placement = {"profiles": [{"schedulerName": "tuned", "weights": weights}]}
    story = Story(liked, node("plain"), pod("p", schedulerName="tuned", **wish), pod("q", **wish), placement=placement)
    assert story.placed == {"p": winner, "q": "plain"}


@pytest.mark.parametrize(
    ("placement", "message"),
    [
        ({"profiles": [{"schedulerName": "deadreckon"}]}, "'deadreckon' is named twice"),
        ({"profiles": [{"strategy": "pack"}]}, r"profiles\[0\].schedulerName: is required"),
        ({"profiles": [{"schedulerName": "x", "preemption": False}]}, "preemption: is not a known field"),
        ({"weights": {"taints": 11}}, "weights.taints"),
        ({"plugins": [{"name": "a"}]}, "version: is required"),
        ({"plugins": [{"name": "a", "version": 1}, {"name": "a", "version": 2}]}, "'a' is named twice"),
        ({"plugins": [{"name": name, "version": 1, "weight": 11} for name in "ab"]}, "add up to 22"),
    ],
)
def test_a_bad_profile_is_refused_by_name(placement, message):
    with pytest.raises(BadInput, match=message):
        validate(Policy, {"placement": placement})


def test_a_profile_that_comes_or_goes_is_a_change_and_a_policy_without_any_does_not_name_them():
    plain, with_gpu = Policy(), validate(Policy, {"placement": GPU})
    assert [(each["from"], each["to"]) for each in policy_changes(plain, with_gpu)] == [(None, GPU["profiles"])]
    assert [(each["from"], each["to"]) for each in policy_changes(with_gpu, plain)] == [(GPU["profiles"], None)]
    assert plain.to_json()["placement"].keys().isdisjoint({"profiles", "plugins", "weights"})
