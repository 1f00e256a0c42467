"""What a room holds, while allocations and reports cross."""

import itertools

import pytest

from deadreckon.schemas.room_contents import MOST_PENDING
from deadreckon.schemas.room_events import Allocation
from tests.core.concerns.test_allocation import given, players, refusal
from tests.core.explain.asking import said, why
from tests.support.story import Story, ask, event, fleet, gone, listed, node, ping, room_pod, serving

_keys = itertools.count()


def seats(count=1, key=None, **fields):
    key = key or f"seat-{next(_keys)}"
    return ask(key, selectors=[{"state": "occupied"}], counters={"players": {"add": count}}, **fields)


def playing(count, **fields):
    return ping("a", "occupied", counters=players(count), **fields)


def match_of(count, *, sdk=None, **fields):
    return Story(node("n1"), room_pod("a"), playing(count, **fields), fleet("v1", 1, sdk=sdk))


def status(story, second):
    return story.at(second, event("room.asked", fleet="duel", room="a")).sent("room.status")[-1]


def counted(story, second):
    return status(story, second).counters["players"]["count"]


def test_additions_count_at_once_and_once_and_must_fit_though_no_selector_asks_for_space():
    story = match_of(7).at(1, seats(2, "q1"), seats(2, "q1"), seats(2, "q2"), seats(1, "q3"), seats(1, "q4"))
    first, repeat, _ = story.at(2).sent("room.allocate")
    assert (first.data, first.counters, list(given(story))) == (repeat.data, players(9), ["q1", "q3"])
    assert "2 allocations that its server has not reported yet; the last hold lapses in" in said(why(story, "room/a"))


def test_without_seen_an_addition_counts_until_a_rise_accounts_for_it_or_its_hold_lapses():
    story = match_of(6, sequence=1).at(1, seats(2)).at(100, seats(2))
    assert counted(story.at(101, playing(6, sequence=2)), 101) == 10
    assert counted(story.at(102, playing(7, sequence=4), playing(0, sequence=3)), 102) == 10
    # One leaves.
    assert counted(story.at(103, playing(6, sequence=5)), 103) == 9
    assert [counted(story, second) for second in (300, 301, 400)] == [9, 8, 6]


def test_with_seen_an_addition_counts_until_the_server_has_seen_it_whatever_the_count_does():
    story = match_of(6, seen=0).at(1, seats(2), seats(2))
    assert counted(story.at(2, playing(7, seen=0)), 1000) == 11
    assert counted(story.at(1001, playing(8, seen=1), playing(0, seen=0)), 1001) == 10
    assert [each["number"] for each in status(story, 1002).pending] == [2]


def test_a_list_takes_a_value_once_and_never_more_than_its_capacity():
    def join(key, *names, **change):
        return ask(key, selectors=[{"state": "occupied"}], lists={"team": {"add": names, **change}})

    def team(*names):
        return ping("a", "occupied", lists={"team": {"values": names, "capacity": 3}})

    story = match_of(0).at(1, team("ann", "bo"), join("q1", "ann", "cy"), join("q2", "di"), join("q3", "cy"))
    story.at(2, team("ann", "bo"), join("q4", "di"), join("q5", "di", remove=["bo"]), join("q6", capacity=2))
    assert list(given(story)) == ["q1", "q3", "q5"]
    story.at(3, team("ann", "cy", "di")).at(4, team("ann"))
    assert (status(story, 4).lists, status(story, 4).pending) == ({"team": {"capacity": 3, "values": ["ann"]}}, [])


def test_a_new_room_has_the_fleets_counters_which_we_keep_for_a_server_that_reports_none():
    story = Story(node("n1"), *serving("a"), fleet("v1", 1, counters=players(1, 4)))
    story.at(1, ask("q", counters={"players": {"add": 2}}, metadata={"labels": {"map": "dust"}}))
    story.at(2, ping("a", "occupied"), fleet("v1", 1, counters=players(0, 8)), seats(2), seats(1))
    later = status(story, 400)
    assert (later.counters, later.labels["map"], later.pending) == (players(4, 4), "dust", [])
    again = status(story.at(401, ping("a")), 401)
    assert (again.state, again.counters, "map" in again.labels) == ("ready", players(0, 8), False)


def test_a_room_that_is_found_in_a_match_is_not_taken_to_be_empty():
    story = Story(node("n1"), *serving("a", status="occupied"), fleet("v1", 1, counters=players(0))).at(1, seats())
    assert refusal(story) == "of 1 occupied room, 1 has no counter players"


def test_a_match_that_ends_while_players_are_on_their_way_keeps_its_room_for_the_hold():
    story = match_of(5).at(1, seats()).at(2, playing(5)).at(3, ping("a", counters=players(0)), fleet("v1", 0), ask("q"))
    assert "q" not in given(story)
    assert "held for players" in why(story, "room/a")["headline"]
    assert story.at(200, ping("a")).at(400).times("room.delete")[0] == 301


def test_the_last_to_write_a_label_has_it():
    story = Story(node("n1"), room_pod("a"), ping("a", labels={"lock": "free"}), fleet("v1", 1))
    story.at(1, ask("q", metadata={"labels": {"lock": "taken"}})).at(2, ping("a", "occupied", labels={"lock": "free"}))
    assert status(story, 2).labels["lock"] == "taken"
    assert status(story.at(3, ping("a", "occupied", labels={"lock": "open"})), 3).labels["lock"] == "open"


