"""An object past a limit is refused by name, still counts, and is never evicted or removed for it."""

import pytest

from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.schemas import limits
from deadreckon.schemas.kinds.oversized import HANDLING
from deadreckon.schemas.kinds.registry import KINDS
from tests.core.explain.asking import said, why
from tests.support.story import Story, event, fleet, node, observed, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
DRAINABLE = {"deadreckon.io/consolidate": "true"}


def numbered(count, value="1", prefix="example.com/k"):
    return {f"{prefix}{number}": value for number in range(count)}


def exists(count):
    return [{"key": key, "operator": "DoesNotExist"} for key in numbered(count)]


def apart(*selectors):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": each} for each in selectors]}}


def host_ports(count):
    return [{"containerPort": 80, "hostPort": 1000 + number} for number in range(count)]


def with_image(seen, image):
    seen["data"]["spec"]["containers"][0]["image"] = image
    return seen


def warnings(story):
    return [(each.kind, each.name, each.message) for each in story.sent("object.warn", code="OverLimit")]


def largest_row(story):
    return max(map(len, story.rows.values()))


POD_LIMITS = {
    limits.LABELS: lambda n: {"labels": numbered(n)},
    limits.RESOURCES: lambda n: {"wants": numbered(n - 1)},
    limits.HOST_PORTS: lambda n: {"ports": host_ports(n)},
    limits.TOLERATIONS: lambda n: {"tolerations": [{"key": key} for key in numbered(n)]},
    limits.CLAIMS: lambda n: {"volumes": [{"persistentVolumeClaim": {"claimName": key}} for key in numbered(n)]},
    limits.GATES: lambda n: {"schedulingGates": [{"name": key} for key in numbered(n)]},
    limits.CHECKS: lambda n: {"annotations": {"deadreckon.io/checks": ",".join(numbered(n))}},
    limits.POD_TERMS: lambda n: {"affinity": apart(*({"matchLabels": {key: "1"}} for key in numbered(n)))},
    limits.REQUIREMENTS: lambda n: {"nodeSelector": numbered(n)},
    limits.POD_SELECTOR_VALUES: lambda n: {
        "affinity": apart({"matchExpressions": [{"key": "a", "operator": "In", "values": list(numbered(n - 1))}]})
    },
}


def test_every_kind_has_limits():
    assert HANDLING.keys() == KINDS.keys()


@pytest.mark.parametrize("limit", POD_LIMITS, ids=lambda limit: limit.what)
def test_a_running_pod_is_refused_only_past_the_limit_and_is_still_charged(limit):
    at, past = (POD_LIMITS[limit](count) for count in (limit.most, limit.most + 1))
    story = Story(node("n1", 4), pod("at", 1, on="n1", **at), pod("past", 2, on="n1", **past))
    story.at(1, pod("past", 2, on="n1", **past), pod("big", 2), pod("small", 1))
    [(kind, name, message)] = warnings(story)
    assert (kind, name) == ("Pod", "past")
    assert message.startswith(f"It has more than the limit of {limit.most} {limit.what}. ")
    assert story.placed == {"small": "n1"}


def test_a_pending_pod_past_a_limit_is_told_which_and_is_placed_once_mended():
    story = Story(node("n1"), pod("odd", labels=numbered(300)), pod("plain"))
    assert story.placed == {"plain": "n1"}
    assert story.why_pending("odd").endswith("deadreckon cannot read more than the limit of 256 labels.")
    assert "odd" in story.at(1, pod("odd")).placed


def test_long_images_make_no_large_row():
    story = Story(node("n1", 16), *(with_image(pod(f"p{n}", on="n1"), "x" * 1_300_000) for n in range(14)))
    assert len(warnings(story)) == 14
    assert largest_row(story) < 32 * 1024
    assert story.at(1, pod("big", 3), pod("small", 2)).placed == {"small": "n1"}


def test_a_refused_pod_keeps_its_ports_and_its_anti_affinity():
    odd = pod("odd", on="n1", ports=host_ports(500), affinity=apart({"matchLabels": {"app": "web"}}))
    story = Story(node("n1"), odd, pod("port", ports=host_ports(500)[-1:]), pod("web", labels={"app": "web"}), pod("a"))
    assert story.placed == {"a": "n1"}


def test_terms_past_the_limit_keep_no_one_away():
    odd = pod("odd", on="n1", affinity=apart(*({"matchExpressions": [each]} for each in exists(300))))
    assert Story(node("n1"), odd, pod("a")).placed == {"a": "n1"}


@pytest.mark.parametrize(("labels", "is_disrupted"), [(1, True), (300, False)])
def test_a_refused_pod_is_neither_preempted_nor_moved(labels, is_disrupted):
    odd = pod("odd", 3, on="n1", labels=numbered(labels))
    assert bool(Story(node("n1", 4), odd, pod("urgent", 3, priority=9)).sent("pod.evict")) == is_disrupted
    assert bool(Story(node("n1", labels=DRAINABLE), node("n2"), odd).at(120).sent("node.cordon")) == is_disrupted


def test_too_many_checks_never_pass_for_fewer():
    checks = {"deadreckon.io/checks": ",".join(numbered(65))}
    gated = pod("odd", annotations=checks, schedulingGates=[{"name": "deadreckon.io/checks"}])
    story = Story(node("n1"), gated).at(1)
    assert "more than the limit of 64 checks" in story.sent("object.warn", code="BadChecks")[0].message
    assert not story.sent("pod.ungate")


