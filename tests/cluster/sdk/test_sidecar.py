import asyncio
import subprocess
import sys

import orjson
import pytest
from grpclib import GRPCError, Status
from grpclib.client import Channel, StreamUnaryMethod, UnaryUnaryMethod

from deadreckon.cluster.sdk import link, service
from deadreckon.cluster.sdk.environment import read_environment
from deadreckon.cluster.sdk.protocol import MESSAGE_CLASSES
from deadreckon.schemas.base import BadInput, validate
from deadreckon.schemas.room_contents import MOST_PENDING
from deadreckon.schemas.room_events import RoomReported
from tests.cluster.sdk.support import sidecar, status, until

COUNTER, LIST = "/v1beta1/counters/players", "/v1beta1/lists/ids"
Empty = MESSAGE_CLASSES["Empty"]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(service, "FIRST_CONTACT_SECONDS", 30)
    monkeypatch.setattr(link, "_LONGEST_PAUSE_SECONDS", 0.1)


async def test_rest_has_the_shapes_of_agones_gateway_and_both_watches_see_each_change():
    async with sidecar(status(labels={"map": "dust"})) as rig:
        _, game_server = await rig.call("GET", "/gameserver")
        metadata = game_server.pop("object_meta")
        assert game_server == {
            "spec": {
                "health": {"disabled": False, "period_seconds": 5, "failure_threshold": 3, "initial_delay_seconds": 5}
            },
            "status": {
                "state": "Scheduled",
                "address": "203.0.113.7",
                "addresses": [{"type": "ExternalIP", "address": "203.0.113.7"}],
                "ports": [{"name": "game", "port": 7003}],
                "players": None,
                "counters": {"players": {"count": "0", "capacity": "4"}},
                "lists": {"ids": {"capacity": "3", "values": ["a"]}},
            },
        }
        assert (metadata["name"], metadata["uid"], metadata["deletion_timestamp"]) == ("r", "u1", "0")
        assert metadata["labels"] == {"agones.dev/fleet": "f", "map": "dust"}
        assert metadata["annotations"] == {"from": "template"}

        path = "/watch/gameserver"
        async with rig.session.get(path) as stream, rig.session.ws_connect(path) as socket:
            for call in ("/ready", "/reserve", "/allocate", "/shutdown", "/ready"):
                assert await rig.call("POST", call, {"seconds": "60"}) == (200, {})
            for state in ("Scheduled", "Ready", "Reserved", "Allocated", "Shutdown"):
                line = orjson.loads(await stream.content.readline())
                assert line == await socket.receive_json()
                assert line["result"]["status"]["state"] == state
        await rig.reported(status="terminating")


async def test_counters_lists_and_metadata_change_and_refuse_as_in_agones():
    steps = [
        ("PATCH", COUNTER, {"countDiff": 3}, {"name": "players", "count": "3", "capacity": "4"}),
        ("PATCH", COUNTER, {"countDiff": "2"}, (500, 2, "out of range. Count")),
        ("PATCH", COUNTER, {"countDiff": -4}, (500, 2, "out of range. Count")),
        ("PATCH", COUNTER, {"capacity": 9, "count": 10}, (500, 2, "out of range. Count")),
        ("PATCH", COUNTER, {"capacity": -1}, (500, 2, "out of range. Capacity")),
        ("PATCH", COUNTER, {}, (500, 2, "invalid argument")),
        ("PATCH", COUNTER, {"count": "many"}, (400, 3, "")),
        ("PATCH", COUNTER, [], (400, 3, "the body")),
        ("PATCH", COUNTER, {"capacity": "2"}, {"name": "players", "count": "2", "capacity": "2"}),
        ("PATCH", COUNTER, {"count": 0}, {"name": "players", "count": "0", "capacity": "2"}),
        ("GET", "/v1beta1/counters/none", None, (500, 2, "counter not found: none")),
        ("POST", f"{LIST}:addValue", {"value": "a"}, (500, 2, "already exists")),
        ("POST", f"{LIST}:addValue", {"value": "x" * 257}, (429, 8, "lists.ids.values[1]")),
        ("POST", f"{LIST}:addValue", {"value": "b"}, {"name": "ids", "capacity": "3", "values": ["a", "b"]}),
        ("POST", f"{LIST}:removeValue", {"value": "z"}, (500, 2, "not found")),
        ("PATCH", LIST, {"values": ["c", "b", "c"]}, {"name": "ids", "capacity": "3", "values": ["b", "c"]}),
        ("PATCH", LIST, {"capacity": 1001}, (500, 2, "out of range")),
        ("PATCH", f"{LIST}?updateMask=size", {}, (500, 2, "invalid argument")),
        (
            "PATCH",
            f"{LIST}?updateMask=capacity",
            {"capacity": 1, "values": []},
            {"name": "ids", "capacity": "1", "values": ["b"]},
        ),
        ("POST", f"{LIST}:addValue", {"value": "d"}, (500, 2, "out of range. No available capacity")),
        ("POST", f"{LIST}:removeValue", {"value": "b"}, {"name": "ids", "capacity": "1", "values": []}),
        ("PUT", "/metadata/label", {"key": "a b", "value": ""}, (400, 3, "invalid label key")),
        ("PUT", "/metadata/label", {"key": "mode", "value": "a b"}, (400, 3, "invalid label value")),
        ("PUT", "/metadata/label", {"key": "mode", "value": "ffa"}, {}),
        ("PUT", "/metadata/annotation", {"key": "big", "value": "x" * 200_000}, (429, 8, "a room's")),
        ("PUT", "/metadata/annotation", {"key": "note", "value": "é $ \n"}, {}),
        ("POST", "/health", None, (400, 3, "a health ping")),
        ("POST", "/health", {}, {}),
        ("POST", "/alpha/player/connect", {"playerID": "p"}, (501, 12, "PlayerConnect is not supported")),
        ("GET", "/ready", None, (501, 12, "Method Not Allowed")),
        ("GET", "/nothing", None, (404, 5, "Not Found")),
    ]
    async with sidecar(status()) as rig:
        for method, path, body, expected in steps:
            code, answer = await rig.call(method, path, body)
            if isinstance(expected, dict):
                assert (code, answer) == (200, expected)
            else:
                assert (code, answer["code"], answer["message"][: len(expected[2])]) == expected
        report = await rig.reported(annotations={"agones.dev/sdk-note": "é $ \n"})
    assert (report["status"], report["labels"]) == ("starting", {"agones.dev/sdk-mode": "ffa"})
    assert validate(RoomReported, report | {"fleet": "f", "room": "r"}).counters["players"].capacity == 2


