"""Which commands the actuator takes, and what it says of the others. Nothing here reaches an API server."""

import dataclasses

import orjson
import pytest

from deadreckon.cluster.actuator.actuator import Actuator
from deadreckon.cluster.actuator.delivery import DELIVERIES
from deadreckon.cluster.actuator.routes import FOR_OTHERS
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.commands import COMMAND_TYPES, Barrier, Command
from tests.cluster.support import Feed, Sink, actuator
from tests.corpus.files import RECORDINGS, read_records

POD = {"namespace": "default", "name": "p", "uid": "u"}
PLAN = {"node": "n", "uid": "u", "plan": "p1"}
ROOM = {"namespace": "default", "fleet": "f", "room": "f-1"}
PORT = {"container": "c", "containerPort": 7777, "hostPort": 7000, "protocol": "UDP"}
STATUS = {"version": "1", "desired": 1, "replicas": 1, "ready": 1, "occupied": 0, "updated": 1, "message": ""}


def command(name, data):
    return Command(name, data, "test", 0, 0, 0)


def test_every_command_has_a_route_or_is_for_someone_else():
    routed = Actuator(None, Feed(), Sink()).routes.keys()
    forgotten = [each.__name__ for each in COMMAND_TYPES.values() if each not in {*routed, *FOR_OTHERS}]
    assert not forgotten, f"in cluster/actuator/routes.py, give {forgotten} a route or a line in FOR_OTHERS"
    assert not routed & FOR_OTHERS.keys()
    assert {*routed, *FOR_OTHERS} == set(COMMAND_TYPES.values())


def test_every_command_has_a_lane_but_the_barrier_which_waits_for_them_all():
    assert set(COMMAND_TYPES.values()) - DELIVERIES.keys() == {Barrier}


@pytest.mark.parametrize("folder", RECORDINGS, ids=lambda folder: folder.name)
def test_every_command_of_a_released_worker_is_read_whole(folder):
    records = read_records(folder / "topics.jsonl.gz")
    commands = [Command.from_json(orjson.loads(message.value)) for topic, message in records if topic == "commands"]
    assert len({each.type for each in commands}) >= 22
    for each in commands:
        assert each.payload().to_json() == {field: value for field, value in each.data.items() if value is not None}


# Release 0.1 applied each of these.
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("pod.bind", {**POD, "node": "n"}),
        ("pod.unschedulable", {**POD, "code": "OutOfLicences", "message": "m"}),
        ("pod.wait", {**POD, "code": "WaitingForUs", "message": "m"}),
        ("pod.reject", {**POD, "code": "Vetoed", "message": "m"}),
        ("pod.ungate", POD),
        ("pod.evict", POD),
        ("node.cordon", PLAN),
        ("node.uncordon", PLAN),
        ("node.remove", PLAN),
        ("room.create", {**ROOM, "version": "1", "ports": [], "template": {"spec": {"containers": []}}}),
        ("room.delete", ROOM),
        ("room.delete", {"namespace": "default", "room": "f-1", "uid": "u"}),
        ("room.shield", ROOM),
        ("room.unshield", ROOM),
        ("room.allocate", {**ROOM, "request": "r"}),
        ("fleet.status", {"namespace": "default", "fleet": "f", "state": "Deleted"}),
        ("fleet.status", {"namespace": "default", "fleet": "f", "state": "Parked", **STATUS}),
        ("object.warn", {"kind": "Node", "name": "n", "uid": "u", "code": "c", "message": "m"}),
        ("object.warn", {**POD, "kind": "Service", "code": "c", "message": "m"}),
        ("vm.stop", {"uid": "u", "launcher": False, "graceSeconds": 1}),
        ("cluster.barrier", {"barrier": "b", "holdSeconds": 1}),
        ("cluster.relist", {}),
    ],
)
def test_a_command_written_by_hand_needs_only_what_its_write_depends_on(name, data):
    for extra in ({}, {"reason": None, "note": "mine"}):
        payload = command(name, data | extra).payload()
        assert data.items() <= payload.model_dump(by_alias=True, warnings=False).items()


def test_a_port_written_by_hand_needs_no_name():
    [port] = command("room.create", {**ROOM, "version": "1", "ports": [PORT], "template": {}}).payload().ports
    assert PORT.items() <= port.to_json().items()


@pytest.mark.parametrize(
    ("name", "data", "missing"),
    [
        ("pod.bind", POD, "node"),
        ("pod.evict", {**POD, "plan": "p1"}, "node"),
        ("node.remove", {"node": "n", "plan": "p1"}, "uid"),
        ("room.delete", {"namespace": "default", "room": "f-1"}, "fleet"),
        ("fleet.status", {"namespace": "default", "fleet": "f", "state": "Steady"}, "version"),
    ],
)
def test_a_field_that_the_write_depends_on_is_required(name, data, missing):
    with pytest.raises(BadInput, match=f"^{missing}: is required"):
        command(name, data).payload()


async def test_an_unknown_type_is_named_once_in_ten_seconds_and_holds_nothing_up(caplog):
    now, relists = [0], []
    async with actuator(None, now=lambda: now[0], on_relist=lambda: relists.append(1)) as (feed, _):
        await feed.apply(*[command("node.reboot", {})] * 50, feed.make("cluster.relist"))
        [line] = caplog.messages
        assert "'node.reboot'" in line
        assert "upgrade" in line
        now[0] += 11 * SECOND
        await feed.apply(command("node.reboot", {}))
    assert (caplog.messages, relists) == ([line, line], [1])


async def test_a_flood_of_unknown_names_is_bounded_and_hides_no_other_warning(caplog):
    async with actuator(None, now=lambda: 0) as (feed, _):
        await feed.apply(*(command(f"new\n{n}", {}) for n in range(500)), *[command("pod.bind", POD)] * 50)
    assert len(caplog.messages) == len(caplog.text.splitlines()) == 11
    assert caplog.messages[-1] == "pod.bind 'test/0/0' is malformed, and dropped: node: is required"


async def test_an_expiry_that_is_no_time_is_named_and_nothing_is_written(caplog):
    async with actuator(None) as (feed, _):
        await feed.do("room.delete", **ROOM, uid="u", expires="soon")
    [line] = caplog.messages
    assert "is malformed, and dropped: expires: 'soon' is not a time" in line


async def test_shadow_commands_and_those_for_others_pass_without_a_word(caplog):
    shadows = [dataclasses.replace(command(name, {}), shadow=True) for name in ("pod.bind", "node.reboot")]
    async with actuator(None) as (feed, sink):
        await feed.apply(*shadows, *(command(each.TYPE, {}) for each in FOR_OTHERS))
    assert (caplog.messages, sink.events) == ([], [])
