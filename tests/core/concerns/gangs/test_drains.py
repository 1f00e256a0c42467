"""A member that fits on a node is not placed there unless its whole gang can start."""

import pytest

from tests.core.concerns.consolidation.played import Played
from tests.core.concerns.test_permits import held, verdict
from tests.support.gangs import LABEL, group, member
from tests.support.pools import pool
from tests.support.story import Story, gone, node, pod

DRAINABLE = {"deadreckon.io/consolidate": "true"}


def evicting(*events):
    story = Story(node("a", 2, labels=DRAINABLE), node("b", 4), pod("web", 1, on="a"), pod("db", 3, on="b"), *events)
    taint = {"key": "deadreckon.io/disrupted", "value": story.at(61).sent("node.cordon")[0].plan}
    story.at(62, node("a", 2, labels=DRAINABLE, taints=[taint | {"effect": "NoSchedule"}])).at(80)
    assert [each.name for each in story.sent("pod.evict")] == ["web"]
    return story


def test_a_gang_that_was_stuck_before_a_drain_does_not_call_it_off_for_the_space_that_it_frees():
    story = evicting(group("g", 3), member("g", 0, 2), member("g", 1, 2)).at(81, gone(pod("web", 1, on="a")))
    assert (story.times("node.uncordon"), story.times("node.remove")) == ([], [81])


def test_a_gang_that_comes_during_a_drain_and_needs_the_node_gets_it():
    story = evicting().at(81, gone(pod("web", 1, on="a")), group("g", 1), member("g", 0, 2))
    assert (story.times("node.uncordon"), story.times("node.remove")) == ([81], [])


@pytest.mark.parametrize("groups", [[], [group("g", 2)]], ids=["no group", "too few members"])
def test_a_pool_does_not_pay_for_a_node_that_only_such_a_member_fits(groups):
    played = Played(pool(), *groups, pod("g-0", labels={LABEL: "g"}), nodes={"idle": ("xl",)}).run(2000)
    assert (played.kinds, played.bought) == ([], [])


def test_nor_for_one_that_only_a_rejected_pod_fits():
    assert Played(pool(), verdict("failed"), held("p"), nodes={"idle": ("xl",)}).run(2000).kinds == []


def test_a_node_that_nothing_would_buy_again_is_kept_for_it():
    assert not Story(node("a", labels=DRAINABLE), group("g", 2), member("g", 0)).at(2000).sent("node.cordon")