async def test_after_an_outage_only_the_newest_state_is_reported_and_refused_contents_do_not_hide_it():
    async with sidecar(status()) as rig:
        await rig.call("POST", "/allocate")
        await rig.reported(status="occupied")
        refused = []
        rig.answer = lambda report: refused.append(report) or 503
        await rig.call("POST", "/ready")
        await until(lambda: refused)
        await rig.call("POST", "/allocate")
        await rig.call("PATCH", COUNTER, {"countDiff": 1})
        await until(lambda: refused[-1]["counters"]["players"]["count"])
        rig.answer = lambda report: 200
        await rig.reported(counters={"players": {"count": 1, "capacity": 4}})

        rig.answer = lambda report: 400 if "counters" in report else 200
        await rig.call("POST", "/shutdown")
        await rig.reported(status="terminating")
    assert [report["status"] for report in rig.reports] == ["occupied", "occupied", "terminating"]
    assert rig.reports[0]["sequence"] < refused[0]["sequence"] < rig.reports[1]["sequence"]


async def test_without_a_control_plane_calls_are_answered_and_nothing_is_reported_until_it_knows_the_room(monkeypatch):
    monkeypatch.setattr(service, "FIRST_CONTACT_SECONDS", 0)
    async with sidecar(silenceSeconds=0.2) as rig:
        assert (await rig.call("POST", "/ready"))[0] == 200
        assert (await rig.call("PATCH", COUNTER, {"countDiff": 1}))[1]["count"] == "1"
        assert rig.reports == []
        pending = [{"number": 1, "counters": {"players": {"add": 2}}}]
        counted = {"players": {"count": 2, "capacity": 4}}
        rig.statuses.put_nowait(status("allocated", allocations=1, pending=pending, counters=counted))
        await until(lambda: len(rig.reports) >= 3)
    assert {(each["status"], each["seen"], each["counters"]["players"]["count"]) for each in rig.reports} == {
        ("occupied", 1, 3)
    }


async def test_a_ready_server_that_sends_no_health_pings_ends_its_room():
    async with sidecar(status(), health={"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": 1}) as rig:
        await rig.call("POST", "/ready")
        await rig.reported(status="terminated")
        await rig.call("POST", "/ready")
        assert (await rig.call("GET", "/gameserver"))[1]["status"]["state"] == "Unhealthy"


async def test_a_recovered_match_is_not_ended_for_the_health_stream_that_the_restart_broke():
    health = {"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": 1}
    async with sidecar(status("occupied", allocations=2), health=health, silenceSeconds=2) as rig:
        await until(lambda: len(rig.reports) >= 4)
    assert {(report["status"], report["seen"]) for report in rig.reports} == {("occupied", 2)}


@pytest.mark.parametrize(
    ("found", "disabled"),
    [(["ready"], False), (["starting", "ready"], False), (["occupied"], False), (["ready"], True)],
    ids=["idle", "its pod was not Ready", "after its match", "no health check"],
)
async def test_after_a_restart_a_room_is_offered_only_once_its_server_is_heard_again(found, disabled):
    async with sidecar(*map(status, found), health={"disabled": disabled, "periodSeconds": 600}) as rig:
        if found == ["occupied"]:
            await rig.call("POST", "/ready")
        await rig.reported(status="starting")
        assert "ready" not in [report["status"] for report in rig.reports]
        await (rig.call("GET", "/gameserver") if disabled else rig.call("POST", "/health", {}))
        await rig.reported(status="ready")