@pytest.mark.parametrize(
    ("limit", "fields"),
    [
        (limits.NODE_LABELS, {"labels": numbered(1100)}),
        (limits.NODE_RESOURCES, {"has": numbered(300)}),
        (limits.TAINTS, {"taints": [{"key": key, "effect": "PreferNoSchedule"} for key in numbered(65)]}),
        (limits.OBJECT_BYTES, {"status": {"volumesAttached": [{"name": "x" * 300_000}]}}),
    ],
)
def test_a_refused_node_takes_nothing_is_never_drained_and_its_pods_count_in_their_zone(limit, fields):
    zone = "topology.kubernetes.io/zone"
    odd = node("odd", 64, **{**fields, "labels": {**fields.get("labels", {}), **DRAINABLE, zone: "a"}})
    avoids = {"podAntiAffinity": {REQUIRED: [{"topologyKey": zone, "labelSelector": {"matchLabels": {"app": "db"}}}]}}
    others = node("n1", labels={zone: "a"}), node("n2", 4, labels={zone: "b"})
    story = Story(odd, *others, pod("db", on="odd", labels={"app": "db"}), pod("a", affinity=avoids), pod("b", 9))
    assert warnings(story) == [
        ("Node", "odd", f"It has {limit}. deadreckon places nothing on it, and never drains it.")
    ]
    assert story.at(120).placed == {"a": "n2"}
    assert not story.sent("node.cordon")
    blockers = story.model.concern(Consolidation).planner.blockers("odd")
    assert str(blockers[0]) == "the node is past a limit or cannot be read"
    assert largest_row(story) < 32 * 1024
    answer = why(story, "node/odd")
    assert (answer["state"], "cordoned" in said(answer)) == ("refused", False)
    assert "odd is refused" in said(why(story, "pod/b"))


def test_a_refused_budget_allows_nothing_for_its_pods_and_leaves_the_others_alone():
    selector = {"matchLabels": {"app": "db"}, "matchExpressions": exists(300)}
    odd = observed("pdb", "odd", spec={"selector": selector}, status={"disruptionsAllowed": 5})
    nodes = node("n1", labels=DRAINABLE), node("n2", labels=DRAINABLE), node("n3")
    story = Story(*nodes, odd, pod("db", on="n1", labels={"app": "db"}), pod("web", on="n2")).at(120)
    assert [each[:2] for each in warnings(story)] == [("PodDisruptionBudget", "odd")]
    assert {each.node for each in story.sent("node.cordon")} == {"n2"}


def test_a_refused_volume_still_keeps_its_only_node():
    terms = [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["n1"]}]}] * 300
    spec = {"claimRef": {"name": "data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    story = Story(node("n1", labels=DRAINABLE), node("n2"), observed("pv", "odd", spec=spec)).at(120)
    assert [each[:2] for each in warnings(story)] == [("PersistentVolume", "odd")]
    assert not story.sent("node.cordon")


def test_a_refused_claim_and_namespace_make_small_rows():
    claim = observed("pvc", "data", spec={"volumeName": "x" * 300_000})
    user = pod("a", volumes=[{"persistentVolumeClaim": {"claimName": "data"}}])
    story = Story(node("n1"), claim, observed("namespace", "odd", labels=numbered(20_000)), user)
    assert {each[0] for each in warnings(story)} == {"PersistentVolumeClaim", "Namespace"}
    assert "has unbound immediate" in story.why_pending("a")
    assert largest_row(story) < 32 * 1024


def test_an_older_logic_has_no_limits_until_it_is_raised():
    odd = pod("odd", on="n1", labels=numbered(5000))
    story = Story(node("n1"), node("n2", labels=numbered(5000)), odd, pod("new", labels=numbered(300)), logic=3)
    assert "new" in story.placed
    assert not warnings(story)
    story.at(1, logic=4)
    assert [each[1] for each in warnings(story)] == ["n2", "new", "odd"]
    assert largest_row(story) < 32 * 1024


def many_ports(version, replicas, count, **fields):
    declared = fleet(version, replicas, **fields)
    declared["data"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": n + 1} for n in range(count)]
    return declared


def test_a_fleet_past_a_limit_is_refused_and_runs_on_as_last_accepted():
    story = Story(node("n1"), many_ports("v1", 2, 1000))
    assert story.sent("fleet.status")[-1].message == "template: has more than the limit of 128 host ports"
    assert why(story, "fleet/duel")["headline"].startswith("Refused, and never accepted: template: has more than")
    story.at(1, many_ports("v2", 2, 128)).at(2, many_ports("v3", 2, 129)).at(5)
    assert [each.version for each in story.sent("room.create")] == ["v2", "v2"]
    assert story.sent("fleet.status")[-1].state == "Refused"
    assert len(story.sent("object.warn", name="duel", code="Refused")) == 2


def test_rooms_get_the_least_used_ports_in_rotation():
    story = Story(many_ports("v1", 4, 3, portRange="10-13"))
    given = [[port["hostPort"] for port in each.ports] for each in story.sent("room.create")]
    assert given == [[10, 11, 12], [13, 10, 11], [12, 13, 10], [11, 12, 13]]


def test_verdicts_that_no_pod_waits_for_are_bounded_and_crowd_out_none():
    def passed(check):
        return event("check.reported", workload="a", version="1", check=check, status="succeeded")

    waiting = pod("a", annotations={"deadreckon.io/checks": "scan", "app.kubernetes.io/version": "1"})
    story = Story(node("n1"), waiting, *map(passed, numbered(1000)), passed("scan"))
    assert story.placed == {"a": "n1"}
    assert story.rows["permits", 'verdicts/["default","a","1"]'].count(b"succeeded") == 257
