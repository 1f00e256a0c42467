"""No device is given twice, and none is kept for nothing, whatever lands late or never."""

import pytest

from deadreckon.core.placement.devices.cel import selector
from deadreckon.schemas.scheduler_profiles import PluginUnavailable
from tests.support.devices import DeviceStory, claim, device_class, gpus, request, running, templated, user, wanting
from tests.support.story import answer, event, gone, listed, next_version, node, pod


def cluster(*events, devices=1, **options):
    return DeviceStory(device_class(), node("n1"), gpus("n1", devices), *events, **options)


def given_up(story, name):
    return story.sent("pod.unschedulable", name=name, code="SchedulerError")[-1].message


def test_a_write_that_may_still_land_keeps_its_device_after_its_pod_has_gone():
    story = cluster(claim("c"), user("a", "c"), *wanting("b")).land(1)
    late = story.writes[-1]
    story.at(1, gone(user("a", "c"))).at(3600)
    assert not story.sent("resourceclaim.protect", name="b-gpu")
    # It lands after all, ahead of its withdrawal.
    assert not story.at(3601, *story.applied(late)).land().placed
    assert story.at(3602, story.released("c")).land().devices("b-gpu") == ["n1/gpu-0"]


def test_once_a_write_is_seen_withdrawn_its_device_is_free():
    story = cluster(claim("c"), user("a", "c"), *wanting("b")).land(1)
    late = story.writes[-1]
    withdrawal = story.at(1, gone(user("a", "c"))).writes[-1]
    story.at(2, *story.applied(withdrawal)).land()
    assert (withdrawal.type, story.applied(late), story.devices("b-gpu")) == ("write.withdraw", [], ["n1/gpu-0"])


def test_a_write_is_repeated_and_is_sent_anew_when_its_guard_has_failed():
    story = cluster(*wanting("a")).land(1).at(31)
    first, again = story.sent("resourceclaim.reserve")
    assert first.data == again.data
    story.at(32, story.changed("a-gpu", {"labels": {"edited": "yes"}}))
    assert story.writes[-1].version > first.version
    assert story.land().placed == {"a": "n1"}


def test_a_device_that_another_scheduler_took_meanwhile_is_not_written():
    story = cluster(*wanting("a"), devices=2).at(1, *running("theirs", "n1", "gpu-0")).land()
    assert "was given to default/theirs-gpu" in given_up(story, "a")
    assert story.at(5).land().devices("a-gpu") == ["n1/gpu-1"]


def test_a_device_that_two_claims_have_is_reported_and_free_only_when_both_let_go():
    story = cluster(*running("a", "n1", "gpu-0"), *running("b", "n1", "gpu-0"), *wanting("c"))
    assert "also allocated to default/a-gpu" in story.sent("object.warn", code="DeviceAllocatedTwice")[0].message
    assert not story.at(1, story.released("a-gpu")).writes
    assert story.at(2, story.released("b-gpu")).land().placed == {"c": "n1"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda story: [story.deleted("c")], "was deleted or replaced"),
        (lambda story: [story.deleted("c"), claim("c", request(2), uid="new")], "was deleted or replaced"),
        (lambda _: [gpus("n1", 0, generation=2)], "is no longer offered to n1"),
        (lambda _: [gone(device_class())], 'a class of resourceClaim "c" was deleted'),
        (lambda _: [claim("c", has=["n2/gpu-0"], on="n2")], 'n1 cannot reach the devices of resourceClaim "c"'),
    ],
)
def test_a_place_is_given_up_when_what_it_rests_on_changes(change, words):
    story = cluster(claim("c"), user("a", "c"))
    story.at(1, *change(story)).land()
    assert words in given_up(story, "a")
    assert not story.sent("resourceclaim.reserve")


def test_a_pod_that_joins_a_claim_as_it_is_deallocated_allocates_it_anew():
    story = cluster(claim("c", has=["n1/gpu-0"], on="n1", users=["old"]), user("a", "c"))
    assert "lost its allocation" in given_up(story.at(1, story.released("c")).land(), "a")
    assert story.at(5).land().placed == {"a": "n1"}


def test_after_a_rejected_bind_the_allocation_is_used_again_or_cleared_if_it_is_in_the_way():
    story = cluster(node("n2", 4), gpus("n2"), *wanting("a")).land()
    story.at(1, answer("rejected", "a", "n1")).at(3)
    assert (len(story.sent("pod.bind")), len(story.writes)) == (2, 2)
    story.at(4, answer("rejected", "a", "n1"), pod("filler", 8, on="n1")).at(9)
    assert (story.writes[-1].type, story.writes[-1].reservedFor) == ("resourceclaim.release", [])
    assert (story.land().placed["a"], story.devices("a-gpu")) == ("n2", ["n2/gpu-0"])


