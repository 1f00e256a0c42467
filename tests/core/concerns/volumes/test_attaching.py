"""Attach limits and ReadWriteOncePod, and preempting for them."""

from tests.support.story import Story, gone, node, observed, pod
from tests.support.volumes import (
    attachment,
    bound,
    claim,
    csi_node,
    local_class,
    rewritten,
    selected,
    storage_class,
    user,
    volume,
)

AT_LIMIT = "0/1 nodes are available: 1 node(s) exceed max volume count."
IN_USE = "ReadWriteOncePod access mode already in-use by another pod"
ONE_POD = ["ReadWriteOncePod"]


def limited(limit, *events):
    return Story(node("n1"), csi_node("n1", limit), storage_class("fast"), *bound("a"), *bound("b"), *events)


def test_running_assumed_and_unbound_claims_all_count_until_a_pod_leaves():
    running = user("a", "a", on="n1")
    story = limited(3, running, user("b", "b"), claim("c"), user("c", "c"), claim("d"), user("d", "d"))
    assert (story.placed, selected(story), story.why_pending("d")) == ({"b": "n1"}, {"c": "n1"}, AT_LIMIT)
    assert "d" not in selected(story.at(1, *bound("c")))
    assert "d" in selected(story.at(2, gone(running)))


def test_a_volume_that_is_there_already_or_is_another_drivers_costs_nothing():
    others = (*bound("nfs", driver=None), *bound("other", driver="other.example.com"))
    story = limited(1, *others, user("first", "a", on="n1"), user("second", "a", "nfs", "other"), user("b", "b"))
    assert story.placed == {"second": "n1"}
    assert "b" in story.at(1, csi_node("n1", 2)).placed


def test_an_attachment_counts_after_its_pod_has_gone_and_never_twice():
    story = limited(2, first := user("a", "a", on="n1"), left := attachment("pv-a", "n1"), user("b", "b"))
    assert story.placed == {"b": "n1"}
    story.at(1, gone(first), *bound("c"), user("c", "c"))
    assert story.why_pending("c") == AT_LIMIT
    assert "c" in story.at(2, gone(left)).placed


def test_past_the_limit_a_volume_is_free_only_if_a_pod_there_uses_it():
    story = limited(1, running := user("a", "a", on="n1"), attachment("pv-b", "n1"), user("a2", "a"), user("b", "b"))
    assert (story.placed, story.why_pending("b")) == ({"a2": "n1"}, AT_LIMIT)
    assert "b" in story.at(1, gone(running), gone(user("a2", "a"))).placed


def test_an_in_tree_volume_counts_under_its_driver_only_on_a_migrated_node():
    ebs, plugin = "ebs.csi.aws.com", "kubernetes.io/aws-ebs"
    old = volume("old", claimed="old", awsElasticBlockStore={"volumeID": "aws://a/vol-1"}), claim("old", volume="old")
    events = node("n1"), storage_class("gp2", plugin), *old, claim("new", "gp2"), user("old", "old", on="n1")
    story = Story(*events, csi_node("n1", 1, ebs, migrated=plugin), user("new", "new"))
    assert story.why_pending("new") == AT_LIMIT
    assert selected(story.at(1, csi_node("n1", 1, ebs))) == {"new": "n1"}


def test_a_driver_without_a_count_has_no_limit():
    unlimited = observed("csinode", "n1", spec={"drivers": [{"name": "disks.example.com"}]})
    assert limited(0, user("db", "a", "b")).at(1, rewritten(unlimited)).placed == {"db": "n1"}


def test_a_pod_is_preempted_for_its_slot_but_not_while_its_volume_would_stay_attached():
    crowd = *bound("c"), user("a", "a", on="n1", priority=1), user("b", "b", on="n1"), pod("plain", on="n1")
    assert [each.name for each in limited(2, *crowd, user("c", "c", priority=9)).sent("pod.evict")] == ["b"]
    attached = attachment("pv-a", "n1"), attachment("pv-b", "n1")
    assert not limited(2, *crowd, *attached, user("c", "c", priority=9)).sent("pod.evict")


def test_a_single_pod_claim_serves_the_next_pod_only_when_the_first_has_gone():
    story = Story(node("n1"), node("n2"), *bound("db", modes=ONE_POD), user("one", "db"), user("two", "db"))
    assert IN_USE in story.why_pending("two")
    assert story.at(1, leaving := user("one", "db", on="n1", terminating=True)).placed.keys() == {"one"}
    assert "two" in story.at(2, gone(leaving)).placed


def test_the_holder_is_preempted_among_hundreds_of_other_victims_and_its_successor_waits():
    crowd = [each for n in range(300) for each in (node(f"n{n}"), pod(f"p{n}", on=f"n{n}", priority=-1))]
    holder = user("low", "db", on="n99")
    story = Story(*crowd, *bound("db", modes=ONE_POD), holder, user("high", "db", priority=9))
    assert [each.name for each in story.sent("pod.evict")] == ["low"]
    assert story.at(1, gone(holder), user("low", "db", uid="again")).placed == {"high": "n99"}


def test_a_holder_can_be_preempted_once_it_is_no_longer_preparing():
    story = Story(node("n1"), storage_class("fast"), claim("db", modes=ONE_POD), user("low", "db"))
    assert not story.at(1, user("high", "db", priority=9)).sent("pod.evict")
    assert story.at(2, *bound("db", modes=ONE_POD)).sent("pod.evict", name="low")


def test_space_is_preempted_only_where_a_volume_is():
    nodes = node("n1", 1), node("n2", 1), pod("cheap", on="n1"), pod("dear", on="n2", priority=1)
    story = Story(*nodes, local_class(), claim("db", "local"), user("db", "db", priority=9))
    assert not story.sent("pod.evict")
    story.at(1, volume("disk", on="n2"), node("n3", 1, unschedulable=True))
    assert [each.name for each in story.sent("pod.evict")] == ["dear"]


def test_a_volume_that_appears_on_a_full_node_starts_a_preemption_there():
    story = Story(node("n1", 1), pod("low", on="n1"), local_class(), claim("db", "local"), user("db", "db", priority=9))
    assert not story.sent("pod.evict")
    assert story.at(1, volume("disk", on="n1")).sent("pod.evict", name="low")
