import pytest

from tests.cluster.support import actuator
from tests.support import manifests

pytestmark = pytest.mark.integration

THEIRS = {"key": "theirs", "effect": "NoSchedule"}


def ours(value):
    return {"key": "deadreckon.io/preempting", "value": value, "effect": "NoSchedule"}


async def test_a_fence_is_set_replaced_and_removed_only_by_the_commands_meant_for_it(kube, api):
    def taints():
        return kube.get("Node", "n")["spec"]["taints"]

    node = {"node": "n", "uid": kube.create({**manifests.node("n"), "spec": {"taints": [THEIRS]}})["metadata"]["uid"]}
    async with actuator(api) as (feed, _):
        await feed.do("node.fence", **node, fence="1", expires="2020-01-01T00:00:00Z")
        await feed.do("node.fence", node="n", uid="an earlier node", fence="1")
        assert taints() == [THEIRS]
        await feed.apply(await feed.do("node.fence", **node, fence="1"))
        assert taints() == [THEIRS, ours("1")]
        await feed.do("node.fence", **node, fence="2")
        await feed.do("node.unfence", **node, fence="1")
        assert taints() == [THEIRS, ours("2")]
        await feed.do("node.unfence", **node, fence="2")
        assert taints() == [THEIRS]
