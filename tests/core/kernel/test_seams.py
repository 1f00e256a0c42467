"""A rule and a concern that the core has never heard of take part in everything, through their declarations alone."""

import ast
import re
import tomllib
from collections import Counter
from dataclasses import replace

import pytest

from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.kernel import state, wiring
from deadreckon.core.kernel.concern import Concern
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.model import Model
from deadreckon.core.placement.rule import NodeRule, Obstacle
from deadreckon.core.summary import GAUGES, gauges
from deadreckon.schemas.concerns.launches import HOSTS, LAUNCHES
from deadreckon.schemas.concerns.registry import CONCERN_SCHEMAS
from deadreckon.schemas.declarations import ConcernSchemas, RowSection
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.stored.versions import LOGIC, LOGICS
from tests.core.explain.asking import said, steps, why
from tests.support.programs import ROOT
from tests.support.story import Story, node, pod

SOURCES = ("agents", "cluster", "console", "core", "history", "schemas", "simulation", "streams")


class SameTier(NodeRule):
    code = "tier"
    counts_as = "affinity"
    asked = 0

    def is_in_force(self, logic):
        return logic.number > 1

    def constraint(self, profile):
        return profile.labels.get("tier")

    def reject(self, constraint, grid):
        SameTier.asked += 1
        reason = Reason("OtherTier", "node(s) were of another tier", "another tier")
        return Obstacle(reason, ~grid.matching((("tier", "In", (constraint,)),)))

    def describe(self, constraint, obstacle, scene, nodes):
        yield f"it is of the tier {constraint}"

    def relax_cluster(self, constraint, obstacle, scene, change):
        change.node["labels"]["tier"] = constraint
        change.step(f"move {change.node['name']} to that tier")
        return True


@pytest.fixture
def tiers(monkeypatch):
    monkeypatch.setattr(state, "RULES", (*state.RULES, SameTier()))
    monkeypatch.setattr(SameTier, "asked", 0)


@pytest.mark.usefixtures("tiers")
class TestANewRule:
    def test_rejects_explains_advises_and_is_woken(self):
        story = Story(node("n1"), pod("p", labels={"tier": "gold"}))
        assert story.why_pending("p") == "0/1 nodes are available: 1 node(s) were of another tier."
        found = why(story, "pod/p")
        assert "another tier: it is of the tier gold" in said(found)
        assert (found["blockers"][0]["code"], steps(found)) == ("OtherTier", {"cluster": ["move n1 to that tier"]})
        assert story.at(1, node("n2", labels={"tier": "gold"})).placed == {"p": "n2"}

    def test_keeps_the_nodes_that_it_rejects_out_of_a_spread(self):
        spread = [{"maxSkew": 1, "topologyKey": "zone", "labelSelector": {"matchLabels": {"tier": "gold"}}}]
        pods = (pod(name, labels={"tier": "gold"}, topologySpreadConstraints=spread) for name in "pq")
        story = Story(node("a", labels={"tier": "gold", "zone": "a"}), node("b", labels={"zone": "b"}), *pods)
        assert story.placed == {"p": "a", "q": "a"}

    def test_costs_other_pods_nothing(self):
        assert (Story(node("n1"), pod("p")).placed, SameTier.asked) == ({"p": "n1"}, 0)

    def test_counts_from_its_logic_on(self):
        story = Story(node("n1"), pod("before", labels={"tier": "gold"}), logic=1)
        assert story.at(1, pod("after", labels={"tier": "gold"}), logic=LOGIC).placed == {"before": "n1"}

    def test_keeps_consolidation_from_moving_a_pod_against_it(self):
        gold = node("n1", labels={"tier": "gold"})
        story = Story(gold, node("n2"), pod("p", on="n1", labels={"tier": "gold"}))
        assert why(story, "node/n1")["consolidation"]["reasons"][0] == {"code": "FitsNowhere", "pod": "default/p"}


class Booking(ChargeOwner):
    full_name = "default/guest"


class Pins(Concern):
    """Pods labelled `pinned` stay where they are, and each books as much again for a guest."""

    schemas = ConcernSchemas()

    def __init__(self, context):
        self.state, self.bookings = context.state, {}
        for each in self.state.pods.values():
            if self.eviction_blocker(each):
                self.state.ledger.charge(self.bookings.setdefault(each.uid, Booking()), each.profile, each.node)

    def pod_changed(self, pod, before):
        if self.eviction_blocker(pod):
            self.state.charge(self.bookings.setdefault(pod.uid, Booking()), pod.profile, pod.node)

    def eviction_blocker(self, pod):
        return Reason("Pinned", "{pod} is pinned").about(pod=pod.full_name) if "pinned" in pod.profile.labels else None


