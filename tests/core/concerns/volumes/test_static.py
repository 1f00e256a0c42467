"""Claims that wait for their first consumer, and the volumes that exist already."""

import pytest

from tests.support.story import Story, event, gone, listed, node
from tests.support.volumes import ZONE, chosen, claim, local_class, rewritten, selected, storage_class, user, volume

NO_VOLUME = "didn't find available persistent volumes to bind"


def cluster(*events, **options):
    return Story(node("n1"), node("n2"), local_class(), *events, **options)


def completed(name, volume_name, on):
    return volume(volume_name, on=on, claimed=name), claim(name, "local", volume=volume_name)


def test_the_smallest_volume_is_written_and_the_pod_is_bound_once_the_claim_is():
    disks = [volume(name, size=size, on="n2") for name, size in (("tiny", "1Gi"), ("snug", "9Gi"), ("big", "1Ti"))]
    story = cluster(*disks, claim("data", "local"), user("db", "data"))
    [write] = story.sent("volume.bind")
    assert (write.name, write.claim, write.claimUid) == ("snug", "data", "claim-data")
    assert write.version == int(disks[1]["data"]["metadata"]["resourceVersion"])
    assert story.cpu("n2") == 1000
    reserved, done = completed("data", "snug", "n2")
    assert not story.at(1, reserved).placed
    assert story.at(2, done).placed == {"db": "n2"}
    assert len(story.at(100).sent("volume.bind")) == 1


@pytest.mark.parametrize(
    ("of_volume", "of_claim"),
    [
        ({"of": "other"}, {}),
        ({"size": "7Gi"}, {}),
        ({"volumeMode": "Block"}, {}),
        ({"volumeAttributesClassName": "gold"}, {}),
        ({"phase": "Released"}, {}),
        ({"phase": "Pending"}, {}),
        ({"claimed": "another"}, {}),
        ({"metadata": {"deletionTimestamp": "2030-06-01T00:00:00Z"}}, {}),
        ({"on": "n9"}, {}),
        ({}, {"modes": ["ReadWriteOnce", "ReadWriteMany"]}),
        ({"labels": {"tier": "slow"}}, {"selector": {"matchLabels": {"tier": "fast"}}}),
    ],
    ids=str,
)
def test_an_unsuitable_volume_is_passed_over_until_a_suitable_one_comes(of_volume, of_claim):
    story = cluster(volume("a", **{"on": "n1", **of_volume}), claim("data", "local", **of_claim), user("db", "data"))
    assert story.why_pending("db") == f"0/2 nodes are available: 2 node(s) {NO_VOLUME}."
    story.at(1, volume("b", on="n2", labels={"tier": "fast"}, accessModes=["ReadWriteOnce", "ReadWriteMany"]))
    assert chosen(story) == {"data": "b"}


def test_no_volume_is_given_twice_and_all_of_a_pods_volumes_are_on_one_node():
    disks = volume("a1", on="n1"), volume("b1", size="2Gi", on="n2"), volume("b2", on="n2")
    claims = claim("log", "local", "1Gi"), claim("data", "local"), claim("x", "local"), claim("y", "local")
    story = cluster(*disks, *claims, user("db", "data", "log"), user("x", "x"), user("y", "y"))
    assert chosen(story) == {"log": "b1", "data": "b2", "x": "a1"}
    assert NO_VOLUME in story.why_pending("y")


def test_a_volume_that_names_the_claim_wins_and_is_not_written():
    reserved = volume("mine", size="1Ti", on="n2", claimRef={"namespace": "default", "name": "data"})
    story = cluster(reserved, volume("snug", on="n1"), claim("data", "local"), user("db", "data"))
    assert not story.commands
    assert story.at(1, *completed("data", "mine", "n2")).placed == {"db": "n2"}


def test_a_volume_that_names_an_earlier_claim_of_that_name_is_not_used():
    story = cluster(volume("old", on="n1", claimed="data"), claim("data", "local", uid="new"), user("db", "data"))
    assert NO_VOLUME in story.why_pending("db")


def test_a_free_volume_is_used_even_where_its_class_may_not_provision():
    nodes = node("n1", labels={ZONE: "a"}), node("n2", labels={ZONE: "b"})
    supply = storage_class("fast", zones=["c"]), volume("spare", "fast", zone="b")
    story = Story(*nodes, *supply, claim("data"), user("db", "data"))
    assert (chosen(story), selected(story)) == ({"data": "spare"}, {})


def test_a_rivals_claim_ref_sends_the_pod_to_another_volume():
    story = cluster(volume("a", on="n1"), volume("b", on="n2"), claim("data", "local"), user("db", "data"))
    story.at(1, volume("a", on="n1", claimed="rival"))
    assert 'the volume "a" is no longer free for the claim "data"' in story.why_pending("db")
    assert not story.sent("write.withdraw")
    assert [each.name for each in story.at(10).sent("volume.bind")] == ["a", "b"]
    assert story.at(11, *completed("data", "b", "n2")).placed == {"db": "n2"}