def test_an_sdk_room_hears_at_once_and_is_occupied_until_its_server_has_seen_that_and_is_ready_again():
    story = Story(node("n1"), room_pod("a"), ping("a", seen=0), fleet("v1", 1, sdk="agones"))
    story.at(0.1, ask("q1", metadata={"annotations": {"mode": "duel"}}))
    told = story.sent("room.status")[-1]
    assert (told.second, told.state, told.pending[0]["metadata"]) == (
        0.1,
        "allocated",
        {"annotations": {"mode": "duel"}},
    )
    story.at(1000, ping("a", seen=0), ask("q2"))
    assert story.times("room.status") == [0, 0.1, 1000]
    story.at(1001, ping("a", "occupied", seen=1)).at(1002, ping("a", "starting", seen=0), ask("q3"))
    story.at(1003, ping("a", seen=1), ask("q4"))
    assert [(each.request, each.number) for each in story.sent("room.allocate")] == [("q1", 1), ("q4", 2)]


@pytest.mark.parametrize(("keys", "length"), [(100, 1), (1, 20_000)])
def test_a_reused_sdk_room_is_not_filled_up_by_the_metadata_of_its_past_matches(keys, length):
    story = Story(node("n1"), room_pod("a"), ping("a", seen=0), fleet("v1", 1, sdk="agones"))
    for match in range(1, 8):
        story.at(match, ask(f"q{match}", metadata={"annotations": {f"{match}-{n}": "x" * length for n in range(keys)}}))
        story.at(match, ping("a", "occupied", seen=match)).at(match + 0.5, ping("a", seen=match))
    assert (len(given(story)), len(status(story, 9).annotations)) == (7, keys)


def test_an_sdk_room_without_seen_stays_occupied_past_its_hold():
    story = Story(node("n1"), *serving("a"), fleet("v1", 1, sdk="agones")).at(1, ask("q1")).at(2, ping("a"))
    story.at(3600, ask("q2")).at(3601, ping("a"), ask("q3"))
    assert (list(given(story)), story.sent("room.delete")) == (["q1", "q3"], [])


def test_a_status_goes_out_once_a_second_at_most_only_for_a_change_and_when_asked_even_while_paused():
    story = match_of(1).at(0.2, playing(2)).at(0.4, playing(3)).at(5, playing(3))
    story.at(6, node("n1", status={"addresses": [{"type": "ExternalIP", "address": "192.0.2.7"}]}))
    assert [(each.second, each.host) for each in story.sent("room.status")] == [(0, "n1"), (1, "n1"), (6, "192.0.2.7")]
    assert status(story.at(7, event("acting.paused")), 8).second == 8
    story.at(9, event("acting.resumed"), gone(room_pod("a"))).at(20)
    assert story.sent("room.status", room="a")[-1].state == "missing"
    assert not [key for _, key in story.rows if key.endswith("duel/a")]


def test_a_server_that_reports_nothing_back_is_given_only_so_much():
    story = match_of(0, seen=0).at(1, *(seats(0) for _ in range(MOST_PENDING + 1)))
    assert (len(given(story)), "too many allocations" in refusal(story)) == (MOST_PENDING, True)
    story = match_of(0, seen=0).at(1, *(seats(metadata={"annotations": {"a": "x" * 30_000}}) for _ in range(4)))
    assert len(given(story)) == 3
    assert max(len(row) for (_, key), row in story.rows.items() if key.startswith("answers/")) < 2000


@pytest.mark.parametrize("seen", [None, 4])
@pytest.mark.parametrize("knows_changes", [True, False])
def test_seats_that_were_given_before_history_was_lost_still_count(seen, knows_changes):
    story = Story(*listed("Node", node("n1")), *listed("Pod", room_pod("a")), fleet("v1", 1), live=True)
    story.at(1, playing(7, seen=seen), seats(2, "before"))
    [answer] = story.sent("room.allocate")
    fields = [each.alias for each in Allocation.model_fields.values()][: None if knows_changes else 4]
    published = {field: answer.data.get(field) for field in fields}
    story.at(2, event("history.lost", reason="a test")).at(3, playing(7, seen=seen))
    story.at(4, event("barrier.reached", barrier=story.sent("cluster.barrier")[0].barrier, allocations=[published]))
    story.at(5, *listed("Node", node("n1")), *listed("Pod", room_pod("a")), fleet("v1", 1))
    story.at(6, seats(2, "before"), seats(2, "two"), seats(1, "one"))
    assert list(given(story)) == ["before", "one"][: 1 + knows_changes]
    assert counted(story, 6) == (10 if knows_changes else 7)
    story.at(306, playing(8, seen=seen and seen + 1), seats(1, "after the hold"))
    assert "after the hold" in given(story)


def test_allocations_cannot_grow_a_rooms_lists_past_what_a_report_may_hold():
    story = Story(node("n1"), room_pod("a"), ping("a", "occupied", lists={"chat": {}}, seen=0), fleet("v1", 1))
    for turn in range(1, 8):
        lines = [f"{turn}-{line}".ljust(250) for line in range(100)]
        request = ask(f"q{turn}", selectors=[{"state": "occupied"}], lists={"chat": {"add": lines}})
        story.at(turn, ping("a", "occupied", seen=turn - 1), request)
    assert list(given(story)) == ["q1", "q2", "q3", "q4", "q5"]


def test_a_barrier_can_list_an_allocation_that_follows_the_highest_seen():
    [answer] = match_of(1, seen=2**53).at(1, seats()).sent("room.allocate")
    assert Allocation.model_validate(answer.data).number == 2**53 + 1
