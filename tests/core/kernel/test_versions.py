"""Logics, and what a release says of one that comes after it."""

from dataclasses import replace

import orjson
import pytest

from deadreckon.core.model import Model
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit
from deadreckon.schemas.kinds.budget import BUDGET
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.rows import TimerRow, encode_row
from deadreckon.schemas.stored.versions import FORMAT, LOGIC, LOGICS, TooNew
from tests.support.story import Story, event, listed, node, observed, pod


def formats(story):
    return {orjson.loads(row)["format"] for row in story.rows.values()}


def test_rows_are_written_in_the_format_of_the_logic_and_all_again_when_it_is_raised():
    story = Story(node("n1"), pod("p", on="n1"), logic=1)
    assert formats(story) == {1}
    assert formats(story.at(1, logic=LOGIC)) == {FORMAT}


def test_a_zombies_entry_does_not_lower_the_logic():
    assert Story(logic=1).at(1, logic=LOGIC).at(2, logic=1).model.logic == LOGIC


def test_the_cluster_is_listed_again_after_an_older_zombie_has_journalled_news():
    story = Story(*listed("Node", node("n1")), *listed("Pod"), live=True).at(1, logic=5)
    story.at(2, late := pod("p"), logic=5).at(3, *listed("Node", node("n1")), *listed("Pod", late))
    assert (story.times("cluster.relist"), story.times("pod.bind")) == ([2], [3])


@pytest.mark.parametrize("zombie_has", [slice(0, 2), slice(1, 2), slice(1, 1)])
def test_a_list_whose_objects_an_older_zombie_passed_over_deletes_nothing(zombie_has):
    story, markers = Story(observed("daemonset", "agent")), listed("DaemonSet")
    story.at(1, *markers[: zombie_has.start]).at(2, *markers[zombie_has], node("n1"), logic=5)
    assert list(story.at(3, *markers[zombie_has.stop :]).model.state.objects["DaemonSet"]) == ["default/agent"]
    assert story.model.acting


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


@pytest.fixture
def budgets_came_with_the_newest_logic(monkeypatch):
    monkeypatch.setitem(KINDS, BUDGET.name, replace(BUDGET, since_logic=LOGIC))


@pytest.mark.usefixtures("budgets_came_with_the_newest_logic")
def test_a_new_kind_counts_for_nothing_before_its_logic_and_is_listed_before_anything_is_decided_under_it():
    unfinished = listed(BUDGET.name)[0]
    story = Story(*listed("Node", node("n1")), *listed("Pod"), unfinished, pod("before"), live=True, logic=1)
    after = pod("after")
    story.at(1, after, logic=LOGIC).at(2, *listed("Node", node("n1")), *listed("Pod", after), logic=LOGIC)
    story.at(3, *listed(BUDGET.name), logic=LOGIC)
    assert (story.times("cluster.relist"), story.firsts("pod.bind")) == ([1], {"before": 0, "after": 3})


def test_nothing_that_was_ranked_under_one_logic_is_used_under_the_next():
    story = Story(node("n1"), pod("p"), logic=1)
    assert story.model.state.ledger.grid.memo
    state = story.at(1, logic=LOGIC).model.state
    assert (state.ledger.grid.memo, state.placer.rules.logic.number) == ({}, LOGIC)
