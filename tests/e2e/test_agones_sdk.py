import json

import pytest

from tests.e2e.agones_rooms import AgonesRooms
from tests.e2e.deployment import http_request
from tests.e2e.test_fleets import reaches
from tests.support import manifests
from tests.support.kubelet import Kubelet
from tests.support.kubernetes import fleet_crd
from tests.support.programs import eventually

pytestmark = pytest.mark.integration

BACKFILL = {"state": "occupied", "matchLabels": {"map": "dust"}, "counters": {"players": {"minAvailable": 1}}}


@pytest.fixture
def rooms(kube, tmp_path, monkeypatch):
    monkeypatch.setenv("DEADRECKON_SIDECAR_IMAGE", "example.invalid/deadreckon:1")
    kube.install(fleet_crd())
    kube.create(manifests.node("a", cpu="8"))
    running = AgonesRooms(tmp_path)
    with Kubelet(kube, on_change=running):
        yield running
    print(logs := running.close())
    assert "Traceback" not in logs
    assert "/as/" not in logs


def apply(kube, version):
    contents = {"counters": {"players": {"capacity": 4}}, "lists": {"ids": {"capacity": 4}}}
    # Slow enough that a busy machine fails no check.
    spec = {"sdk": "agones", "version": version, "health": {"periodSeconds": 60}, **contents}
    kube.kubectl("apply", "-f", "-", stdin=json.dumps(manifests.fleet("arena", 2, f"game:{version}", **spec)))


def test_a_server_on_agones_client_is_allocated_backfilled_rolled_and_shut_down(kube, deployment, rooms):
    def allocate(**body):
        return http_request("POST", f"{deployment.url}/scheduler/arena/rooms/allocate", body)

    def backfill():
        return allocate(selectors=[BACKFILL], counters={"players": {"add": 1}})

    def counted(count):
        def has_it():
            statuses = [each.data for each in deployment.commands("room.status") if each.data["room"] == match.name]
            return statuses[-1]["counters"]["players"]["count"] == count and not statuses[-1]["pending"]

        eventually(has_it, f"the model counts {count} players")

    control_plane = deployment.up()
    apply(kube, "v1")
    reaches(kube, ready=2, state="Steady")

    metadata = {"labels": {"map": "dust"}, "annotations": {"match": "m-1 é"}}
    code, given = allocate(metadata=metadata, counters={"players": {"add": 2}}, lists={"ids": {"add": ["ann"]}})
    assert code == 200, given
    match = rooms[given["roomId"]]
    [idle] = [room for room in rooms.values() if room is not match]
    told = eventually(lambda: [each for each in match.watched if each["status"]["state"] == "Allocated"], "it is told")[
        0
    ]
    assert dict(told["objectMeta"]["labelsMap"])["map"] == "dust"
    assert dict(told["objectMeta"]["annotationsMap"])["match"] == "m-1 é"
    assert told["objectMeta"]["uid"] == match.pod["metadata"]["uid"]
    assert told["status"]["address"] == given["host"]
    assert told["status"]["portsList"] == [{"name": "game", "port": given["ports"][0]["port"]}]
    assert told["status"]["countersMap"] == [["players", {"count": 2, "capacity": 4}]]
    assert told["status"]["listsMap"] == [["ids", {"capacity": 4, "valuesList": ["ann"]}]]
    assert told["spec"]["health"]["periodSeconds"] == 60

    assert [backfill()[0] for _ in range(3)] == [200, 200, 409]
    eventually(lambda: match.call("getCounterCount", "players") == 4, "the server hears of the backfill")
    assert match.call("incrementCounter", "players", 1)["details"].startswith("out of range")
    assert match.call("getPlayerCount")["code"] == 12

    control_plane.kill()
    match.call("decrementCounter", "players", 1)
    match.call("setLabel", "phase", "late")
    match.call("appendListValue", "ids", "bob")
    match.call("setListCapacity", "ids", 2)
    assert match.call("getListValues", "ids") == ["ann", "bob"]
    assert match.call("getListCapacity", "ids") == 2
    deployment.up()
    counted(3)
    late = BACKFILL | {"matchLabels": {"agones.dev/sdk-phase": "late"}, "lists": {"ids": {"maxAvailable": 0}}}
    eventually(lambda: allocate(selectors=[late], counters={"players": {"add": 1}})[0] == 200, "a late backfill")

    match.sidecar.kill()
    match.sidecar.wait()
    match.start_sidecar()
    eventually(lambda: match.call("getCounterCount", "players") == 4, "the restarted sidecar knows the players")
    assert match.call("getGameServer")["status"]["state"] == "Allocated"

    apply(kube, "v2")
    reaches(kube, version="v2", updated=2, ready=2, occupied=1, replicas=3)
    eventually(lambda: idle.sidecar.poll() == 0, "the idle room's sidecar ends after its server")
    assert match.server.poll() is None
    assert kube.get("Pod", match.name)["metadata"]["labels"]["deadreckon.io/busy"] == "true"

    match.call("shutdown")
    eventually(lambda: match.sidecar.poll() == 0, "the match's sidecar ends")
    reaches(kube, version="v2", updated=2, ready=2, occupied=0, replicas=2, state="Steady")
    deployment.verify()
