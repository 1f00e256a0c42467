import asyncio
import json

import pytest

from deadreckon.schemas.fleet_objects import fleet_event, template_digest
from tests.cluster.support import Meddler, actuator, reasons, until
from tests.support import manifests
from tests.support.kube_servers import path_of
from tests.support.kubelet import STRATEGIC_PATCH, mark_running

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("fleets")]

FLEET = {"namespace": "default", "fleet": "f"}
PORTS = [{"container": "main", "name": "game", "containerPort": 7777, "hostPort": 7003, "protocol": "UDP"}]


def declared(fleet):
    event = fleet_event(fleet, deleted=False)
    return event["data"]


def creation(fleet, room):
    data = declared(fleet)
    made = {"version": data["version"], "template": data["template"], "fleetUid": data["uid"]}
    return {**FLEET, **made, "room": room, "ports": PORTS}


def status(fleet, state="Steady", ready=0):
    data = declared(fleet)
    counts = {"desired": 1, "replicas": 1, "ready": ready, "occupied": 0, "updated": 1}
    return {
        **FLEET,
        **counts,
        **{key: data[key] for key in ("uid", "generation", "version")},
        "state": state,
        "message": "",
    }


def variables(kube, room):
    return {each["name"]: each["value"] for each in kube.get("Pod", room)["spec"]["containers"][0]["env"]}


