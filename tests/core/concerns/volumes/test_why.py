"""What `why` says of claims and volumes."""

from tests.core.explain.asking import said, steps, why
from tests.support.story import Story, event, node
from tests.support.volumes import bound, capacity, claim, csi_driver, csi_node, local_class, storage_class, user, volume


def standings(answer):
    return {each["claim"]: each["summary"] for each in answer["claims"]}


def details(answer):
    return {group["code"]: group["detail"] for group in answer["blockers"]}


def test_each_claim_has_the_volume_that_it_would_get_is_to_get_or_has():
    storage = (
        local_class(),
        storage_class("fast"),
        volume("disk", on="n2"),
        claim("a", "local"),
        claim("b"),
        *bound("c"),
    )
    story = Story(event("acting.paused"), node("n1"), node("n2"), *storage, user("db", "a", "b", "c"))
    assert list(standings(why(story, "pod/db")).values()) == [
        "would get disk on n2",
        "would be provisioned for n2",
        "bound to pv-c",
    ]
    answer = why(story.at(1, event("acting.resumed")), "pod/db")
    assert (answer["state"], standings(answer)["default/a"]) == ("preparing", "is to get disk")
    assert 'waits for the claim "a" to be bound to the volume "disk"' in answer["headline"]


def test_a_missing_volume_is_named_and_advised():
    story = Story(node("n1"), local_class(), volume("far", on="n9"), claim("data", "local"), user("db", "data"))
    answer = why(story, "pod/db")
    assert "suit default/data (8Gi), and the class local provisions none" in details(answer)["NoVolume"]
    assert "1 suitable free volume, and no provisioner" in standings(answer)["default/data"]
    assert steps(answer) == {"cluster": ["add a volume of 8Gi and the class local on n1, for default/data"]}


def test_a_lack_of_capacity_shows_what_is_promised():
    storage = storage_class("fast"), csi_driver(), capacity("10Gi", on="n1"), claim("other", selected="n1")
    story = Story(node("n1"), *storage, claim("data"), user("db", "data"))
    answer = why(story, "pod/db")
    assert "n1 has 10Gi free, 8Gi promised to other claims" in details(answer)["NoStorage"]
    assert steps(answer) == {"cluster": ["have 8Gi of the class fast free on n1"]}
    assert why(story, "node/n1")["provisioning"] == ["default/other"]


def test_an_attach_limit_and_a_claims_holder_are_named():
    storage = csi_node("n1", 1), *bound("a", modes=["ReadWriteOncePod"]), *bound("b")
    story = Story(node("n1"), *storage, user("first", "a", on="n1"), user("second", "a"), user("third", "b"))
    second, third = why(story, "pod/second"), why(story, "pod/third")
    assert details(second) == {"ClaimInUse": "default/a is used by default/first on n1"}
    assert steps(second)["cluster"] == ["remove or move default/first"]
    assert details(third) == {"AttachLimit": "it has 1 volume of disks.example.com, and n1 has 1 of 1"}
    assert "It has 1 of the 1 volume that disks.example.com can attach" in said(why(story, "node/n1"))


def test_a_pod_that_backs_off_from_a_provisioner_says_so():
    story = Story(node("n1"), storage_class("fast"), claim("data"), user("db", "data"))
    answer = why(story.at(1, claim("data", selected="n1"), claim("data")), "pod/db")
    assert 'because provisioning a volume for the claim "data" failed there. It is tried again in' in answer["headline"]
    assert "has just failed for n1" in standings(answer)["default/data"]