async def test_players_who_come_and_go_between_a_restart_and_the_first_contact_count_on_the_real_values(monkeypatch):
    monkeypatch.setattr(service, "FIRST_CONTACT_SECONDS", 0)
    async with sidecar() as rig:
        for path, value in ((":addValue", "d"), (":removeValue", "b")):
            assert (await rig.call("POST", LIST + path, {"value": value}))[0] == 200
        for difference in (-1, 2):
            assert (await rig.call("PATCH", COUNTER, {"countDiff": difference}))[0] == 200
        assert (await rig.call("PATCH", "/v1beta1/counters/none", {"countDiff": -1}))[0] == 500
        full = {"players": {"count": 4, "capacity": 4}}, {"ids": {"values": ["a", "b", "c"], "capacity": 3}}
        rig.statuses.put_nowait(status("occupied", counters=full[0], lists=full[1]))
        report = await rig.reported(status="occupied")
    assert (report["counters"]["players"]["count"], report["lists"]["ids"]["values"]) == (5, ["a", "c", "d"])


async def test_each_allocation_of_a_burst_reaches_the_server_with_its_own_metadata():
    numbers = range(1, MOST_PENDING + 1)
    pending = [
        {"number": n, "counters": {"players": {"add": 1}}, "metadata": {"annotations": {"session": str(n)}}}
        for n in numbers
    ]
    burst = status("allocated", allocations=MOST_PENDING, pending=pending, **pending[-1]["metadata"])
    async with sidecar(status()) as rig, rig.session.get("/watch/gameserver") as stream, asyncio.timeout(30):
        await stream.content.readline()
        rig.statuses.put_nowait(burst)
        times = set()
        for number in map(str, numbers):
            version = orjson.loads(await stream.content.readline())["result"]
            annotations, seen = version["object_meta"]["annotations"], version["status"]
            assert (seen["state"], seen["counters"]["players"]["count"]) == ("Allocated", number)
            assert annotations["session"] == number
            times.add(annotations["agones.dev/last-allocated"])
    assert len(times) == MOST_PENDING


async def test_when_told_to_stop_it_serves_until_the_server_shuts_down_and_that_is_reported():
    async with sidecar(status(), health={"periodSeconds": 600}) as rig:
        await rig.call("POST", "/allocate")
        rig.stop.set()
        assert not (await asyncio.wait([rig.task], timeout=0.5))[0]
        assert await rig.call("POST", "/shutdown") == (200, {})
        await rig.task
    assert rig.reports[-1]["status"] == "terminating"


async def test_when_told_to_stop_it_ends_with_the_servers_grpc_connection():
    async with sidecar(status(), health={"periodSeconds": 600}) as rig:
        async with Channel("127.0.0.1", rig.grpc_port) as channel:
            with pytest.raises(GRPCError, match="GetPlayerCount is not supported") as refusal:
                await UnaryUnaryMethod(channel, "/agones.dev.sdk.alpha.SDK/GetPlayerCount", Empty, Empty)(Empty())
            assert refusal.value.status == Status.UNIMPLEMENTED
            async with StreamUnaryMethod(channel, "/agones.dev.sdk.SDK/Health", Empty, Empty).open() as pings:
                await pings.send_message(Empty())
                rig.stop.set()
                assert not (await asyncio.wait([rig.task], timeout=0.5))[0]
                await pings.cancel()
        await rig.task


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("DEADRECKON_ROOM", ""),
        ("DEADRECKON_API", "deadreckon:8080"),
        ("DEADRECKON_ROOM_SETUP", "{"),
        ("DEADRECKON_ROOM_SETUP", '{"health": {"periodSeconds": 0}}'),
        ("AGONES_SDK_GRPC_PORT", "70000"),
        ("AGONES_SDK_HTTP_PORT", "9357"),
    ],
)
def test_a_bad_variable_is_named(variable, value):
    variables = {"DEADRECKON_API": "http://127.0.0.1:1", "DEADRECKON_FLEET": "f", "DEADRECKON_ROOM": "r"}
    with pytest.raises(BadInput, match=f"^{variable}"):
        read_environment(variables | {variable: value})


def test_the_command_loads_no_large_library():
    script = "import sys, deadreckon.console.cli.main, deadreckon.console.cli.commands.sdk_server; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "faust", "aiokafka", "rocksdict", "rich", "pydantic_settings"}.isdisjoint(loaded)


async def test_the_websocket_opens_despite_the_made_up_key_that_unreal_adds():
    own = ["Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==", "Sec-WebSocket-Version: 13"]
    added = ["Sec-WebSocket-Key: AQsMCQ0PAAUKCgQEBAgADQ", "Sec-WebSocket-Version: 13", "User-Agent: Unreal"]
    head = ["GET /watch/gameserver HTTP/1.1", "Host: 127.0.0.1", "Upgrade: websocket", "Connection: Upgrade"]
    async with sidecar(status()) as rig:
        reader, writer = await asyncio.open_connection("127.0.0.1", rig.http_port)
        writer.write("\r\n".join([*head, *own, *added, "", ""]).encode())
        assert await reader.readline() == b"HTTP/1.1 101 Switching Protocols\r\n"
        writer.close()
