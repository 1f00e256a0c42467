"""Maestro's calls in the model: their order, their contents, and what matchmakers are told."""

import pytest

from deadreckon.schemas.base import BadInput
from tests.support.story import Story, ask, event, fleet, gone, node, ping, room_pod, serving

FORWARDERS = [{"name": "m", "address": "matchmaker.example:80", "metadata": {"z": 1, "a": 2}}]


def says(status, second, call="status", room="a", **details):
    return ping(room, status, sequence=second, maestro={"call": call, **details})


def repeats(status, second, **details):
    return says(status, second, "ping", **details)


def player(name, does):
    return event("room.announced", fleet="duel", room="a", event=does, player=name, metadata={"playerId": name})


def one_room(**settings):
    return Story(node("n1"), fleet("v1", 1, **settings), room_pod("a"), says("ready", 0))


def shown(story):
    return story.sent("room.status", room="a")[-1]


def told(story):
    return [f"{each.call} {each.event}" for each in story.sent("room.forward", room="a")]


@pytest.mark.parametrize(
    ("calls", "state"),
    [
        ([says("occupied", 5), repeats("ready", 5)], "occupied"),
        ([says("ready", 5), repeats("starting", 5)], "ready"),
        ([says("occupied", 5), says("ready", 4), repeats("ready", 5)], "occupied"),
        ([says("occupied", 5), says("ready", 5)], "ready"),
        ([says("occupied", 5), repeats("ready", 6)], "ready"),
        ([says("ready", 5), repeats("occupied", 5)], "occupied"),
        ([repeats("occupied", 5), repeats("ready", 5)], "ready"),
    ],
)
def test_within_one_second_a_ping_never_undoes_a_status_call(calls, state):
    story = one_room(forwarders=FORWARDERS)
    for each in calls:
        story.at(5, each)
    assert shown(story.at(7)).state == state
    assert told(story)[-1].endswith(state)


def test_a_cluster_that_is_not_yet_raised_still_counts_a_ping():
    story = Story(node("n1"), fleet("v1", 1), room_pod("a"), says("occupied", 1, metadata={"a": 1}), logic=4)
    assert story.sent("room.shield", room="a")
    assert "maestro" not in story.entries[0].events[-1]["data"]
    for later in (repeats("starting", 2), ping("a", maestro={}, labels={})):
        with pytest.raises(BadInput, match="needs logic 5"):
            story.at(1, later)


def test_metadata_and_running_matches_are_shown_and_an_empty_ping_keeps_the_metadata():
    story = one_room().at(2, says("ready", 2, metadata={"map": "dust", "bots": 2}, runningMatches=5))
    metadata = {"deadreckon.io/metadata": '{"bots":2,"map":"dust"}'}
    assert (shown(story).state, shown(story).annotations) == (
        "ready",
        metadata | {"deadreckon.io/running-matches": "5"},
    )
    assert shown(story.at(4, repeats("ready", 4))).annotations == metadata


def test_a_room_for_several_matches_outlives_a_rollout_until_none_runs():
    counters = {"matches": {"capacity": 3}}
    story = one_room(counters=counters, forwarders=FORWARDERS).at(2, repeats("ready", 2, runningMatches=2))
    assert (shown(story).state, shown(story).counters) == ("occupied", {"matches": {"count": 2, "capacity": 3}})
    assert told(story)[-1] == "resync ready"
    story.at(3, fleet("v2", 1, counters=counters))
    story.at(4, *serving(story.sent("room.create")[-1].room, version="v2")).at(9, repeats("ready", 9))
    assert story.times("room.delete", room="a") == [9]


def test_player_events_keep_a_declared_list_until_the_match_ends():
    story = one_room(lists={"players": {"capacity": 2}}).at(2, says("occupied", 2))
    story.at(4, *(player(name, "playerJoin") for name in "ppq"))
    assert shown(story).lists["players"] == {"values": ["p", "q"], "capacity": 2}
    seat = {"selectors": [{"state": "occupied", "lists": {"players": {"minAvailable": 1}}}]}
    story.at(6, ask("full", **seat)).at(8, player("p", "playerLeft")).at(10, ask("free", **seat))
    assert [each.request for each in story.sent("room.allocate")] == ["free"]
    assert shown(story.at(12, says("occupied", 12), says("ready", 12))).lists["players"]["values"] == []


def test_matchmakers_hear_each_call_in_order_and_of_the_end_but_never_that_a_going_room_is_ready():
    story = one_room(forwarders=FORWARDERS).at(1, repeats("ready", 1), says("occupied", 1, metadata={"b": 1, "a": 2}))
    story.at(2, player("p", "playerJoin"), event("room.announced", fleet="duel", room="a", event="won"))
    story.at(3, says("ready", 3), says("ready", 3, room="never-seen"), fleet("v1", 0, forwarders=FORWARDERS))
    story.at(4, repeats("ready", 4), says("terminating", 4)).at(5, gone(room_pod("a")))
    assert told(story) == [
        *("status ready", "resync ready", "status occupied", "playerEvent playerJoin", "roomEvent won"),
        *("status terminated", "status terminating", "status terminated"),
    ]
    [occupied] = story.sent("room.forward", event="occupied")
    assert (occupied.host, occupied.metadata, occupied.forwarders) == ("n1", {"a": 2, "b": 1}, FORWARDERS)
    assert not story.sent("room.forward", room="never-seen")


def test_a_pause_holds_back_only_the_end_and_shadow_mode_forwards_nothing():
    story = (
        one_room(forwarders=FORWARDERS).at(1, event("acting.paused"), repeats("ready", 1)).at(1, gone(room_pod("a")))
    )
    assert told(story) == ["status ready", "resync ready"]
    assert told(story.at(2, event("acting.resumed")))[2:] == ["status terminated"]
    shadow = Story(event("mode.changed", mode="shadow"), node("n1"), fleet("v1", 1, forwarders=FORWARDERS))
    assert told(shadow.at(1, *serving("a"), player("p", "playerJoin")).at(2, gone(room_pod("a")))) == []


def test_a_report_to_an_unknown_fleet_is_warned_of_once_unless_the_fleet_follows():
    story = Story(node("n1"), ping("a"), ping("b", namespace="games"), ping("c", namespace="games"))
    story.at(5, fleet("v1", 0)).at(30, ping("b", namespace="games")).at(60)
    [warning] = story.sent("object.warn", code="UnknownFleet")
    assert (warning.second, warning.kind, warning.namespace, warning.name) == (10, "Fleet", "games", "duel")
    assert "such as 'b'" in warning.message
    assert "The namespace 'default' has one" in warning.message
    assert not Story(ping("a"), logic=4).at(60).sent("object.warn")
