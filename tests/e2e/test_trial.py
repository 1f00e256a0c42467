"""A shadow trial beside the real kube-scheduler, reported from the broker."""

import json

import pytest

from tests.e2e.truth import bound
from tests.support import manifests
from tests.support.kube_scheduler import kube_scheduler
from tests.support.programs import eventually

pytestmark = pytest.mark.integration


def test_a_trial_finds_the_one_pod_that_would_hang(kube, kube_servers, deployment):
    def ask(*arguments):
        return json.loads(deployment.run(*arguments, "--json", "--broker", deployment.connection.broker))

    def seen_bound():
        return {each["name"] for each in deployment.facts("pod.observed") if "node" in each}

    for name in "abc":
        kube.create(manifests.node(name, cpu="4"))
    deployment.up("--shadow")
    eventually(lambda: deployment.state()["acting"], "the shadow decides")
    pods = [manifests.pod(f"p{n}", "1", schedulerName="default-scheduler") for n in range(11)]
    pods[-1]["metadata"]["annotations"] = {"deadreckon.io/checks": "smoke"}
    with kube_scheduler(kube_servers):
        for pod in pods:
            kube.create(pod)
        eventually(lambda: len(bound(kube)) == 11, "kube-scheduler binds them")
    eventually(lambda: len(seen_bound()) == 11, "the binds are in the journal")

    found = ask("report")
    agreement = found["agreement"]
    assert (agreement["compared"], agreement["refused"], agreement["unplaceable"]) == (11, 0, 1)
    assert agreement["unplaceableWorkloads"]["rows"][0]["workload"] == "pod/default/p10"
    assert (found["mode"], found["evictions"], found["waits"]["stillWaiting"]["pods"]) == ("shadow", 0, 0)
    assert "we could not have: nobody has reported" in ask("why", "pod/p10")["headline"]