def evict(kube, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    return kube.request("POST", path_of("Pod", name) + "/eviction", eviction)[0]


async def test_a_room_is_the_fleets_pod_with_its_ports_and_the_values_that_kafka_never_saw(kube, api):
    fleet = kube.create(manifests.fleet("f", 1, env={"PASSWORD": "hush"}, version="v1"))
    assert "hush" not in json.dumps(creation(fleet, "f-1"))
    async with actuator(api, room_address=lambda *names: "http://api/" + "/".join(names)) as (feed, _):
        await feed.apply(await feed.do("room.create", **creation(fleet, "f-1")))
    [pod] = kube.items("Pod")
    assert pod["metadata"]["labels"] == {"deadreckon.io/fleet": "f", "deadreckon.io/fleet-version": "v1"}
    assert pod["metadata"]["ownerReferences"][0]["uid"] == fleet["metadata"]["uid"]
    assert pod["spec"]["schedulerName"] == "deadreckon"
    assert pod["spec"]["containers"][0]["ports"][0]["hostPort"] == 7003
    assert variables(kube, "f-1") == {
        "DEADRECKON_FLEET": "f",
        "DEADRECKON_ROOM": "f-1",
        "DEADRECKON_API": "http://api/default/f/f-1",
        "MAESTRO_SCHEDULER_NAME": "f",
        "MAESTRO_ROOM_ID": "f-1",
        "PASSWORD": "hush",
    }
    assert kube.get("Fleet", "f")["metadata"]["finalizers"] == ["deadreckon.io/rooms"]


async def test_rooms_of_the_version_in_force_are_still_made_after_an_edit_and_a_restart(kube, api):
    accepted = kube.create(manifests.fleet("f", 0, env={"MODE": "accepted"}))
    async with actuator(api) as (feed, _):
        await feed.do("fleet.status", **status(accepted))
    kube.patch("Fleet", "f", {"spec": manifests.fleet("f", 1, env={"MODE": "refused"})["spec"]})
    async with actuator(api) as (feed, _):
        await feed.do("room.create", **creation(accepted, "f-1"))
    assert variables(kube, "f-1")["MODE"] == "accepted"


async def test_only_the_newest_templates_are_kept(kube, api):
    kube.create(manifests.fleet("f", 0))
    async with actuator(api) as (feed, _):
        for number in range(7):
            fleet = kube.patch("Fleet", "f", {"spec": manifests.fleet("f", 0, f"next:{number}")["spec"]})
            await feed.do("fleet.status", **status(fleet))
    assert sorted(each["revision"] for each in kube.items("ControllerRevision")) == [4, 5, 6, 7, 8]


async def test_the_template_that_last_served_outlasts_any_number_of_edits(kube, api):
    good = kube.create(manifests.fleet("f", 0, env={"MODE": "good"}))
    served = {"version": declared(good)["version"], "template": template_digest(declared(good))}
    async with actuator(api) as (feed, _):
        await feed.do("fleet.status", **status(good))
        for number in range(6):
            fleet = kube.patch("Fleet", "f", {"spec": manifests.fleet("f", 0, f"broken:{number}")["spec"]})
            await feed.do("room.create", **creation(fleet, f"broken-{number}"))
            await feed.do("fleet.status", **status(fleet, "Stalled"), served=served)
    async with actuator(api) as (feed, _):
        await feed.do("room.create", **creation(good, "f-1"))
    assert (variables(kube, "f-1")["MODE"], len(kube.items("ControllerRevision"))) == ("good", 5)


async def test_kubectl_wait_passes_only_on_the_status_of_the_latest_edit(kube, api):
    def passes():
        return "condition met" in kube.kubectl("wait", "fleet/f", "--for=condition=Ready", "--timeout=0", check=False)

    def conditions():
        return {each["type"]: each for each in kube.get("Fleet", "f")["status"]["conditions"]}

    fleet = kube.create(manifests.fleet("f", 1))
    async with actuator(api) as (feed, _):
        await feed.do("fleet.status", **status(fleet, ready=1))
        assert passes()
        edited = kube.patch("Fleet", "f", {"spec": {"version": "v2"}})
        assert not passes()
        long_ago = [{**each, "lastTransitionTime": "2020-01-01T00:00:00Z"} for each in conditions().values()]
        patch = {"status": {"conditions": long_ago}}
        kube.request("PATCH", path_of("Fleet", "f") + "/status", patch, "application/merge-patch+json")
        await feed.do("fleet.status", **status(edited, "RollingOut", ready=1))
    assert {name for name, each in conditions().items() if each["status"] == "True"} == {"Available", "Progressing"}
    unchanged = {name for name, each in conditions().items() if each["lastTransitionTime"].startswith("2020")}
    assert unchanged == {"Available", "Stalled"}


async def test_a_crashed_rooms_last_log_lines_stay_on_the_fleet_after_its_pod_is_gone(kube, api):
    fleet = kube.create(manifests.fleet("f", 1))
    async with actuator(api) as (feed, _):
        await feed.do("room.create", **creation(fleet, "f-1"))
        pod = kube.get("Pod", "f-1")
        assert pod["spec"]["containers"][0]["terminationMessagePolicy"] == "FallbackToLogsOnError"
        ended = {"exitCode": 3, "message": "é loading\n" * 200 + "\x1b[31mno such map\n"}
        statuses = [{"name": "main", "state": {"terminated": ended}}]
        patch = {"status": {"containerStatuses": statuses}}
        assert kube.request("PATCH", path_of("Pod", "f-1") + "/status", patch, STRATEGIC_PATCH)[0] == 200
        crash = {"container": "main", "message": "Room f-1 crashed.", "fleetUid": fleet["metadata"]["uid"]}
        await feed.do("room.delete", **FLEET, room="f-1", uid=pod["metadata"]["uid"], crash=crash)
        [event] = await until(lambda: kube.events("f"), "the Event")
    note = event.get("note") or event["message"]
    assert (event["reason"], kube.get("Pod", "f-1")) == ("RoomCrashed", None)
    assert note.startswith("Room f-1 crashed. Its last output: ")
    assert note.endswith("é loading |  [31mno such map")


@pytest.mark.parametrize(("field", "value"), [("dnsPolicy", "Sometimes"), ("hostNetwrok", True)])
async def test_a_template_that_the_api_server_refuses_is_reported_on_the_fleet(kube, api, field, value):
    manifest = manifests.fleet("f", 2)
    manifest["spec"]["template"]["spec"][field] = value
    fleet = kube.create(manifest)
    async with actuator(api) as (feed, sink):
        orders = creation(fleet, "f-1"), {**creation(fleet, "f-2"), "reportRefusal": True}
        await feed.apply(*(feed.make("room.create", **order) for order in orders))
        assert [(each["type"], each["data"]) for each in sink.events] == [("room.refused", {**FLEET, "room": "f-2"})]
        await feed.do("fleet.status", **status(fleet, "Stalled"))
        await until(lambda: reasons(kube, "f") == ["FailedCreate"], "one Event")
        assert field in kube.get("Fleet", "f")["status"]["failure"]["message"]
        mended = kube.patch("Fleet", "f", {"spec": {"template": {"spec": {field: None}}}})
        await feed.do("fleet.status", **status(mended, "Scaling"))
    assert "failure" not in kube.get("Fleet", "f")["status"]


@pytest.mark.parametrize("mistake", [{"dnsPolicy": "Sometimes"}, {"serviceAccountName": "forbidden"}])
async def test_a_refusal_is_reported_for_a_fleet_that_has_no_object(api, mistake):
    template = manifests.fleet("f", 1)["spec"]["template"]
    template["spec"] |= mistake
    async with actuator(api) as (feed, sink):
        await feed.do("room.create", **FLEET, room="f-1", version="v1", ports=[], template=template, reportRefusal=True)
    assert [(each["type"], each["data"]) for each in sink.events] == [("room.refused", {**FLEET, "room": "f-1"})]


@pytest.mark.parametrize("has_object", [True, False])
async def test_a_shielded_room_cannot_be_evicted_until_it_is_unshielded(kube, api, has_object):
    manifest = manifests.fleet("f", 1)
    manifest["spec"]["template"]["spec"]["nodeName"] = "n"
    plain = {**FLEET, "room": "f-1", "version": "v1", "ports": PORTS, "template": manifest["spec"]["template"]}
    async with actuator(api) as (feed, _):
        await feed.do("room.create", **(creation(kube.create(manifest), "f-1") if has_object else plain))
        mark_running(kube, kube.get("Pod", "f-1"))
        late = feed.make("room.unshield", **FLEET, room="f-1")
        await feed.do("room.shield", **FLEET, room="f-1")
        await feed.apply(late)
        assert kube.get("Pod", "f-1")["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
        await until(lambda: kube.items("PodDisruptionBudget")[0]["status"]["currentHealthy"] == 1, "the budget counts")
        assert evict(kube, "f-1") == 429
        await feed.do("room.unshield", **FLEET, room="f-1")
    assert "karpenter.sh/do-not-disrupt" not in kube.get("Pod", "f-1")["metadata"]["annotations"]
    assert evict(kube, "f-1") == 201


async def test_unshielding_keeps_the_templates_own_protection(kube, api):
    own = {"karpenter.sh/do-not-disrupt": "true"}
    kube.create(manifests.pod("f-1", labels={"deadreckon.io/fleet": "f"}, annotations=own))
    async with actuator(api) as (feed, _):
        await feed.apply(*(feed.make(name, **FLEET, room="f-1") for name in ("room.shield", "room.unshield")))
    assert own.items() <= kube.get("Pod", "f-1")["metadata"]["annotations"].items()


async def test_deleting_a_room_takes_only_that_room(kube, api):
    kube.create(manifests.pod("stranger"))
    room = kube.create(manifests.pod("f-1", labels={"deadreckon.io/fleet": "f"}))["metadata"]
    async with actuator(api) as (feed, _):
        await feed.do("room.delete", **FLEET, room="stranger")
        await feed.do("room.delete", **FLEET, room="f-1", uid="an-earlier-pod")
        await feed.do("room.delete", **FLEET, room="f-1", uid=room["uid"], expires="2020-01-01T00:00:00Z")
        assert len(kube.items("Pod")) == 2
        await feed.apply(await feed.do("room.delete", **FLEET, room="f-1", uid=room["uid"]))
    assert [pod["metadata"]["name"] for pod in kube.items("Pod")] == ["stranger"]


async def test_a_new_room_does_not_overtake_the_deletion_that_made_way_for_it(kube, api):
    applied = []

    async def quick_creations(send, method, path):
        await asyncio.sleep(0 if method == "POST" else 0.2)
        applied.append(method)
        return await send()

    plain = {"room": "f-2", "version": "v2", "ports": [], "template": manifests.template()}
    async with actuator(Meddler(api, quick_creations)) as (feed, _):
        old = [feed.make(name, **FLEET, room="f-1", uid="u") for name in ("room.unshield", "room.delete")]
        await feed.apply(*old, feed.make("room.create", **FLEET, **plain))
    assert applied == ["GET", "DELETE", "POST"]


async def test_a_fleet_keeps_its_newest_status_and_goes_only_at_state_deleted(kube, api):
    fleet = kube.create(manifests.fleet("f", 1))
    async with actuator(api) as (feed, _):
        late = feed.make("fleet.status", **status(fleet, ready=0))
        await feed.do("fleet.status", **status(fleet, ready=1))
        await feed.apply(late)
        assert kube.get("Fleet", "f")["status"]["ready"] == 1
        kube.delete("Fleet", "f")
        await feed.do("fleet.status", **status(fleet, "Deleting"))
        await feed.do("fleet.status", **{**status(fleet, "Deleted"), "uid": "an-earlier-fleet"})
        assert kube.get("Fleet", "f")["status"]["state"] == "Deleting"
        await feed.apply(await feed.do("fleet.status", **status(fleet, "Deleted")))
    assert kube.get("Fleet", "f") is None


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"maxSurge": "a lot"}, "spec.maxSurge"),
        ({"downSurge": -1}, "spec.downSurge"),
        ({"minReadySeconds": -1}, "spec.minReadySeconds"),
        ({"replicas": None}, "spec.replicas"),
        ({"version": "no spaces"}, "spec.version"),
        ({"portRange": {"start": 9, "end": 8}}, "spec.portRange"),
        ({"autoscaling": {"readyTarget": 1}}, "spec.autoscaling.readyTarget"),
        ({"autoscaling": {"readyTarget": 0.5, "buffer": 1}}, "spec.autoscaling"),
        ({"autoscaling": {"min": 3, "max": 2}}, "spec.autoscaling"),
        ({"template": {"spec": {"containers": []}}}, "spec.template.spec.containers"),
    ],
)
def test_the_crd_refuses_a_bad_fleet_by_field(kube, changes, field):
    manifest = manifests.fleet("f", 1)
    manifest["spec"] |= changes
    code, reply = kube.request("POST", path_of("Fleet"), manifest)
    assert code == 422
    assert field in [cause.get("field") for cause in reply["details"]["causes"]]
