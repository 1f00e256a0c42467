"""What volumes mean for consolidation."""

import pytest

from tests.core.concerns.test_blockers import blocking, cordons
from tests.core.concerns.test_consolidation import candidate, tainted
from tests.core.explain.asking import why
from tests.support.pools import ZONE, bought, joins, pool, pool_node
from tests.support.story import Story, gone, node
from tests.support.volumes import bound, claim, csi_driver, csi_node, local_class, rewritten, storage_class, user


def cluster(*events):
    return Story(candidate(), node("new"), storage_class("fast"), *events)


def test_a_node_that_a_claim_waits_on_is_kept_until_the_claim_is_bound():
    story = cluster(claim("db", selected="old")).at(200)
    assert (blocking(story), cordons(story)) == (["ClaimWaits"], [])
    assert cordons(story.at(201, *bound("db")).at(400))


def test_a_node_is_kept_while_a_write_that_selects_it_may_still_land():
    pod = user("db", "db", nodeSelector={"kubernetes.io/hostname": "old"})
    story = cluster(unbound := claim("db"), pod).at(1, gone(pod)).at(200)
    assert (blocking(story), cordons(story)) == (["ClaimWaits"], [])
    assert cordons(story.at(201, rewritten(unbound)).at(400))


def test_a_drain_is_called_off_when_a_claim_selects_its_node():
    story = cluster(*bound("a"), user("a", "a", on="old")).at(60)
    story.at(61, claim("db", selected="old"), tainted(story)).at(100)
    assert story.sent("node.uncordon", node="old")
    assert not story.sent("pod.evict")


def test_the_pods_of_one_node_do_not_each_take_the_last_slot_of_another():
    pods = *bound("a"), *bound("b"), user("a", "a", on="old"), user("b", "b", on="old")
    story = cluster(csi_node("new", 1), *pods).at(200)
    assert not cordons(story)
    assert "fits on no other node" in why(story, "node/old")["headline"]
    assert cordons(story.at(201, csi_node("new", 2)).at(400))


def test_a_pod_with_a_single_pod_claim_is_moved_and_its_replacement_takes_the_kept_space():
    fields = {"owner": "StatefulSet/db"}
    story = cluster(*bound("db", modes=["ReadWriteOncePod"]), old := user("db-0", "db", on="old", **fields)).at(60)
    assert story.at(61, tainted(story)).at(100).sent("pod.evict", name="db-0")
    assert story.at(101, gone(old), user("db-0", "db", uid="again", **fields)).placed == {"db-0": "new"}


@pytest.mark.parametrize(
    ("storage", "blockers"),
    [
        (csi_driver(reports_capacity=False), []),
        (csi_driver(), ["EphemeralVolume"]),
        (local_class("fast"), ["EphemeralVolume"]),
    ],
)
def test_a_pod_with_an_ephemeral_volume_is_moved_only_if_a_new_one_is_sure_to_be_had(storage, blockers):
    pod = user("job", ephemeral=["tmp"], on="old")
    story = cluster(*bound("job-tmp", owner=("job", "job")), pod).at(1, rewritten(storage))
    assert blocking(story) == blockers
    assert bool(cordons(story.at(200))) == (not blockers)


def test_a_node_is_replaced_by_a_cheaper_one_in_the_zone_of_its_pods_volume():
    disk, pod = bound("db", zone="b", modes=["ReadWriteOncePod"]), user("db-0", "db", on="big", owner="StatefulSet/db")
    # Another node must reach the volume, or this one would be its only place.
    full = node("full", "100m", labels={ZONE: "b"})
    story = Story(pool(zones="abc"), pool_node("big", "xl", "b"), csi_node("big", 1), full, *disk, pod).at(100)
    [create] = bought(story)
    assert (create.data["type"], create.labels[ZONE]) == ("s", "b")
    assert story.at(110, joins(create, name="small")).at(130).sent("node.cordon", node="big")
