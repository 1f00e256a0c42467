import pytest

from tests.cluster.support import actuator

pytestmark = pytest.mark.integration

CLAIM, SELECTED_NODE = "PersistentVolumeClaim", "volume.kubernetes.io/selected-node"


async def test_a_selection_lands_only_at_its_version_and_can_be_withdrawn_or_taken_back(kube, api):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    uid = kube.create({"kind": CLAIM, "metadata": {"name": "data"}, "spec": spec})["metadata"]["uid"]

    def as_it_is():
        version = int(kube.get(CLAIM, "data")["metadata"]["resourceVersion"])
        return {"namespace": "default", "name": "data", "uid": uid, "version": version, "pod": "", "podUid": ""}

    def selected():
        return kube.get(CLAIM, "data")["metadata"]["annotations"].get(SELECTED_NODE)

    async with actuator(api) as (feed, _):
        await feed.do("write.withdraw", **(withdrawn := as_it_is()), kind=CLAIM)
        await feed.do("volume.provision", **withdrawn, node="n1")
        assert selected() is None
        await feed.do("volume.provision", **(earlier := as_it_is()), node="n2")
        await feed.do("volume.unselect", **earlier, node="n1")
        assert selected() == "n2"
        await feed.do("volume.unselect", **as_it_is(), node="n2")
        assert selected() is None
