"""A gang's members get their volumes together, or none does."""

from tests.support.gangs import LABEL, group
from tests.support.story import Story, node
from tests.support.volumes import chosen, claim, local_class, selected, storage_class, user, volume


def training(*volumes):
    members = [user(name, name, labels={LABEL: "ring"}, owner="Job/ring") for name in "xy"]
    claims = claim("x", "local"), claim("y", "local")
    return Story(node("n1"), node("n2"), local_class(), *volumes, *claims, group("ring", 2), *members)


def test_nothing_is_written_until_each_member_has_a_volume_and_none_is_bound_before_all_claims_are():
    story = training(volume("a", on="n1"))
    assert not chosen(story)
    given = chosen(story.at(1, volume("b", on="n2")).at(2))
    assert sorted(given.values()) == ["a", "b"]
    assert not story.at(3, claim("x", "local", volume=given["x"])).placed
    assert sorted(story.at(4, claim("y", "local", volume=given["y"])).placed.values()) == ["n1", "n2"]


def test_a_volume_that_one_member_loses_takes_back_the_others_write():
    story = training(volume("a", on="n1"), volume("b", on="n2")).at(1, volume("a", on="n1", claimed="rival")).at(30)
    assert (story.placed, {each.name for each in story.sent("write.withdraw")}) == ({}, {"b"})
    assert story.cpu("n2") == 0


def test_a_members_selected_node_that_has_gone_is_taken_back():
    members = [user(name, name, labels={LABEL: "ring"}, owner="Job/ring") for name in "xy"]
    story = Story(node("n1"), storage_class("fast"), claim("x"), claim("y", selected="n0"), group("ring", 2), *members)
    assert not selected(story)
    assert [(each.name, each.node) for each in story.at(70).sent("volume.unselect")] == [("y", "n0")]
    assert selected(story.at(71, claim("y")).at(72)) == {"x": "n1", "y": "n1"}
