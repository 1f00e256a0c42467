import pytest

from tests.support.story import Story, gone, node, observed, pod

ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
WEB = {"app": "web"}


def zones():
    return [node("a1", labels={ZONE: "a"}), node("a2", labels={ZONE: "a"}), node("b1", labels={ZONE: "b"})]


def term(key, labels=WEB, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **fields}


def avoiding(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def seeking(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(("strategy", "chosen"), [("spread", "empty"), ("pack", "busy")])
def test_the_strategy_picks_the_emptiest_or_the_fullest(strategy, chosen):
    story = Story(node("busy"), node("empty"), pod("x", 4, on="busy"), pod("p"), placement={"strategy": strategy})
    assert story.placed == {"p": chosen}


def test_ties_break_by_name_whatever_the_order_of_arrival():
    assert Story(node("z"), node("m")).at(1, node("b"), pod("p")).placed == {"p": "b"}


def test_a_request_for_nothing_fits_an_over_committed_node():
    assert Story(node("n1", 1), pod("x", 5, on="n1"), pod("p", 0)).placed == {"p": "n1"}


def test_the_message_counts_each_node_under_its_first_failing_filter():
    story = Story(
        node("cordoned", unschedulable=True),
        node("tainted", taints=[{"key": "k", "effect": "NoExecute"}]),
        node("down", status={"conditions": [{"type": "Ready", "status": "Unknown"}]}),
        node("small", 1, has={"pods": 0}),
        node("no-gpu"),
        pod("p", 2, wants={"nvidia.com/gpu": 1}),
    )
    assert story.why_pending("p") == (
        "0/5 nodes are available: 1 Insufficient cpu, 1 Too many pods, 1 node(s) were unschedulable, "
        "2 Insufficient nvidia.com/gpu, 2 node(s) had untolerated taint(s)."
    )


@pytest.mark.parametrize(
    ("terms", "chosen"),
    [
        ([expression("cores", "Gt", "9")], "big"),
        ([expression("cores", "Lt", "9")], "small"),
        ([expression("cores", "DoesNotExist")], "plain"),
        ([expression("cores", "NotIn", "16", "4")], "plain"),
        ([expression("cores", "In", "7"), expression("cores", "In", "4")], "small"),
        ([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["small"]}]}], "small"),
        ([{}], None),
    ],
)
def test_required_node_affinity(terms, chosen):
    nodes = node("big", labels={"cores": "16"}), node("small", labels={"cores": "4"}), node("plain")
    story = Story(*nodes, pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}))
    assert story.placed.get("p") == chosen


@pytest.mark.parametrize(
    ("theirs", "ours", "clash"),
    [
        ({}, {}, True),
        ({}, {"protocol": "UDP"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "0.0.0.0"}, True),
        ({}, {"hostIP": "10.0.0.2"}, True),
    ],
)
def test_host_ports(theirs, ours, clash):
    holder = pod("x", on="n1", ports=[{"hostPort": 53, **theirs}])
    story = Story(node("n1"), holder, pod("p", ports=[{"hostPort": 53, **ours}])).at(7, gone(holder))
    assert story.firsts("pod.bind") == {"p": 7 if clash else 0}


def test_anti_affinity_counts_assumed_pods():
    story = Story(*zones(), *(pod(name, labels=WEB, affinity=avoiding(term(ZONE))) for name in "pqr"))
    assert story.placed == {"p": "a1", "q": "b1"}
    assert "3 node(s) didn't match pod anti-affinity rules" in story.why_pending("r")


def test_anti_affinity_repels_a_newcomer_that_has_none():
    hermit = pod("hermit", on="n1", affinity=avoiding(term(HOST)))
    story = Story(node("n1"), hermit, pod("p", labels=WEB), pod("other", labels=WEB, namespace="elsewhere"))
    assert "existing pods anti-affinity" in story.why_pending("p")
    assert story.at(3, gone(hermit)).firsts("pod.bind") == {"other": 0, "p": 3}


