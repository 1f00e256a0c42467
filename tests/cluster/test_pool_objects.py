"""NodePools and DaemonSets, from a real API server to events."""

import pytest

from tests.cluster.support import until
from tests.cluster.test_watcher import watching
from tests.support.pools import kind, node_pool

pytestmark = pytest.mark.integration


async def test_a_pool_is_declared_refused_and_deleted_as_its_object_changes(kube, api, pools):
    made = kube.create(node_pool(limits={"cpu": 100, "nodes": 3}))["metadata"]
    async with watching(api) as (_, sink):
        kube.patch("NodePool", "main", {"spec": {"types": [kind("s", 2, 0.1, {"memory": "lots"})]}})
        kube.delete("NodePool", "main")
        await until(lambda: sink.of("pool.deleted"), "the deletion")
    [declared], [refused] = sink.of("pool.declared"), sink.of("pool.refused")
    assert (declared["uid"], declared["generation"], declared["limits"]) == (made["uid"], 1, {"cpu": 100, "nodes": 3})
    assert refused["message"].startswith("spec.types[0].allocatable.memory: 'lots' is not a quantity")
    assert len(sink.of("list.ended", kind="NodePool")) == 1
