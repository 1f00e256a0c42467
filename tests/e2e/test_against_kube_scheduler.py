"""Random clusters and pods: the real kube-scheduler and our core must agree, every time, on whether a pod fits.

Where it binds one, we must find that very node fitting too. DEADRECKON_DIFFERENTIAL_SEEDS=N runs more clusters.
"""

import os
import time

import pytest

from deadreckon.core.model import Model
from deadreckon.schemas.intake import admit, unwrap
from deadreckon.schemas.stored.entry import Entry
from tests.support.kube_scheduler import kube_scheduler
from tests.support.random_cases import NAMESPACES, Cases

pytestmark = pytest.mark.integration

PROBES = 120


class Mirror:
    """A model that is told of each object as the API server stored it."""

    def __init__(self):
        self.model = Model("test")

    def see(self, stored):
        self.model.step(Entry("test", self.model.offset + 1, 0, [admit(event).fact for event in unwrap(stored)]))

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
        stored = kube.create(manifest)
        if cases.sometimes(0.2):
            kube.delete("Pod", f"resident-{number}", stored["metadata"]["namespace"], grace=3600)
            stored = kube.get("Pod", f"resident-{number}", stored["metadata"]["namespace"])
        mirror.see(stored)


def judged(kube, metadata):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        stored = kube.get("Pod", metadata["name"], metadata["namespace"])
        if stored["status"].get("conditions"):
            return stored
        time.sleep(0.005)
    raise AssertionError(f"kube-scheduler never judged {metadata['name']}")


@pytest.mark.parametrize("seed", range(int(os.environ.get("DEADRECKON_DIFFERENTIAL_SEEDS", "4"))))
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