def test_affinity_waits_for_its_partner_and_a_first_of_its_kind_does_not():
    story = Story(*zones(), pod("cache", affinity=seeking(term(ZONE))))
    assert story.at(2, pod("web", labels=WEB, on="b1")).placed == {"cache": "b1"}
    flock = [pod(name, labels={"app": "db"}, affinity=seeking(term(HOST, {"app": "db"}))) for name in ("d1", "d2")]
    assert set(Story(*zones(), *flock).placed.values()) == {"a1"}


def test_a_namespace_selector_follows_the_namespaces_labels():
    wanted = seeking(term(HOST, namespaceSelector={"matchLabels": {"team": "shop"}}))
    story = Story(*zones(), pod("web", labels=WEB, on="a2", namespace="prod"), pod("p", affinity=wanted))
    story.at(4, observed("namespace", "prod", labels={"team": "shop"}))
    assert [(bind.node, bind.second) for bind in story.sent("pod.bind")] == [("a2", 4)]


def spread(when, **fields):
    return {"labels": WEB, "topologySpreadConstraints": [term(ZONE, maxSkew=1, whenUnsatisfiable=when, **fields)]}


@pytest.mark.parametrize(("when", "placed"), [("DoNotSchedule", 3), ("ScheduleAnyway", 5)])
def test_topology_spread_when_one_zone_fills_up(when, placed):
    nodes = node("a1", 99, labels={ZONE: "a"}), node("b1", 1, labels={ZONE: "b"})
    story = Story(*nodes, *(pod(f"p{i}", **spread(when)) for i in range(5)))
    assert list(story.placed.values()) == ["a1", "b1", "a1", "a1", "a1"][:placed]


def test_too_few_domains_count_as_an_empty_one():
    assert len(Story(*zones(), *(pod(f"p{i}", **spread("DoNotSchedule", minDomains=3)) for i in range(4))).placed) == 2


def test_preferences_outrank_free_room_but_never_forbid():
    liked = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": expression(ZONE, "In", "b")}]}}
    story = Story(*zones(), *(pod(f"p{i}", 4, affinity=liked, owner="ReplicaSet/web") for i in range(3)))
    assert list(story.placed.values()) == ["b1", "b1", "a1"]
    shunned = node("a", 99, taints=[{"key": "spot", "effect": "PreferNoSchedule"}])
    assert Story(shunned, node("b", 1), pod("p"), pod("q")).placed == {"p": "b", "q": "a"}


@pytest.mark.parametrize(("kind", "chosen"), [("podAffinity", "a2"), ("podAntiAffinity", "b1")])
def test_preferred_pod_affinity(kind, chosen):
    wish = {kind: {PREFERRED: [{"weight": 50, "podAffinityTerm": term(ZONE)}]}}
    story = Story(*zones(), pod("web", labels=WEB, on="a1"), pod("x", 5, on="b1"), pod("p", affinity=wish))
    assert story.placed == {"p": chosen}


def test_replicas_spread_over_nodes_by_default():
    story = Story(node("huge", 999), node("tiny", 4), *(pod(name, owner="ReplicaSet/web") for name in "pq"))
    assert story.placed == {"p": "huge", "q": "tiny"}


def test_a_claim_is_refused_by_name_until_bound_and_then_pins_the_pod():
    story = Story(*zones(), observed("pvc", "data", status={"phase": "Pending"}))
    story.at(1, pod("db", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]))
    assert "pod has unbound immediate PersistentVolumeClaims" in story.why_pending("db")
    assert story.sent("pod.unschedulable")[0].code == "WaitingForVolume"
    affinity = {"required": {"nodeSelectorTerms": [expression(ZONE, "In", "b")]}}
    story.at(2, observed("pvc", "data", spec={"volumeName": "disk"}, status={"phase": "Bound"}))
    assert story.at(3, observed("pv", "disk", spec={"nodeAffinity": affinity})).placed == {"db": "b1"}


@pytest.mark.parametrize(
    ("spec", "name"),
    [({"resourceClaims": [{"name": "gpu"}]}, "resourceClaims"), ({"volumes": [{"name": "v", "iscsi": {}}]}, "iscsi")],
)
def test_an_unimplemented_constraint_is_refused_by_name(spec, name):
    story = Story(node("n1"), pod("p", **spec))
    [refusal] = story.commands
    assert (refusal.code, name in refusal.message) == ("UnsupportedConstraint", True)