def with_concern(monkeypatch, concern):
    monkeypatch.setattr(wiring, "CONCERNS", (*wiring.CONCERNS, concern))


def test_a_new_concern_stops_preemption_and_drains_and_its_charges_are_shown(monkeypatch):
    with_concern(monkeypatch, Pins)
    story = Story(node("n1", 4), pod("p", 2, on="n1", labels={"pinned": ""}), pod("urgent", 2, priority=9))
    assert [each.type for each in story.commands] == ["pod.unschedulable"]
    found = why(story, "node/n1")
    assert "default/p is pinned" in found["consolidation"]["blockers"]
    assert [(each["pod"], each["standing"]) for each in found["pods"]] == [
        ("default/guest", "reserved"),
        ("default/p", "confirmed"),
    ]
    assert story.state["counts"]["reserved"] == 1


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"schemas": replace(LAUNCHES, rows=())}, r"exactly the events of its schemas, unlike \['host.readmitted'"),
        ({"__init__": lambda _, context: context.state.store.table(HOSTS)}, "the row section host is opened twice"),
        (
            {"schemas": LAUNCHES, "event_handlers": lambda _: dict.fromkeys(LAUNCHES.events, print)},
            "which are another part's",
        ),
        ({"schemas": ConcernSchemas(rows=(RowSection("pin", "pods", dict),))}, r"open its row sections \['pin'\]"),
        ({"timer_handlers": lambda _: {Timer("pin", 20): print}}, "the name or the order of the timer bind"),
        ({"timer_handlers": lambda _: {Timer("bind", 21): print}}, "the name or the order of the timer bind"),
    ],
)
def test_a_concern_that_contradicts_its_declarations_is_named_at_once(monkeypatch, members, message):
    with_concern(monkeypatch, type("Faulty", (Pins,), members))
    with pytest.raises(TypeError, match=message):
        Model("test")


def test_a_concern_that_is_declared_but_not_wired_is_named(monkeypatch):
    monkeypatch.setattr(wiring, "CONCERNS", wiring.CONCERNS[1:])
    with pytest.raises(TypeError, match=r"no concern in CONCERNS handles the declared events \['host.readmitted'"):
        Model("test")


def test_the_docs_list_every_timer_in_its_order():
    listed = re.findall(r"`(\w+)`\s+(\d+)", (ROOT / "docs" / "extending.md").read_text())
    assert listed == [(timer.name, f"{timer:d}") for timer in sorted(Model("test").parts.on_timer)]


def test_all_that_is_declared_is_wired():
    model = Model("test")
    assert model.parts.on_event.keys() == EVENTS.keys()
    assert tuple(concern.schemas for concern in wiring.CONCERNS) == CONCERN_SCHEMAS
    assert list(gauges(model)) == [gauge.key for gauge in GAUGES]
    sections = {field.annotation for field in Policy.model_fields.values()}
    assert {each.policy for each in CONCERN_SCHEMAS} - {None} <= sections, "give Policy a field for it"
    for logic in LOGICS.values():
        codes = Counter(rule.code for rule in state.RULES if rule.is_in_force(logic))
        assert [code for code, count in codes.items() if count > 1] == []


def test_released_timers_keep_their_names_and_their_order():
    released = "notice bind backoff nomination vm_stop exclusion unsure host permit verdicts room fleet placement"
    released = f"{released} fleet_status move drain quiet rest revision pass".split()
    assert [timer.name for timer in sorted(Model("test").parts.on_timer) if timer.name in released] == released


def test_every_module_of_the_core_is_in_a_layer():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (layers,) = (each["layers"] for each in contracts if each.get("containers") == ["deadreckon.core"])
    named = tuple(f"{name}." for layer in layers for name in layer.split(" | "))
    modules = (path.relative_to(ROOT / "core").with_suffix("") for path in (ROOT / "core").rglob("[a-z]*.py"))
    assert [str(module) for module in modules if not ".".join([*module.parts, ""]).startswith(named)] == []


def test_no_class_name_is_defined_twice():
    trees = (ast.parse(path.read_text()) for folder in SOURCES for path in (ROOT / folder).rglob("*.py"))
    names = Counter(each.name for tree in trees for each in tree.body if isinstance(each, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_file_that_the_docs_name_exists():
    named = re.compile(rf"`((?:{'|'.join(SOURCES)}|tests|deploy|benchmarks)/[\w./-]*)`")
    paths = {path for page in (ROOT / "docs").rglob("*.md") for path in named.findall(page.read_text())}
    # That one is the form of a command's id.
    assert sorted(path for path in paths - {"cluster/offset/index"} if not (ROOT / path).exists()) == []
