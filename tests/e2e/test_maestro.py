"""A server that calls as Maestro's C++ client does, with a matchmaker and kubectl looking on."""

import asyncio
import time

import pytest

from tests.cluster.test_room_objects import CRD
from tests.e2e.deployment import http_request
from tests.support import manifests
from tests.support.kubernetes import fleet_crd
from tests.support.matchmaker import Matchmaker
from tests.support.programs import eventually

pytestmark = pytest.mark.integration


class MaestroServer:
    def __init__(self, kube, version):
        def its_pod():
            running = (pod for pod in kube.items("Pod") if pod["status"]["phase"] == "Running")
            return next((p for p in running if p["metadata"]["labels"]["deadreckon.io/fleet-version"] == version), None)

        [container] = eventually(its_pod, f"a room of {version} runs")["spec"]["containers"]
        env = {each["name"]: each["value"] for each in container["env"]}
        self.name, self.port = env["MAESTRO_ROOM_ID"], container["ports"][0]["hostPort"]
        self.url = f"{env['DEADRECKON_API']}/scheduler/{env['MAESTRO_SCHEDULER_NAME']}/rooms/{self.name}"

    def report(self, call, status, second):
        body = {"timestamp": second, "status": status, "metadata": {}, "running_matches": 0}
        assert http_request("PUT", f"{self.url}/{call}", body) == (200, {"success": True})


def play(kube, deployment, matchmaker):
    def shows(server, **wanted):
        def is_shown():
            rooms = {room["metadata"]["name"]: room["status"] for room in kube.items("Room")}
            return wanted.items() <= rooms.get(server.name, {}).items()

        eventually(is_shown, f"the Room has {wanted}")

    kube.install(fleet_crd())
    kube.install(CRD)
    kube.create(manifests.node("a", cpu="8"))
    settings = {"lists": {"players": {"capacity": 4}}, "forwarders": [{"name": "m", "address": matchmaker.address}]}
    kube.create(manifests.fleet("arena", 1, version="v1", **settings))
    deployment.up()
    old, now = MaestroServer(kube, "v1"), int(time.time())
    ports = [{"name": "game", "port": old.port, "protocol": "UDP"}]
    address = {"host": "a.example.invalid", "ports": ports, "ipv6Label": ""}
    assert http_request("GET", f"{old.url}/address") == (200, address)
    assert http_request("GET", f"{old.url}-other/address")[0] == 401

    old.report("ping", "pending", now)
    old.report("status", "ready", now)
    old.report("status", "occupied", now)
    old.report("ping", "ready", now)
    joined = {"timestamp": now, "event": "playerJoin", "metadata": {"playerId": "p"}}
    assert http_request("POST", f"{old.url}/playerevent", joined)[0] == 200
    kube.patch("Fleet", "arena", {"spec": {"version": "v2"}})
    new = MaestroServer(kube, "v2")
    new.report("status", "ready", now)
    shows(new, state="ready")
    shows(old, state="occupied", players=1, address="a.example.invalid", port=old.port)

    old.report("status", "ready", now + 1)
    eventually(lambda: http_request("GET", f"{old.url}/address")[0] == 404, "the old room is gone")

    def heard():
        calls = [(method, message) for method, message in matchmaker.calls if message.room.roomId == old.name]
        return [getattr(message, "statusType", method) for method, message in calls]

    ready, occupied, terminated = 0, 1, 3
    eventually(lambda: heard().count(terminated) == 2, "the matchmaker hears of its end")
    assert heard() == [ready, occupied, "SendPlayerEvent", terminated, terminated]


@pytest.mark.usefixtures("kubelet")
async def test_a_match_that_only_a_status_call_tells_of_outlives_a_rollout(kube, deployment, monkeypatch):
    monkeypatch.setenv("DEADRECKON_TOKEN", "for-writes")
    monkeypatch.setenv("DEADRECKON_READ_TOKEN", "for-reads")
    async with Matchmaker().listening() as matchmaker:
        await asyncio.to_thread(play, kube, deployment, matchmaker)
