import pytest

from tests.support.pools import pool, pool_node
from tests.support.story import Story, node, pod

EMPTY = [pool_node(f"n{i:02}", "s") for i in range(12)]


def cordoned(story):
    return sorted(story.firsts("node.cordon", "node"))


def test_a_pools_node_needs_no_label_and_is_removed_through_its_provider():
    provider = {"parameters": {"image": "7"}}
    story = Story(pool_node("n1", "s"), pool_node("n2", "s", pool="unknown"), pool(provider=provider)).at(61)
    [cordon] = story.sent("node.cordon")
    taint = {"key": "deadreckon.io/disrupted", "value": cordon.plan, "effect": "NoSchedule"}
    [remove] = story.at(62, pool_node("n1", "s", taints=[taint])).at(80).sent("node.remove")
    assert (remove.node, remove.pool, remove.launch) == ("n1", "main", "main-n1")
    assert remove.provider["parameters"] == {"image": "7"}


@pytest.mark.parametrize(
    ("budgets", "at_once"),
    [
        (None, 2),
        ([{"nodes": "50%"}], 6),
        ([{"nodes": "50%"}, {"nodes": 3, "reasons": ["empty"]}], 3),
        ([{"nodes": 0, "reasons": ["underused"]}], 2),
        ([{"nodes": "0"}], 0),
    ],
)
def test_the_tightest_budget_that_applies_holds(budgets, at_once):
    story = Story(pool(budgets=budgets), *EMPTY, consolidation={"maxDisruptedPercent": 0})
    assert len(cordoned(story.at(100))) == at_once


def test_a_budget_applies_only_in_its_windows():
    story = Story(pool(budgets=[{"nodes": 0, "windows": [{"start": "23:00", "end": "00:03"}]}]), *EMPTY).at(200)
    assert set(story.firsts("node.cordon", "node").values()) == {180}


def test_a_pool_says_which_nodes_may_go_and_when():
    def first(disruption, *pods):
        story = Story(pool(disruption=disruption), pool_node("n1", "s"), node("other"), *pods)
        return story.at(400).firsts("node.cordon", "node").get("n1")

    assert first({"consolidate": "never"}) is None
    assert first({"consolidate": "empty"}) == 60
    assert first({"consolidate": "empty"}, pod("a", on="n1")) is None
    assert first({"quietSeconds": 200}, pod("a", on="n1")) == 200


def test_of_two_nodes_that_could_be_emptied_the_dearer_goes():
    pods = pod("a", 1, on="small"), pod("b", "500m", on="big"), pod("c", "500m", on="big")
    assert cordoned(Story(pool(), pool_node("small", "s"), pool_node("big", "l"), *pods).at(100)) == ["big"]


def test_a_dry_pools_nodes_are_only_reported_while_others_are_drained():
    story = Story(pool(), pool("dry", dryRun=True), pool_node("n1", "l", pool="dry"), pool_node("n2", "s")).at(100)
    assert (cordoned(story), [plan.node for plan in story.sent("node.plan")]) == (["n2"], ["n1"])
