"""Logics, and what a release says of one that comes after it."""

from dataclasses import replace

import orjson
import pytest

from deadreckon.core.model import Model
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.rows import TimerRow, encode_row
from deadreckon.schemas.stored.versions import FORMAT, LOGIC, LOGICS, TooNew
from tests.support.story import Story, event, node, pod


def formats(story):
    return {orjson.loads(row)["format"] for row in story.rows.values()}


def test_rows_are_written_in_the_format_of_the_logic_and_all_again_when_it_is_raised():
    story = Story(node("n1"), pod("p", on="n1"), logic=1)
    assert formats(story) == {1}
    assert formats(story.at(1, logic=LOGIC)) == {FORMAT}


def test_a_zombies_entry_does_not_lower_the_logic():
    assert Story(logic=1).at(1, logic=LOGIC).at(2, logic=1).model.logic == LOGIC


def test_a_policy_is_journalled_and_stored_as_it_was_stated():
    stated = {"placement": {"strategy": "spread"}}
    lost = event("history.lost", reason="test", policy=stated)
    assert admit(event("policy.changed", **stated)).fact["data"] == admit(lost).fact["data"]["policy"] == stated
    assert Story(**stated).model.stated_policy == stated


def test_what_a_policy_leaves_out_takes_the_default_of_the_logic_in_force(monkeypatch):
    older = {"placement": {"strategy": "pack", "preemption": False}}
    monkeypatch.setitem(LOGICS, 1, replace(LOGICS[1], policy_defaults=older))
    story = Story(node("full"), node("empty"), pod("old", on="full"), logic=1, placement={"preemption": False})
    story.at(1, pod("before")).at(2, pod("after"), logic=LOGIC)
    assert story.placed == {"before": "full", "after": "empty"}
    assert not story.model.policy.placement.preemption


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (Entry("test", 0, 0, logic=LOGIC + 1), f"logic {LOGIC} at most, not {LOGIC + 1}"),
        (Entry("test", 0, 0, [event("comet.sighted")]), "does not know the event 'comet.sighted'"),
        (Entry("test", 0, 0, [event("policy.changed", rooms={"tides": 2})]), "the setting rooms.tides"),
    ],
)
def test_an_entry_of_a_later_release_is_refused_by_name(entry, message):
    with pytest.raises(TooNew, match=f"{message}.*; upgrade deadreckon"):
        Model("test").step(entry)


@pytest.mark.parametrize(
    ("key", "row", "message"),
    [
        ("comet/halley", encode_row({}), "the section 'comet'"),
        ("timer/comet/halley", encode_row(TimerRow(0)), "the timer 'comet'"),
        ("timer/bind/p", encode_row(TimerRow(0), "timer", FORMAT + 1), f"formats 1 to {FORMAT}, not {FORMAT + 1}"),
    ],
)
def test_a_row_of_a_later_release_is_refused_by_name(key, row, message):
    with pytest.raises(TooNew, match=f"{message}; upgrade deadreckon"):
        Model.restore("test", [(("revision", key), row)])


def test_a_logic_that_this_release_lacks_cannot_be_asked_for():
    with pytest.raises(BadInput, match=f"data.logic: .* not {LOGIC + 1}; upgrade every worker first"):
        admit(event("logic.raised", logic=LOGIC + 1))
