"""The step between choosing a node and binding, with a volume that is to be provisioned."""

from tests.core.explain.asking import said, why
from tests.support.story import Story, event, gone, node, pod
from tests.support.volumes import bound, claim, rewritten, storage_class, user


def preparing(**policy):
    return Story(node("n1", 1), storage_class("fast"), claim("data"), user("db", "data"), **policy)


def rows(story):
    return [key for _, key in story.rows if key.startswith(("preparation/", "write/", "holds/"))]


def test_the_place_is_kept_and_the_same_write_is_repeated_until_a_later_version_is_seen():
    story = preparing().at(1, pod("other")).at(59)
    writes = story.sent("volume.provision")
    assert len(writes) > 1
    assert all(each.data == writes[0].data for each in writes)
    assert story.at(59, claim("data", selected="n1")).at(500).sent("volume.provision") == writes
    assert not story.placed
    story.at(501, *bound("data")).at(502, user("db", "data", on="n1"))
    assert (story.placed, rows(story)) == ({"db": "n1"}, [])


def test_a_slow_wait_warns_once_and_the_deadline_frees_the_place():
    story = preparing().at(1, claim("data", selected="n1"), pod("other")).at(599)
    [warning] = story.sent("object.warn", code="PreparationSlow")
    assert (warning.second, 'provisioned for the claim "data"' in warning.message) == (60, True)
    [failure] = story.at(600).sent("pod.unschedulable", name="db", code="SchedulerError")
    assert (failure.reason, story.firsts("pod.bind")) == ("PreparationTimedOut", {"other": 600})


def test_a_shorter_deadline_applies_to_a_wait_under_way():
    story = preparing().at(20, event("policy.changed", placement={"prepareSeconds": 10}))
    assert story.times("pod.unschedulable", reason="PreparationTimedOut") == [20]


def test_a_write_that_is_given_up_is_withdrawn_at_its_version_until_that_is_seen():
    story = preparing().at(1, gone(user("db", "data"))).at(100)
    [write], withdrawals = story.sent("volume.provision"), story.sent("write.withdraw")
    assert len(withdrawals) > 1
    assert {(each.kind, each.name, each.version) for each in withdrawals} == {
        ("PersistentVolumeClaim", "data", write.version)
    }
    assert story.at(101, rewritten(claim("data"))).at(1000).sent("write.withdraw") == withdrawals
    assert not rows(story)


def test_a_lost_node_gives_the_place_up_at_once():
    story = preparing().at(1, node("n2"), gone(node("n1")))
    assert story.times("pod.unschedulable", reason="NodeLost") == [1]
    assert story.at(2, claim("data")).at(10).sent("volume.provision")[-1].node == "n2"


def test_a_node_that_was_cordoned_meanwhile_is_not_bound_to():
    story = preparing().at(1, node("n1", 1, unschedulable=True), node("n2")).at(2, *bound("data")).at(10)
    assert [each.node for each in story.sent("pod.bind")] == ["n2"]


def test_a_claim_that_is_deleted_meanwhile_gives_the_place_up():
    story = preparing().at(1, gone(claim("data")), pod("other"))
    assert (story.placed, rows(story)) == ({"other": "n1"}, [])


def test_a_pause_holds_back_the_bind_and_the_deadline():
    story = preparing().at(1, event("acting.paused")).at(5000, *bound("data"))
    assert not story.placed
    assert story.at(5001, event("acting.resumed")).placed == {"db": "n1"}


def test_shadow_mode_sends_no_write_and_the_withdrawal_follows_afterwards():
    story = preparing().at(1, event("mode.changed", mode="shadow")).at(100)
    assert [each.type for each in story.commands] == ["volume.provision", "pod.bind"]
    assert story.at(101, event("mode.changed", mode="live")).at(200).sent("write.withdraw")


def test_a_slow_wait_replaces_what_the_pod_was_told_before_it_had_a_place():
    story = Story(storage_class("fast"), claim("data"), user("db", "data")).at(1, node("n1")).at(300)
    assert [each.code for each in story.sent("pod.unschedulable")] == ["Unschedulable", "WaitingForVolume"]
    assert "It has had its place on n1" in story.sent("pod.unschedulable")[-1].message
    assert preparing().at(300).sent("pod.unschedulable") == []


def test_a_higher_pod_is_told_that_a_preparing_one_is_no_victim_yet():
    story = preparing().at(1, pod("high", priority=9))
    assert "are not preempted until bound: default/db." in said(why(story, "pod/high"))
