import pytest

from deadreckon.schemas.base import BadInput, validate
from deadreckon.schemas.fleets import FleetDeclared
from tests.support.story import Story, ask, fleet, gone, node, ping, room_pod, serving

PLAYERS = {"players": {"count": 0, "capacity": 10}}


def playing(name, count):
    return ping(name, "occupied", counters={"players": {"count": count, "capacity": 10}})


def desired(story):
    return story.sent("fleet.status")[-1].desired


def test_a_fleet_keeps_a_buffer_of_free_seats():
    declared = fleet("v1", 0, counters=PLAYERS, autoscaling={"counter": "players", "buffer": 12})
    story = Story(node("n1"), *serving("a", "b"), declared)
    assert desired(story.at(1, playing("a", 8)).at(3)) == 2
    backfill = ask("r", selectors=[{"state": "occupied"}], counters={"players": {"add": 1}})
    assert desired(story.at(4, backfill).at(6)) == 3
    assert desired(story.at(7, playing("a", 1)).at(45)) == 2
    assert desired(story.at(46, playing("a", 10), playing("b", 10)).at(48)) == 4
    assert desired(story.at(49, gone(room_pod("a"))).at(85)) == 3


def test_seats_are_counted_whatever_the_namespace_is_called():
    declared = fleet("v1", 0, namespace="a/b", counters=PLAYERS, autoscaling={"counter": "players", "buffer": 5})
    story = Story(node("n1"), room_pod("a", namespace="a/b"), declared)
    for second, count in ((1, 1), (2, 9)):
        story.at(second, ping("a", "occupied", namespace="a/b", counters={"players": {"count": count, "capacity": 10}}))
    assert desired(story.at(4)) == 2


def test_a_fleet_keeps_a_share_of_a_lists_seats_free():
    declared = fleet(
        "v1", 0, lists={"ids": {"capacity": 4}}, autoscaling={"list": "ids", "readyTarget": 0.75, "min": 1}
    )
    story = Story(node("n1"), *serving("a"), declared)
    story.at(1, ping("a", "occupied", lists={"ids": {"values": ["x", "y", "z"], "capacity": 4}})).at(3)
    # Three taken need nine free, of which the room has one.
    assert desired(story) == 3


@pytest.mark.parametrize(
    ("scaling", "problem"),
    [
        ({"counter": "typo", "buffer": 1}, "a new room needs 'typo'"),
        ({"list": "players", "buffer": 1}, "a new room needs 'players'"),
        ({"counter": "players"}, "needs readyTarget or buffer"),
        ({"counter": "players", "list": "players", "buffer": 1}, "not both"),
    ],
)
def test_autoscaling_on_seats_that_rooms_lack_is_refused(scaling, problem):
    with pytest.raises(BadInput, match=problem):
        validate(FleetDeclared, fleet("v1", 0, counters=PLAYERS, autoscaling=scaling)["data"])
