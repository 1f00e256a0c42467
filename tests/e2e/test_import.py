import pytest

from tests.console.importing.test_import import AGONES, MAESTRO
from tests.support import manifests
from tests.support.kubernetes import fleet_crd
from tests.support.programs import eventually, output

pytestmark = pytest.mark.integration


def test_imported_fleets_are_applied_and_their_rooms_placed_around_a_held_port(kube, deployment, monkeypatch):
    monkeypatch.setenv("DEADRECKON_SIDECAR_IMAGE", "example.invalid/deadreckon:1")
    kube.install(fleet_crd())
    kube.create(manifests.node("a"))
    agent = manifests.pod("agent")
    agent["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 7000}]
    kube.create(agent)
    deployment.up()
    eventually(lambda: kube.get("Pod", "agent")["spec"].get("nodeName"), "the port's holder is placed")

    kube.kubectl("apply", "--validate=strict", "-f", "-", stdin=output("import", AGONES, MAESTRO))

    def rooms(fleet):
        pods = kube.items("Pod", query=f"labelSelector=deadreckon.io/fleet={fleet}")
        return [pod["spec"]["containers"] for pod in pods if pod["spec"].get("nodeName")]

    eventually(lambda: len(rooms("duel")) == len(rooms("brawl")) == 2, "both fleets have their rooms on the node")
    assert sorted(
        [(port.get("hostPort"), port["protocol"]) for port in server["ports"]] for _, server in rooms("duel")
    ) == [
        [(7001, "TCP"), (7002, "UDP"), (7001, "UDP")],
        [(7003, "TCP"), (7004, "UDP"), (7003, "UDP")],
    ]
    assert [logs["ports"] for logs, _ in rooms("duel")] == [[{"containerPort": 9090, "protocol": "TCP"}]] * 2
    assert sorted(server["ports"][0]["hostPort"] for [server] in rooms("brawl")) == [40000, 40001]
