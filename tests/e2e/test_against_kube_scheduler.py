"""Random clusters and pods: the real kube-scheduler and our core must agree, every time, on whether a pod fits.

Where it binds one, we must find that very node fitting too, and where it preempts, choose the same victims.
DEADRECKON_DIFFERENTIAL_SEEDS=N runs more clusters.
"""

import os
import random
import time

import pytest

from deadreckon.core.model import Model
from deadreckon.schemas.base import SECOND, format_time
from deadreckon.schemas.intake import admit, unwrap
from deadreckon.schemas.stored.entry import Entry
from tests.support import manifests
from tests.support.kube_scheduler import kube_scheduler
from tests.support.kube_servers import path_of
from tests.support.random_cases import NAMESPACES, Cases

pytestmark = pytest.mark.integration

PROBES = 120
PREEMPTORS = 30
PRIORITIES = [-2_000_000_000, 0, 5, 9]


class Mirror:
    """A model that is told of each object as the API server stored it."""

    def __init__(self):
        self.model = Model("test")

    def see(self, stored):
        facts = [admit(event).fact for event in unwrap(stored)]
        return self.model.step(Entry("test", self.model.offset + 1, 0, facts))

    def fitting_nodes(self, stored):
        state = self.model.state
        profile = state.pods.profiles.of(admit(next(unwrap(stored))).fact["data"])
        fitting = {name for name in state.nodes if state.placer.fits(profile, name)}
        assert state.placer.best(profile, "spread") in (fitting or {None})
        return fitting


def build_cluster(kube, cases, mirror):
    for name, labels in NAMESPACES.items():
        kube.namespace(name)
        mirror.see(kube.patch("Namespace", name, {"metadata": {"labels": labels}}))
    for manifest in cases.volumes():
        stored = kube.create(manifest)
        if "status" in manifest:
            metadata = manifest["metadata"]
            stored = kube.patch(manifest["kind"], metadata["name"], manifest, metadata["namespace"], "status")
        mirror.see(stored)
    for name in cases.node_names:
        mirror.see(kube.create(cases.node(name)))
    for number in range(10):
        manifest = cases.pod(f"resident-{number}")
        manifest["spec"]["nodeName"] = cases.random.choice(cases.node_names)
        is_resized = cases.sometimes(0.4)
        if is_resized:
            # Large enough that counting the spec or not decides whether others fit.
            manifest["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cases.random.choice(["0", "16"])
        stored = kube.create(manifest)
        if is_resized:
            namespace = stored["metadata"]["namespace"]
            stored = kube.patch("Pod", f"resident-{number}", {"status": cases.resize()}, namespace, "status")
        if cases.sometimes(0.2):
            kube.delete("Pod", f"resident-{number}", stored["metadata"]["namespace"], grace=3600)
            stored = kube.get("Pod", f"resident-{number}", stored["metadata"]["namespace"])
        mirror.see(stored)


def judged(kube, metadata, until=lambda stored: stored["status"].get("conditions")):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        stored = kube.get("Pod", metadata["name"], metadata["namespace"])
        if until(stored):
            return stored
        time.sleep(0.005)
    raise AssertionError(f"kube-scheduler never judged {metadata['name']}")


@pytest.mark.parametrize("seed", range(int(os.environ.get("DEADRECKON_DIFFERENTIAL_SEEDS", "2"))))
def test_both_give_the_same_verdict(kube, seed):
    cases, mirror, verdicts, bound = Cases(seed, node_count=6), Mirror(), [], []
    build_cluster(kube, cases, mirror)
    with kube_scheduler(kube):
        for number in range(PROBES):
            stored = kube.create(cases.pod(f"probe-{number}", constrained=0.45))
            ours = mirror.fitting_nodes(stored)
            stored = judged(kube, stored["metadata"])
            theirs = stored["spec"].get("nodeName")
            assert theirs in (ours or {None}), f"we fit it on {sorted(ours)}: {stored['status']} {stored['spec']}"
            verdicts.append(theirs is not None)
            if theirs:
                mirror.see(stored)
                bound.append(stored)
            # One watch carries all pods in order, so it sees each deletion before the next probe.
            if theirs is None or len(bound) > 12:
                leaving = bound.pop(0) if theirs else stored
                kube.delete("Pod", leaving["metadata"]["name"], leaving["metadata"]["namespace"])
                mirror.see({"type": "DELETED", "object": leaving})
    assert set(verdicts) == {True, False}


class FullNodes:
    """Nodes of 6 CPUs. The pods of one node are of one size, because among others we spare the small on purpose."""

    def __init__(self, kube, seed):
        self.kube, self.random = kube, random.Random(seed)
        self.sizes = {f"n{number}": size for number, size in enumerate([1, 2, 2, 3, 3])}
        self.starts = self.random.sample(range(10**9, 10**9 + 10**4), 10**3)
        self.nodes = [kube.create(manifests.node(name, cpu="6")) for name in self.sizes]
        self.pods = {}
        for priority in PRIORITIES:
            body = {"metadata": {"name": f"rank{priority}"}, "value": priority}
            assert kube.request("POST", path_of("PriorityClass"), body)[0] in (201, 409)
        for node, size in self.sizes.items():
            for _ in range(6 // size):
                self.fill(node)

    def create(self, name, cpu, priority, **spec):
        manifest = manifests.pod(name, str(cpu), priorityClassName=f"rank{priority}", **spec)
        manifest["spec"] |= {"schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 0}
        return self.kube.create(manifest)

    def fill(self, node):
        start = self.starts.pop()
        name = f"started-{start}"
        self.create(name, self.sizes[node], self.random.choice(PRIORITIES[:-1]), nodeName=node)
        status = {"phase": "Running", "startTime": format_time(start * SECOND)}
        self.pods[name] = self.kube.patch("Pod", name, {"status": status}, subresource="status")

    def our_victims(self, preemptor):
        """The victims are ours too, or their node would be fenced before any is evicted."""
        pods = (*self.pods.values(), preemptor)
        ours = [{**pod, "spec": {**pod["spec"], "schedulerName": "deadreckon"}} for pod in pods]
        commands = Mirror().see([*self.nodes, *ours])
        return {command.data["name"] for command in commands if command.type == "pod.evict"}

    def their_victims(self, preemptor):
        stored = judged(self.kube, preemptor["metadata"])
        if stored["status"].get("nominatedNodeName"):
            judged(self.kube, preemptor["metadata"], until=lambda stored: stored["spec"].get("nodeName"))
        return self.pods.keys() - {each["metadata"]["name"] for each in self.kube.items("Pod")}


def test_both_preempt_the_same_pods(kube):
    cluster, counts = FullNodes(kube, seed=0), set()
    with kube_scheduler(kube):
        for number in range(PREEMPTORS):
            cpu, priority = cluster.random.randint(1, 6), cluster.random.choice(PRIORITIES)
            preemptor = cluster.create(f"preemptor-{number}", cpu, priority)
            victims = cluster.their_victims(preemptor)
            assert cluster.our_victims(preemptor) == victims, f"{cpu} CPUs at priority {priority}"
            counts.add(len(victims))
            kube.delete("Pod", f"preemptor-{number}")
            for name in sorted(victims):
                cluster.fill(cluster.pods.pop(name)["spec"]["nodeName"])
    assert counts >= {0, 1, 2}
