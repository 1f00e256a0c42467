import asyncio
import logging

import pytest
import yaml

from deadreckon.cluster.actuator import dispatcher, room_objects
from deadreckon.cluster.actuator.routes import RIGHTS
from deadreckon.cluster.client.https import connect
from deadreckon.schemas.fleet_commands import RoomStatus
from tests.cluster.support import Meddler, actuator, until
from tests.support.limited_user import LimitedUser
from tests.support.programs import ROOT

pytestmark = pytest.mark.integration

CRD = yaml.safe_load((ROOT / "deploy" / "crds" / "rooms.yaml").read_text())


@pytest.fixture
def rooms(kube):
    kube.install(CRD)


def status(feed, room, state="ready", **fields):
    names = {"namespace": "default", "fleet": "f", "room": room, "uid": f"uid-{room}", "version": "v1"}
    place = {"node": "n1", "host": "203.0.113.7", "ports": [{"name": "game", "port": 7003, "protocol": "UDP"}]}
    contents = {"labels": {}, "annotations": {}, "counters": {}, "lists": {}, "allocations": 0, "pending": []}
    return feed.make("room.status", state=state, **names | place | contents | fields)


@pytest.mark.usefixtures("rooms")
async def test_kubectl_shows_each_rooms_state_address_and_players(kube, api):
    async with actuator(api) as (feed, _):
        await feed.apply(status(feed, "f-1", labels={"map": "dust"}, counters={"spent": {"count": 1, "capacity": 2}}))
        await feed.apply(
            status(feed, "f-1", "occupied", counters={"players": {"count": 3, "capacity": 8}}),
            status(feed, "f-2", "allocated", lists={"players": {"values": ["a", "b"], "capacity": 4}}),
            status(feed, "f-3", "starting", uid=None),
            status(feed, "f-4", "missing"),
        )
    table = [line.split() for line in kube.kubectl("get", "rooms", "-owide", "-ldeadreckon.io/fleet=f").splitlines()]
    assert [" ".join(row[:8] + row[9:]) for row in table] == [
        "NAME FLEET STATE ADDRESS PORT PLAYERS NODE VERSION USAGE",
        "f-1 f occupied 203.0.113.7 7003 3 n1 v1 players=3/8",
        "f-2 f allocated 203.0.113.7 7003 2 n1 v1 players=2/4",
    ]
    room = kube.get("Room", "f-1")
    assert room["metadata"]["ownerReferences"] == [{"apiVersion": "v1", "kind": "Pod", "name": "f-1", "uid": "uid-f-1"}]
    assert (room["status"]["labels"], list(room["status"]["counters"])) == ({}, ["players"])


@pytest.mark.usefixtures("rooms")
async def test_stuck_writes_hold_up_no_other_command_and_only_the_latest_status_follows(kube, api, monkeypatch):
    monkeypatch.setattr(dispatcher, "_MOST_OPEN", 4)
    writes, may_write = [], asyncio.Event()

    async def around(send, _, path):
        if "/rooms/" in path:
            writes.append(path.rpartition("/")[2])
            await may_write.wait()
        return await send()

    async with actuator(Meddler(api, around)) as (feed, _):
        feed.publish(status(feed, "f-0"))
        await until(lambda: writes, "the first write")
        feed.publish(*(status(feed, f"f-{n % 10}", allocations=n) for n in range(100)))
        await feed.do("room.delete", namespace="default", fleet="f", room="f-0", uid="uid-f-0")
        await feed.do("cluster.barrier", barrier="b", holdSeconds=1)
        may_write.set()
        await until(lambda: len(feed.finished) == len(feed.published), "all are done")
    assert [each["status"]["allocations"] for each in kube.items("Room")] == list(range(90, 100))
    assert len(writes) == 11


@pytest.mark.parametrize(("lacking", "cause"), [("crd", "rooms.yaml is not installed"), ("right", "is forbidden")])
async def test_without_the_crd_or_the_right_one_line_says_so_and_rooms_appear_once_it_comes(
    kube, monkeypatch, caplog, lacking, cause
):
    monkeypatch.setattr(room_objects, "POSTPONE_SECONDS", 0.1)
    caplog.set_level(logging.INFO, room_objects.__name__)
    user, rights = LimitedUser(kube), [right for _, right in RIGHTS[RoomStatus]]
    kube.install(CRD)
    if lacking == "crd":
        user.grant(rights)
        kube.uninstall(CRD)
    async with connect(user.kubeconfig) as api, actuator(api) as (feed, _):
        await feed.apply(*(status(feed, f"f-{n}") for n in range(8)))
        await feed.apply(status(feed, "f-0", "occupied"), *(status(feed, f"f-{n}", "missing") for n in range(2, 8)))
        [line] = caplog.messages
        kube.install(CRD) if lacking == "crd" else user.grant(rights)
        await until(lambda: len(kube.items("Room")) >= 2, "the rooms appear")
    assert [each["status"]["state"] for each in kube.items("Room")] == ["occupied", "ready"]
    assert "Room objects are off" in line
    assert cause in line
    assert caplog.messages.count(line) == 1
    assert len(feed.finished) == len(feed.published)
