"""Seeded generators of Kubernetes objects, of events, and of damage to them."""

import copy

from hypothesis import HealthCheck, settings, strategies as st

from deadreckon.schemas.kinds.registry import KINDS

SECRET = "s3cr3t-value"


def seeded(examples):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


def some(required=None, /, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


def few(elements, least=0):
    return st.lists(elements, min_size=least, max_size=3)


def either(*values):
    return st.sampled_from(values)


words = either("a", "b", "web", "zone")
labels = st.dictionaries(words, words, max_size=2)
amounts = some(cpu=either("0", "100m", "1", "0.25", 2, 0.5), memory=either("1Ki", "64Mi", "1G", "1e3", 128))
resources = some(requests=amounts, limits=amounts)
requirements = some({"key": words, "operator": either("In", "NotIn", "Exists")}, values=few(words))
selectors = some(matchLabels=labels, matchExpressions=few(requirements))
node_selectors = some(nodeSelectorTerms=few(some(matchExpressions=few(requirements))))
terms = some({"topologyKey": words}, labelSelector=selectors, namespaceSelector=selectors, matchLabelKeys=few(words))
pod_affinities = some(
    requiredDuringSchedulingIgnoredDuringExecution=few(terms),
    preferredDuringSchedulingIgnoredDuringExecution=few(some({"podAffinityTerm": terms}, weight=either(1, 100))),
)
containers = some(
    {"name": words, "env": st.just([{"name": "KEY", "value": SECRET}]), "args": st.just([SECRET])},
    image=words,
    resources=resources,
    restartPolicy=st.just("Always"),
    ports=few(some(containerPort=either(80, 7777), hostPort=either(0, 7000), protocol=either("TCP", "UDP"))),
)
metadata = some(
    {
        "name": words,
        "annotations": some(
            {"example.com/note": st.just(SECRET)},
            **{
                "deadreckon.io/checks": either("", "smoke", "smoke, load", "not a name"),
                "keptn.sh/pre-deployment-tasks": either("", "smoke"),
                "keptn.sh/version": words,
                "karpenter.sh/do-not-disrupt": either("true", "false"),
            },
        ),
    },
    namespace=words,
    uid=words,
    resourceVersion=either("1", "42"),
    generation=either(1, 2),
    creationTimestamp=either("2026-01-01T00:00:00Z", None),
    deletionTimestamp=st.just("2026-01-01T00:00:00Z"),
    labels=labels,
    ownerReferences=few(some({"kind": either("DaemonSet", "ReplicaSet"), "name": words}, controller=st.booleans())),
)
conditions = few(some({"type": either("Ready", "Other"), "message": st.just(SECRET)}, status=either("True", "False")))
pod_specs = some(
    {"containers": few(containers, 1)},
    initContainers=few(containers),
    overhead=amounts,
    resources=resources,
    nodeName=words,
    priority=either(-1, 0, 1000),
    hostNetwork=st.booleans(),
    nodeSelector=labels,
    terminationGracePeriodSeconds=either(0, 30, 600),
    tolerations=few(some(key=words, operator=either("Equal", "Exists"), effect=st.just("NoSchedule"))),
    schedulingGates=few(some({"name": either("deadreckon.io/checks", "other")})),
    resourceClaims=few(some({"name": words})),
    volumes=few(
        some(
            {"name": words},
            secret=st.just({"secretName": SECRET}),
            persistentVolumeClaim=some({"claimName": words}),
            ephemeral=st.just({"volumeClaimTemplate": {}}),
            iscsi=st.just({"iqn": SECRET}),
        )
    ),
    affinity=some(
        nodeAffinity=some(requiredDuringSchedulingIgnoredDuringExecution=node_selectors),
        podAffinity=pod_affinities,
        podAntiAffinity=pod_affinities,
    ),
    topologySpreadConstraints=few(some({"maxSkew": either(1, 2), "topologyKey": words}, labelSelector=selectors)),
)
_BODIES = {
    "Pod": {"spec": pod_specs, "status": some(phase=either("Pending", "Running"), conditions=conditions)},
    "Node": {
        "spec": some(unschedulable=st.booleans(), taints=few(some({"key": words, "effect": st.just("NoSchedule")}))),
        "status": some(allocatable=amounts, capacity=amounts, conditions=conditions),
    },
    "PodDisruptionBudget": {
        "spec": some(selector=selectors),
        "status": some(disruptionsAllowed=either(0, 1), observedGeneration=either(0, 1, 2)),
    },
    "PersistentVolumeClaim": {"spec": some(volumeName=words), "status": some(phase=either("Bound", "Pending"))},
    "PersistentVolume": {"spec": some(nodeAffinity=some(required=node_selectors))},
    "Namespace": {},
}
# A kind without a body here is tried with metadata alone.
_KINDS = dict.fromkeys([*_BODIES, *KINDS])
objects = {kind: some({"kind": st.just(kind), "metadata": metadata, **_BODIES.get(kind, {})}) for kind in _KINDS}
any_object = st.one_of(*objects.values(), objects["Pod"])

_PLAIN_EVENTS = {
    "list.started": {"kind": "Pod", "list": "1", "resourceVersion": "5"},
    "binding.rejected": {"uid": "u", "node": "n", "command": "default/1/0"},
    "check.reported": {"workload": "web", "version": "1", "check": "smoke", "status": "failed", "sequence": 3},
    "room.requested": {"fleet": "arena", "request": "r", "expires": "2026-01-01T00:00:00Z"},
    "policy.changed": {"placement": {"strategy": "pack", "backoffSeconds": 2}, "rooms": {"holdSeconds": 5}},
    "history.lost": {"reason": "gone", "policy": {}, "paused": True},
    "fleet.declared": {
        "name": "arena",
        "version": "v1",
        "template": {"spec": {"containers": [{"name": "game", "ports": [{"containerPort": 7777}]}]}},
        "maxSurge": "25%",
        "portRange": {"start": 7000, "end": 7100},
        "autoscaling": {"min": 1, "max": 5, "readyTarget": 0.5},
    },
}
events = st.one_of(
    either(*({"type": name, "time": "2026-01-01T00:00:00Z", "data": data} for name, data in _PLAIN_EVENTS.items())),
    any_object.map(lambda found: {"type": "MODIFIED", "object": found}),
    few(any_object).map(lambda items: {"kind": "List", "items": items}),
)

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8)
    | either("", "\n", "1e999", "-1", "0001-01-01T00:00:00+23:59", "9" * 400, "List", "type", "data"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=4,
)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@st.composite
def damaged(draw, documents):
    """With one value, at any depth, replaced by any other."""
    document = copy.deepcopy(draw(documents))
    places = list(_places(document))
    parent, key = places[draw(st.integers(0, len(places) - 1))]
    parent[key] = draw(json_values)
    return document
