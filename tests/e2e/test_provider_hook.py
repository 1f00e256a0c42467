import json
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from deadreckon.schemas import names
from tests.e2e.truth import bound, placement
from tests.support import manifests
from tests.support.kubelet import Kubelet
from tests.support.kubernetes import pool_crd
from tests.support.programs import ROOT, eventually, program

pytestmark = pytest.mark.integration

EXAMPLES = ROOT / "examples"
POLICY = {
    "consolidation": {"quietSeconds": 1, "intervalSeconds": 0.5, "recheckSeconds": 0.5},
    "commands": {"repeatSeconds": 2},
}


def test_a_pool_grows_from_no_nodes_and_back_while_its_actuator_is_killed_mid_launch(kube, deployment, tmp_path):
    def example_hook(kubectl):
        settings = (f"PATH={kubectl.parent}", f"KUBECONFIG={kube.kubeconfig}", f"MACHINES={folder}")
        return shlex.join(["env", *settings, sys.executable, "-S", str(EXAMPLES / "provider_hook.py")])

    def machines():
        return {each["launch"]: each["machine"] for each in (json.loads(p.read_text()) for p in folder.glob("*.json"))}

    def nodes():
        return {each["metadata"]["labels"][names.LAUNCH]: each["metadata"]["name"] for each in kube.items("Node")}

    (folder := tmp_path / "machines").mkdir()
    (folder / "sold-out-large").touch()
    # The first actuator's hook starts its machine, and then hangs until that actuator is dead.
    hanging, killed = tmp_path / "kubectl", tmp_path / "killed"
    hanging.write_text(f"#!/bin/sh\nuntil [ -e {killed} ]; do /bin/sleep 0.2; done\nexit 1\n")
    hanging.chmod(0o755)
    kube.install(pool_crd())
    kube.create(yaml.safe_load((EXAMPLES / "provider_pool.yaml").read_text()))
    kube.create(manifests.deployment("web", 8, "1"))
    eventually(lambda: len(kube.items("Pod")) == 8, "the pods are pending")

    try:
        first = deployment.actuate(None, "--provider-hook", example_hook(hanging)).ready()
        deployment.up("--provider-hook", example_hook(Path(program("kubectl"))), policy=POLICY)
        eventually(lambda: len(machines()) == 4, "four small machines stand in for the large one")
        started = machines()
        first.kill()
    finally:
        killed.touch()

    with Kubelet(kube):
        eventually(lambda: len(bound(kube)) == 8, "the other actuator finishes the launches, and binds")
        assert machines() == nodes() == started
        assert set(placement(kube).values()) == set(started.values())
        kube.patch("Deployment", "web", {"spec": {"replicas": 0}})
        eventually(lambda: not nodes(), "every node is removed")
    assert not machines()

    ordered = {each.data["launch"]: each.data["type"] for each in deployment.commands("node.create")}
    assert sorted(ordered.values()) == ["large", *["small"] * 4]
    assert {(ordered[each["launch"]], each["code"]) for each in deployment.facts("node.failed")} == {
        ("large", "NoCapacity")
    }
    assert {(each["launch"], each["machine"]) for each in deployment.facts("node.created")} == started.items()
    deployment.verify()
