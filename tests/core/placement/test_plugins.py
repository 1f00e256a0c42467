import numpy as np
import pytest

from deadreckon.api import Plugin
from deadreckon.core.inventory.selectors import Query, label_tag
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.plugins.guard import PluginFault
from deadreckon.core.placement.rule import LoadRule, NodeRule, Obstacle
from deadreckon.schemas.scheduler_profiles import PluginUnavailable
from tests.core.concerns.test_consolidation import WEB, candidate
from tests.core.explain.asking import said, why
from tests.support.story import Story, event, gone, node, pod

GOLD = {"labels": {"tier": "gold"}}
USE = {"name": "mine", "version": 1}


class Tiers(Plugin):
    def __init__(self, label="tier"):
        self.label = label

    def reject(self, pod, node):
        wanted = pod.labels.get(self.label)
        return None if wanted in (None, node.labels.get(self.label)) else f"it needs the tier {wanted} {{x}}"

    def score(self, pod, node):
        return int(node.labels.get("merit", 0))


def story_with(plugin, *events, **use):
    return Story(*events, plugins=lambda _: plugin, placement={"plugins": [USE | use]})


def made_of(base=Plugin, **members):
    return type("Made", (base,), members)


def test_a_filter_keeps_a_pod_pending_with_its_reason_until_a_node_suits():
    story = story_with(Tiers, node("a"), pod("p", **GOLD))
    assert story.why_pending("p") == "0/1 nodes are available: 1 node(s) were rejected by the plug-in mine."
    found = why(story, "pod/p")
    assert "the plug-in mine: it needs the tier gold {x}" in said(found)
    assert found["profile"]["plugins"] == [USE]
    assert story.at(1, node("a", **GOLD)).placed == {"p": "a"}


def test_a_score_outranks_free_resources_and_why_shows_its_share():
    nodes = node("a"), node("b", labels={"merit": "40"}), pod("load", 4, on="b")
    story = story_with(Tiers, *nodes, pod("p"), weight=2)
    assert story.placed == {"p": "b"}
    found = why(story, "pod/p")
    assert [each["plugins"] for each in found["placement"]["scores"]] == [{"mine": 80}, {"mine": 0}]
    assert "the plug-in mine gives 80 for b, 0 for a" in said(found)
    assert "b beats a: plug-ins score it higher" in said(found)


def test_settings_reach_the_constructor_and_a_change_of_them_wakes_pending_pods():
    story = story_with(Tiers, node("a"), pod("p", labels={"class": "x"}), settings={"label": "class"})
    assert story.placed == {}
    assert story.at(1, event("policy.changed", placement={"plugins": [USE]})).placed == {"p": "a"}


def test_alike_pods_of_two_profiles_are_judged_apart():
    profiles = [{"schedulerName": "free", "plugins": []}, {"schedulerName": "heir"}]
    names = {"a": "deadreckon", "b": "free", "c": "heir"}
    pods = [pod(name, owner="ReplicaSet/one", schedulerName=each, **GOLD) for name, each in names.items()]
    story = Story(*pods, plugins=lambda _: Tiers, placement={"plugins": [USE], "profiles": profiles})
    assert story.at(1, node("n")).placed == {"b": "n"}


def test_preemption_and_drains_obey_a_filter():
    story = story_with(Tiers, node("a", 4), pod("low", 4, on="a"), pod("vip", 4, priority=9, **GOLD))
    assert story.sent("pod.evict") == []
    for labels, drains in (({}, 0), (GOLD, 1)):
        story = story_with(Tiers, candidate(), node("new", **labels), pod("w", on="old", **WEB | GOLD))
        assert len(story.at(61).sent("node.cordon")) == drains


def test_another_schedulers_daemon_keeps_its_space_whatever_a_plugin_says():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    pinned = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    daemon = pod("d", 2, owner="DaemonSet/d", schedulerName="default-scheduler", affinity=pinned, **GOLD)
    assert story_with(Tiers, node("a", 4), daemon, pod("p", 3)).placed == {}


def test_replicas_are_judged_once_and_again_only_on_a_node_that_changes():
    asked = []
    counting = made_of(reject=lambda _, pod, node: asked.append(node.name), applies_to=lambda _, pod: bool(pod.labels))
    story = story_with(counting, node("a"), node("b"), pod("plain"))
    assert asked == []
    story.at(1, *(pod(f"p{n}", owner="ReplicaSet/p", **GOLD) for n in range(3)))
    # Once for the model, and once for its restored twin.
    assert sorted(asked) == ["a", "a", "b", "b"]
    story.at(2, node("b", 9))
    assert asked[4:] == ["b"]


