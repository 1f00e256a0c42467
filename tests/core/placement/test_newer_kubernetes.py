"""What the kube-scheduler of the differential test does not have, by the rules in the source of 1.35 to 1.37."""

import pytest

from deadreckon.schemas.objects import fact_of, trim
from tests.support.story import Story, event, node, pod

REFUSED = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
DEFERRED = [{"type": "PodResizePending", "status": "True", "reason": "Deferred"}]


def trimmed(seen):
    """As the watcher sends it."""
    return event(seen["type"], **trim(seen["type"].split(".")[0].title(), seen["data"]))


@pytest.mark.parametrize(
    ("taint", "operator", "value", "fits"),
    [
        ("950", "Gt", "900", True),
        ("900", "Gt", "900", False),
        ("99", "Gt", "900", False),
        ("0", "Gt", "-1", True),
        ("99", "Lt", "900", True),
        ("900", "Lt", "900", False),
        ("0950", "Gt", "900", False),
        ("950", "Gt", "+900", False),
        ("", "Lt", "900", False),
        (str(2**63 - 1), "Gt", "1", True),
        (str(2**63), "Gt", "1", False),
    ],
)
def test_a_toleration_compares_the_taints_value_with_its_own(taint, operator, value, fits):
    tainted = node("n", taints=[{"key": "sla", "value": taint, "effect": "NoSchedule"}])
    tolerant = pod("p", tolerations=[{"key": "sla", "operator": operator, "value": value}])
    assert bool(Story(tainted, tolerant).placed) == fits
    older = Story(tainted, tolerant, logic=2)
    assert older.placed == {}
    assert bool(older.at(1, logic=3).placed) == fits


@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
        (
            {"initContainers": [{"restartPolicyRules": [{"action": "RestartAllContainers"}]}]},
            "RestartAllContainersOnContainerExits",
        ),
        ({"initContainers": [{"volumeMounts": [{}, {"bindMountOptions": ["noexec"]}]}]}, "VolumeBindMountOptions"),
    ],
)
def test_a_pod_waits_for_a_node_that_declares_the_feature_that_it_needs(spec, feature):
    story = Story(node("old"), node("new", status={"declaredFeatures": ["Other"]}), trimmed(pod("p", **spec)))
    assert "2 node(s) didn't match Pod's required features" in story.why_pending("p")
    assert story.at(1, trimmed(node("new", status={"declaredFeatures": ["Other", feature]}))).placed == {"p": "new"}


def test_fields_that_every_kubelet_has_need_no_feature():
    usual = {"restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{"name": "token"}]}
    seen = trimmed(pod("p", hostUsers=False, initContainers=[usual]))
    assert "volumeMounts" not in seen["data"]["spec"]["initContainers"][0]
    assert Story(node("n"), seen).placed == {"p": "n"}


@pytest.mark.parametrize("is_pod_level", [True, False])
@pytest.mark.parametrize(
    ("stated", "actual", "allocated", "conditions", "charged"),
    [(2, 5, 2, [], 5), (2, 2, 6, [], 6), (8, 2, 2, DEFERRED, 8), (8, 2, 3, REFUSED, 3)],
)
def test_the_pods_own_status_counts_during_a_resize(is_pod_level, stated, actual, allocated, conditions, charged):
    seen = pod("p", 1, on="n", resources={"requests": {"cpu": stated}}) if is_pod_level else pod("p", stated, on="n")
    status = {"resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}
    seen["data"]["status"] = status | {"conditions": conditions}
    assert fact_of("Pod", trimmed(seen)["data"])["shape"]["requests"]["cpu"] == charged * 1000