def test_a_write_that_another_change_made_void_is_sent_for_the_new_version():
    story = cluster(disk := volume("a", on="n1"), claim("data", "local"), user("db", "data"))
    story.at(1, again := rewritten(disk))
    assert story.sent("volume.bind")[1].version == int(again["data"]["metadata"]["resourceVersion"])


def test_the_volume_of_a_deleted_pod_is_kept_from_others_until_its_write_cannot_land():
    disk, first = volume("a", on="n1"), user("first", "x")
    story = cluster(disk, claim("x", "local"), claim("y", "local"), first, user("second", "y"))
    story.at(1, gone(first)).at(3600)
    assert story.sent("write.withdraw", name="a")
    assert chosen(story) == {"x": "a"}
    assert chosen(story.at(3601, rewritten(disk))) == {"x": "a", "y": "a"}


def test_a_write_that_lands_late_keeps_its_volume_for_the_claims_next_pod():
    disks, first = (volume("a", on="n1"), volume("b", on="n2")), user("db", "x")
    story = cluster(*disks, claim("x", "local"), first).at(1, gone(first))
    story.at(2, user("db", "x", uid="again", nodeSelector={"kubernetes.io/hostname": "n2"}))
    story.at(3, volume("a", on="n1", claimed="x"))
    assert [each.name for each in story.sent("volume.bind")] == ["a"]
    assert NO_VOLUME in story.why_pending("db")


def test_two_pods_that_share_an_unbound_claim_share_one_volume_and_one_write():
    disks = volume("a", on="n1"), volume("b", on="n2")
    story = cluster(*disks, claim("data", "local"), first := user("one", "data"), user("two", "data"))
    assert len(story.sent("volume.bind")) == 1
    story.at(1, gone(first)).at(2, rewritten(disks[0]))
    assert story.sent("volume.bind")[-1].pod == "default/two"
    assert story.at(3, *completed("data", "a", "n1")).placed == {"two": "n1"}


def test_a_claim_that_another_binds_out_of_reach_moves_the_pod_and_takes_our_write_back():
    story = cluster(volume("a", on="n1"), volume("b", on="n2"), claim("data", "local"), user("db", "data"))
    story.at(1, *completed("data", "b", "n2"))
    assert "which that node cannot reach" in story.why_pending("db")
    assert story.sent("write.withdraw", name="a")
    assert story.at(10).placed == {"db": "n2"}


def test_a_claim_that_another_binds_within_reach_takes_our_write_back_too():
    story = cluster(volume("a", on="n1"), volume("b", on="n1"), claim("data", "local"), user("db", "data"))
    assert story.at(1, *completed("data", "b", "n1")).placed == {"db": "n1"}
    assert story.sent("write.withdraw", name="a")


def test_shadow_mode_writes_nothing_and_gives_no_volume_twice():
    claims, pods = (claim("x", "local"), claim("y", "local")), (user("x", "x", created=0), user("y", "y", created=0))
    story = Story(event("mode.changed", mode="shadow"), node("n1"), local_class(), volume("a"), *claims, *pods)
    assert story.placed == {"x": "n1"}
    assert not chosen(story)
    assert chosen(story.at(1, event("mode.changed", mode="live"))) == {"x": "a"}


def test_logic_6_binds_nothing_and_the_raise_places_the_pod_once_its_objects_are_read_again():
    objects = volume("a", on="n2"), claim("data", "local"), user("db", "data")
    story = Story(node("n1"), node("n2"), *objects, logic=5)
    assert "deadreckon does not bind volumes" in story.why_pending("db")
    assert not chosen(story.at(1, local_class(), logic=6))
    assert chosen(story.at(2, *objects, logic=6)) == {"data": "a"}


def test_a_live_raise_decides_nothing_until_claims_and_volumes_are_listed_again():
    lists = {"PersistentVolume": [volume("a")], "PersistentVolumeClaim": [claim("data", "local")]}
    lists |= {"Node": [node("n1")], "Pod": [user("db", "data")]}

    def listing(*kinds):
        return [each for kind in kinds for each in listed(kind, *lists[kind])]

    story = Story(*listing(*lists), live=True, logic=5).at(1, logic=6)
    story.at(2, local_class(), *listing("PersistentVolumeClaim", "Node", "Pod"), logic=6)
    assert (story.times("cluster.relist"), chosen(story)) == ([1], {})
    assert chosen(story.at(3, *listing("PersistentVolume"), logic=6)) == {"data": "a"}


def test_progress_of_other_claims_wakes_no_pod_that_lacks_a_volume():
    story = cluster(volume("a", on="n1"), claim("x", "local"), claim("y", "local"), user("x", "x"), user("y", "y"))
    tried = []
    story.model.parts.scheduler.tracer = lambda pod, *_: tried.append(pod.fact["name"])
    story.at(1, *completed("x", "a", "n1")).at(2, user("x", "x", on="n1"), volume("b", "other"), claim("z", "local"))
    assert (story.placed, tried) == ({"x": "n1"}, [])
    story.at(3, volume("c", on="n2"))
    assert tried == ["y"]