@pytest.mark.parametrize(
    ("members", "text"),
    [
        ({"reject": lambda _, pod, node: node.labels["rack"]}, "reject raised KeyError('rack')"),
        ({"reject": lambda *_: True}, "reject returned True, not a reason or None"),
        ({"reject": lambda _, pod, node: pod.annotations}, "annotations are not kept in the journal"),
        ({"reject": lambda _, pod, node: node.labels.clear()}, "reject raised AttributeError"),
        ({"score": lambda *_: 0.5}, "score returned 0.5, not an int from 0 to 100"),
        ({"score": lambda *_: 101}, "score returned 101"),
        ({"score": lambda *_: 1, "applies_to": lambda *_: 1 / 0}, "applies_to raised ZeroDivisionError"),
        ({"score": lambda *_: 1, "applies_to": lambda *_: None}, "applies_to returned None, not a bool"),
    ],
)
def test_a_fault_keeps_the_pod_pending_and_why_names_it(members, text):
    story = story_with(made_of(**members), node("a"), pod("p"))
    assert story.why_pending("p") == "0/1 nodes are available: 1 node(s) made the plug-in mine fail."
    assert text in why(story, "pod/p")["blockers"][0]["detail"]
    assert story.at(1, event("policy.changed")).placed == {"p": "a"}


def test_a_fault_on_one_node_leaves_the_others_in_use():
    racks = made_of(score=lambda _, pod, node: int(node.labels["rack"]))
    assert story_with(racks, node("a"), node("b", labels={"rack": "0"}), pod("p")).placed == {"p": "b"}


class OnePerNode(LoadRule):
    code = "one-per-node"

    def constraint(self, profile):
        return Query((label_tag("tier", "gold"),)) if "tier" in profile.labels else None

    def reject(self, constraint, scene):
        yield Obstacle(Reason("Taken", "node(s) had one"), scene.ledger.census.count(constraint) > 0, constraint.tags)

    def score(self, constraint, scene, fitting):
        return 7 * scene.ledger.grid.matching((("kubernetes.io/hostname", "In", ("b",)),))


def test_a_rule_of_the_built_in_protocol_is_a_plugin_too():
    story = story_with(OnePerNode, node("a"), node("b"), *(pod(name, **GOLD) for name in "pqr"), weight=3)
    assert (story.placed, story.why_pending("r")) == (
        {"p": "b", "q": "a"},
        "0/2 nodes are available: 2 node(s) had one.",
    )
    assert why(story, "pod/p")["placement"]["scores"][0]["plugins"] == {"mine": 21}
    assert story.at(1, gone(pod("q"))).placed["r"] == "a"


@pytest.mark.parametrize(
    ("members", "text"),
    [
        ({"constraint": lambda *_: []}, "in constraint: TypeError.*unhashable"),
        ({"reject": lambda *_: 1 / 0}, "in reject: ZeroDivisionError"),
        ({"reject": lambda *_: Obstacle(Reason("X", "x"), np.zeros(1, bool))}, r"not bool of shape \(1,\)"),
        ({"score": lambda _, __, grid, allowed: np.ones(grid.size)}, "array of integers .* not float64"),
        ({"score": lambda _, __, grid, allowed: np.full(grid.size, 101)}, "scores from 0 to 100"),
    ],
)
def test_a_fault_in_such_a_rule_ends_the_step_by_name(members, text):
    rule = made_of(NodeRule, **{"code": "made", "constraint": lambda *_: (), **members})
    with pytest.raises(PluginFault, match=f"the plug-in mine version 1 failed .*{text}"):
        story_with(rule, node("a"), pod("p"))


@pytest.mark.parametrize(
    ("found", "settings", "text"),
    [
        (print, {}, "is not a subclass of deadreckon.api.Plugin"),
        (made_of(rejects=print), {}, "defines neither reject nor score"),
        (made_of(NodeRule), {}, "has no `code`"),
        (made_of(LoadRule, code="x", tags=print), {}, "defines tags or carries"),
        (Tiers, {"lable": "x"}, "cannot start with its settings: TypeError.*lable"),
    ],
)
def test_what_cannot_be_a_plugin_is_refused_by_name(found, settings, text):
    with pytest.raises(PluginUnavailable, match=f"the plug-in mine version 1 {text}"):
        story_with(found, settings=settings)


def test_a_model_that_was_given_no_plugins_refuses_a_policy_that_names_one():
    with pytest.raises(PluginUnavailable, match="names the plug-in mine version 1"):
        Story(placement={"plugins": [USE]})
