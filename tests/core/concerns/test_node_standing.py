import pytest

from deadreckon.core.concerns.fleets.node_standing import node_standing
from deadreckon.schemas.objects import fact_of, trim
from tests.support.story import node, observed, stamp


def tainted(key, effect="NoSchedule", **fields):
    return node("n1", taints=[{"key": key, "effect": effect}], **fields)


@pytest.mark.parametrize(
    ("seen", "standing"),
    [
        (node("n1"), "fine"),
        (tainted("dedicated"), "fine"),
        (tainted("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule"), "fine"),
        (node("n1", unschedulable=True), "leaving"),
        (tainted("deadreckon.io/disrupted"), "leaving"),
        (tainted("ToBeDeletedByClusterAutoscaler"), "leaving"),
        (tainted("karpenter.sh/disrupted"), "leaving"),
        (tainted("karpenter.sh/disruption"), "leaving"),
        (observed("node", "n1", metadata={"deletionTimestamp": stamp(0)}), "leaving"),
        (tainted("node.kubernetes.io/unreachable", unschedulable=True), "unreachable"),
        (node("n1", status={"conditions": [{"type": "Ready", "status": "Unknown"}]}), "unreachable"),
    ],
)
def test_a_nodes_standing_is_read_from_what_the_watcher_publishes(seen, standing):
    assert node_standing(fact_of("Node", trim("Node", seen["data"]))) == standing
