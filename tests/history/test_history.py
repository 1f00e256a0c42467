"""How events become entries."""

import pytest

from deadreckon.history.replay import read_history
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.policy import Policy
from tests.history.samples import START, entries_in, event, lines, node, observed, saved, stamp


def at(seconds, name, **fields):
    return observed(node(name), seconds, **fields)


def outline(entries):
    return [((each.time - START) / SECOND, "".join(fact["data"]["name"] for fact in each.events)) for each in entries]


def test_consecutive_events_of_one_time_form_an_entry_and_untimed_ones_join_it(tmp_path):
    entries = entries_in(tmp_path, lines(at(None, "a"), at(5, "b"), at(5, "c"), at(6, "d"), at(None, "e"), at(6, "f")))
    assert outline(entries) == [(5, "abc"), (6, "def")]
    assert [entry.offset for entry in entries] == [0, 1]


def test_time_never_goes_backwards(tmp_path):
    entries = entries_in(tmp_path, lines(at(9, "a"), at(3, "b"), at(3, "c"), at(10, "d")))
    assert outline(entries) == [(9, "a"), (9, "bc"), (10, "d")]


def test_an_untimed_history_takes_its_newest_creation_time_or_else_the_epoch(tmp_path):
    created = [lines(node(name, creationTimestamp=stamp(seconds))) for name, seconds in (("a", 7), ("b", 2))]
    assert outline(entries_in(tmp_path, *created)) == [(7, "ab")]
    assert entries_in(tmp_path, lines(node("a")))[0].time == 0


def test_files_are_merged_by_time_and_in_their_given_order_at_equal_times(tmp_path):
    files = lines(node("s")), lines(at(2, "z"), at(4, "y")), lines(at(1, "c"), at(2, "b"), at(3, "a"))
    assert outline(entries_in(tmp_path, *files)) == [(1, "sc"), (2, "zb"), (3, "a"), (4, "y")]


def test_the_cluster_is_the_one_asked_for_or_default_or_the_only_one(tmp_path):
    east, west = lines(at(1, "e", cluster="east")), lines(at(2, "w", cluster="west"))
    assert outline(entries_in(tmp_path, east + west, cluster="west")) == [(2, "w")]
    assert outline(entries_in(tmp_path, east + lines(at(3, "d")))) == [(3, "d")]
    assert entries_in(tmp_path, east)[0].cluster == "east"
    with pytest.raises(BadInput, match="--cluster: 'east', 'west'"):
        entries_in(tmp_path, east, west)
    with pytest.raises(BadInput, match="no cluster 'north'; it has 'east'"):
        entries_in(tmp_path, east, cluster="north")


@pytest.mark.parametrize(
    ("until", "expected"),
    [(0, []), (1, [(1, "a")]), (3, [(1, "a"), (3, "")]), (5, [(1, "a"), (5, "b")]), (99, [(1, "a"), (5, "b")])],
)
def test_time_passes_up_to_until_only_within_the_history(tmp_path, until, expected):
    history = read_history([saved(tmp_path, lines(at(1, "a"), at(5, "b")))])
    assert outline(history.until(START + until * SECOND).entries()) == expected


def test_another_policy_replaces_every_recorded_one_and_leaves_the_history_as_it_was(tmp_path):
    lost = event("history.lost", {"reason": "expired"}, 3)
    history = read_history([saved(tmp_path, lines(at(1, "a"), event("policy.changed", {}, 2), lost))])
    policy = Policy.model_validate({"placement": {"strategy": "pack"}})
    first, second, third = (entry.events[0]["data"] for entry in history.under(policy).entries())
    assert first == second == third["policy"] == policy.stated()
    assert [len(entry.events) for entry in history.entries()] == [1, 1, 1]