def test_a_pod_is_not_bound_while_a_release_of_its_claim_may_land():
    filler = pod("filler", 8, on="n1")
    story = cluster(filler, claim("c", has=["n1/gpu-0"], on="n1", users=["a"]), user("a", "c"))
    assert [each.type for each in story.writes] == ["resourceclaim.release"]
    assert not story.at(1, gone(filler)).placed
    assert story.land().at(5).land().placed == {"a": "n1"}
    assert story.devices("c") == ["n1/gpu-0"]


def test_only_our_own_stale_reservation_is_removed():
    shared = claim("c", has=["n1/gpu-0"], on="n1", users=["runs", "theirs", "ours"])
    pods = user("runs", "c", on="n1"), user("theirs", "c", schedulerName="other"), user("ours", "c", cpu=8)
    story = cluster(shared, *pods).land().at(600)
    assert [[each["uid"] for each in write.reservedFor] for write in story.writes] == [["runs", "theirs"]]


def test_an_allocation_stays_while_its_bind_is_unanswered():
    story = cluster(*wanting("a")).land().at(3600)
    assert not story.sent("resourceclaim.release")


def test_an_allocation_that_nobody_reserves_is_cleared_if_no_node_reaches_it_or_its_pod_fits_none_that_do():
    lost, idle = claim("lost", has=["gone/gpu-0"], on="gone"), claim("idle", has=["n1/gpu-0"], on="n1")
    story = cluster(lost, idle, claim("early", has=["n3/gpu-0"], on="n3")).at(30, node("n3", 1)).at(61).land()
    assert [(each.name, each.second) for each in story.writes] == [("lost", 60)]
    story.at(70, node("n2", 16), gpus("n2"), user("big", "idle", cpu=12)).land()
    assert (story.placed, story.devices("idle")) == ({"big": "n2"}, ["n2/gpu-0"])


def test_after_lost_history_no_device_is_given_until_claims_are_listed_past_the_barrier():
    def lists(*claims):
        kinds = {"DeviceClass": [device_class()], "ResourceSlice": [gpus("n1", 2)], "ResourceClaim": claims}
        return [each for kind, objects in kinds.items() for each in listed(kind, *objects)]

    story = DeviceStory(live=True).at(1, event("history.lost", reason="test"))
    early = lists(claim("a-gpu", owner="a"), claim("b-gpu", owner="b"))
    # An earlier write lands between that list and the barrier.
    landed = claim("a-gpu", owner="a", has=["n1/gpu-0"], on="n1", users=["a"])
    barrier = story.sent("cluster.barrier")[0].barrier
    story.at(2, event("barrier.reached", barrier=barrier, resourceVersion=next_version()), *early)
    story.at(3, *listed("Node", node("n1")), *listed("Pod", templated("b"), templated("a", created=9)))
    assert "yet to be listed again" in story.why_pending("b")
    story.at(4, *lists(landed, claim("b-gpu", owner="b"))).land()
    assert (story.placed, story.devices("b-gpu")) == ({"a": "n1", "b": "n1"}, ["n1/gpu-1"])
    assert {each.name for each in story.writes} == {"b-gpu"}


def test_shadow_mode_counts_devices_and_writes_nothing():
    story = cluster(event("mode.changed", mode="shadow"), *wanting("a"), *wanting("b")).at(600)
    assert (story.placed, story.writes) == ({"a": "n1"}, [])


def test_without_cel_a_pod_says_how_to_install_it_and_a_replay_that_needs_it_refuses(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(selector, "_is_installed", lambda: False)
        events = *wanting("picky", request(1, "true")), *wanting("plain")
        story = cluster(event("cel.checked", installed=False), *events, devices=2).land()
        assert list(story.placed) == ["plain"]
        assert "pip install 'deadreckon[devices]'" in story.why_pending("picky")
        with pytest.raises(PluginUnavailable, match=r"pip install 'deadreckon\[devices\]'"):
            cluster(*events)
    assert "picky" not in story.at(1, node("n2")).land().placed
    assert "picky" in story.at(2, event("cel.checked", installed=True)).land().placed


def test_a_newcomer_does_not_overtake_a_higher_priority_however_many_wait_ahead_of_that():
    too_large = [each for n in range(20) for each in wanting(f"large-{n}", request(2), priority=9)]
    claim, holder = running("holder", "n1", "gpu-0", priority=9)
    story = cluster(claim, holder, *too_large, *wanting("waiting", priority=5)).at(1, gone(holder))
    assert story.at(2, gone(claim), *wanting("newcomer")).land().placed == {"waiting": "n1"}
    assert not story.sent("resourceclaim.protect", name="newcomer-gpu")
