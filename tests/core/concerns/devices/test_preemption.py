"""Preempting for devices."""

from tests.core.explain.asking import why
from tests.support.devices import (
    DeviceStory,
    claim,
    device,
    device_class,
    gpus,
    request,
    running,
    templated,
    user,
    wanting,
)
from tests.support.story import gone, node, pod


def cluster(*events, devices=2, **options):
    return DeviceStory(device_class(), node("n1"), gpus("n1", devices), *events, **options)


def full(*events):
    return cluster(*running("a", "n1", "gpu-0", priority=1), *running("b", "n1", "gpu-1", priority=2), *events)


def test_the_victim_is_one_that_frees_a_suitable_device():
    devices = [device("old", fast=False), device("new", fast=True)]
    holders = *running("lowest", "n1", "old"), *running("low", "n1", "new", priority=5), pod("plain", on="n1")
    vip = wanting("vip", request(1, 'device.attributes["gpu.example.com"].fast'), priority=9)
    assert cluster(*holders, *vip, devices=devices).evicted == ["low"]


def test_the_gap_until_the_deallocation_is_waited_for_and_the_device_is_kept():
    story = full(*wanting("vip", priority=9))
    assert "once default/a-gpu gives it up" in why(story, "pod/vip")["devices"][0]["standing"]
    story.at(5, gone(templated("a"))).at(40)
    assert (story.evicted, story.writes, story.sent("object.warn")) == (["a"], [], [])
    assert why(story, "pod/vip")["state"] == "nominated"
    # Even a higher one that may not preempt does not get it.
    story.at(41, *wanting("rival", priority=10, preemptionPolicy="Never"), story.released("a-gpu")).land()
    assert (story.placed, story.devices("vip-gpu"), story.evicted) == ({"vip": "n1"}, ["n1/gpu-0"], ["a"])


def test_a_device_that_is_about_to_be_free_is_no_reason_to_evict():
    others = node("n2"), gpus("n2"), *running("c", "n2", "gpu-0")
    story = cluster(*others, *running("done", "n1", "gpu-0"), devices=1)
    story.at(1, templated("done", on="n1", phase="Succeeded"), *wanting("vip", priority=9)).at(20)
    assert story.evicted == []
    assert story.at(21, story.released("done-gpu")).land().placed == {"vip": "n1"}


def test_a_claim_that_is_never_deallocated_ends_the_nomination_loudly():
    story = full(*wanting("vip", priority=9)).at(5, gone(templated("a"))).at(89)
    assert story.evicted == ["a"]
    assert "resource claim" in story.at(95).sent("object.warn", name="vip")[0].message
    assert story.state["counts"]["lingeringClaims"] == 1


def test_a_shared_claim_is_freed_only_by_all_of_its_pods():
    def story_with(*others, users=("x", "y"), **fields):
        shared = claim("c", has=["n1/gpu-0"], on="n1", users=users, **fields)
        return cluster(shared, user("x", "c", on="n1"), *others, *wanting("vip", priority=9), devices=1)

    assert story_with(user("y", "c", on="n1")).evicted == ["x", "y"]
    assert story_with(user("y", "c", on="n2"), node("n2")).evicted == []
    assert story_with(user("y", "c", schedulerName="other")).evicted == []
    # Without the finalizer, the controller leaves it allocated.
    assert story_with(users=["x"], metadata={"finalizers": []}).evicted == []
    story = story_with(high := user("y", "c", on="n1", priority=9))
    assert story.evicted == []
    assert story.at(1, gone(high)).at(2, story.released("c", "y")).evicted == ["x"]


def test_a_victims_replacement_does_not_keep_the_shared_claim_alive():
    shared = claim("c", has=["n1/gpu-0"], on="n1", users=["x"])
    story = cluster(shared, user("x", "c", on="n1"), *wanting("vip", priority=9), devices=1)
    story.at(1, user("x2", "c"))
    assert "changes hands" in story.why_pending("x2")
    assert story.at(2, gone(user("x", "c"))).at(3, story.released("c")).land().placed == {"vip": "n1"}


def test_a_preemptor_does_not_take_the_devices_of_a_claim_that_it_shares():
    shared = claim("c", has=["n1/gpu-0"], on="n1", users=["x"])
    story = cluster(shared, user("x", "c", on="n1"), claim("own"), user("vip", "c", "own", priority=9), devices=1)
    assert story.evicted == []


def test_two_preemptors_share_one_victims_devices():
    holders = *running("big", "n1", "gpu-0", "gpu-1"), *running("other", "n1", "gpu-2", priority=1)
    story = cluster(*holders, *wanting("p", priority=9), *wanting("q", priority=9), devices=3)
    story.at(1, gone(templated("big"))).at(2, story.released("big-gpu")).land()
    assert (story.evicted, story.devices("p-gpu"), story.devices("q-gpu")) == (["big"], ["n1/gpu-0"], ["n1/gpu-1"])


def test_a_pod_whose_claim_is_being_written_becomes_a_victim_once_it_is_bound():
    story = cluster(*wanting("low"), devices=1).at(1, *wanting("vip", priority=9))
    assert story.evicted == []
    assert story.land().evicted == ["low"]


def test_nodes_where_no_eviction_helps_do_not_use_up_the_trials():
    plain = [each for n in range(260) for each in (node(f"cpu{n}"), pod(f"p{n}", on=f"cpu{n}"))]
    assert full(*plain, *wanting("vip", priority=9)).evicted == ["a"]


def test_a_freed_device_lets_a_pod_far_back_preempt_for_the_rest():
    hopeless = [each for n in range(20) for each in wanting(f"big{n}", request(3), priority=9)]
    holders = *running("high", "n1", "gpu-0", priority=9), *running("low", "n1", "gpu-1")
    story = cluster(*holders, *hopeless, *wanting("pair", request(2), priority=5))
    assert story.evicted == []
    assert story.at(1, gone(templated("high")), story.released("high-gpu")).evicted == ["low"]


def test_an_allocation_of_its_own_is_cleared_before_anybody_is_evicted_for_it():
    own = claim("c", has=["n1/gpu-0"], on="n1", users=["vip"])
    story = cluster(node("n2"), gpus("n2"), pod("low", 8, on="n1"), own, user("vip", "c", priority=9)).land()
    assert (story.evicted, story.placed) == ([], {"vip": "n2"})
