import pytest

from tests.e2e.truth import bound, pending_for, placement
from tests.support import manifests
from tests.support.gangs import LABEL, RACK, REQUIRED, VOLCANO, group_crds, group_path
from tests.support.programs import eventually

pytestmark = pytest.mark.integration

COSCHEDULING = "scheduling.x-k8s.io/v1alpha1"


@pytest.fixture
def pod_groups(kube):
    with group_crds(kube, COSCHEDULING, VOLCANO):
        yield


def test_gangs_of_two_conventions_start_whole_and_volcanos_status_is_written(kube, pod_groups, deployment, ledger):
    def group(api, annotations=None, **spec):
        metadata = {"name": "train", "annotations": annotations}
        kube.call("POST", group_path(api), {"apiVersion": api, "kind": "PodGroup", "metadata": metadata, "spec": spec})

    def phase():
        return kube.call("GET", group_path(VOLCANO, "train")).get("status", {}).get("phase")

    for name in ("a0", "b0"):
        kube.create(manifests.node(name, cpu="1", labels={RACK: name[0]}))
    group(COSCHEDULING, {REQUIRED: RACK}, minMember=2)
    for name in ("w0", "w1"):
        kube.create(manifests.pod(name, "1", labels={LABEL: "train"}))
    deployment.up(policy={"placement": {"profiles": [{"schedulerName": "volcano"}]}})
    eventually(lambda: len(pending_for(kube, "Unschedulable")) == 2, "neither rack has room for both")
    kube.create(manifests.node("b1", cpu="1", labels={RACK: "b"}))
    eventually(lambda: sorted(filter(None, placement(kube).values())) == ["b0", "b1"], "the gang has one rack")

    group(VOLCANO, minMember=2, queue="research")
    eventually(lambda: phase() == "Inqueue", "Volcano's controller may make the pods")
    of_volcano = {"schedulerName": "volcano", "annotations": {"scheduling.k8s.io/group-name": "train"}}
    kube.create(manifests.pod("v0", "500m", **of_volcano))
    eventually(lambda: pending_for(kube, "WaitingForGang") == ["v0"], "it waits for the other")
    kube.create(manifests.pod("v1", "500m", **of_volcano))
    eventually(lambda: phase() == "Running", "the second gang runs")
    eventually(lambda: kube.events("train"), "the queue is warned of")

    [warning] = kube.events("train")
    assert (warning["reason"], warning["involvedObject"]["apiVersion"]) == ("FieldNotObeyed", VOLCANO)
    assert (len(bound(kube)), max(ledger.peak.values())) == (4, 1000)
    assert sorted(each["api"] for each in deployment.state()["gangs"].values()) == [
        "coscheduling",
        "volcano",
    ]
    assert len({each.offset for each in deployment.commands("pod.bind")}) == 2
    deployment.verify()
