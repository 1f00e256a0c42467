"""Maestro's calls as its client makes them, and what they put on Kafka."""

import pytest

from deadreckon.schemas.maestro import METADATA_BYTES
from deadreckon.streams.topics import ensure_topics
from tests.console.http.serving import api
from tests.console.http.test_writes import patient, stored  # noqa: F401

pytestmark = pytest.mark.integration

PATH = "/scheduler/arena/rooms/arena-1"
ROOM = {"namespace": "default", "fleet": "arena", "room": "arena-1"}
PLAIN = {"call": "ping", "runningMatches": 0}


async def test_each_call_is_read_as_maestros_servers_send_it(connection):
    async with api(connection) as call:
        as_form = {"Content-Type": "application/x-www-form-urlencoded"}
        ping = {"status": "occupied", "timestamp": 5, "metadata": {"map": "dust"}, "runningMatches": 1}
        reports = [
            await call("PUT", f"{PATH}/ping", data='{"status": "ready","timestamp": "12312312313"}', headers=as_form),
            await call("PUT", f"/clusters/east/namespaces/games{PATH}/ping?namespace=other", ping),
            await call("PUT", f"{PATH}/ping", {"status": "pending", "metadata": {}, "running_matches": 0}),
            await call("PUT", f"{PATH}/status", {"timestamp": 6, "status": "terminating", "running_matches": "2"}),
        ]
        events = [
            await call("POST", f"{PATH}/roomevent", {"timestamp": 7, "event": "won", "metadata": {"by": None}}),
            await call("POST", f"{PATH}/playerevent", {"event": "playerJoin", "metadata": {"playerId": "p"}}),
        ]
    assert reports == [(200, {"success": True})] * 4
    assert events == [(200, {"success": True, "message": ""})] * 2
    details = {"call": "ping", "metadata": {"map": "dust"}, "runningMatches": 1}
    assert [data for _, data in await stored(connection, "rooms")] == [
        {**ROOM, "status": "ready", "sequence": 12312312313, "maestro": PLAIN},
        {**ROOM, "status": "occupied", "sequence": 5, "namespace": "games", "maestro": details},
        {**ROOM, "status": "starting", "maestro": PLAIN},
        {**ROOM, "status": "terminating", "sequence": 6, "maestro": {"call": "status", "runningMatches": 2}},
        {**ROOM, "event": "won", "timestamp": 7, "metadata": {"by": None}},
        {**ROOM, "event": "playerJoin", "player": "p", "metadata": {"playerId": "p"}},
    ]


async def test_a_faulty_field_is_named_and_costs_an_event_but_never_a_status(connection, caplog):
    await ensure_topics(connection)
    deep = '{"a": ' * 17 + "1" + "}" * 17
    reports = {
        '"metadata": "dust"': "metadata: should be an object",
        f'"metadata": {{"a": "{"x" * METADATA_BYTES.most}"}}': "metadata: has",
        f'"metadata": {deep}': "metadata: is nested deeper",
        '"running_matches": -1': "runningMatches: should be greater",
        '"players": 3': "players: is not a known field",
    }
    events = [
        ("roomevent", {"metadata": {}}, "event: is required"),
        ("roomevent", {"event": "won", "score": 3}, "score: is not a known field"),
        ("playerevent", {"event": "playerWon", "metadata": {"playerId": "p"}}, "event: should be 'playerJoin' or"),
        ("playerevent", {"event": "playerJoin", "metadata": {"playerId": 7}}, "metadata.playerId: should be a string"),
    ]
    async with api(connection) as call:
        for field, message in reports.items():
            status, body = await call("PUT", f"{PATH}/ping", data=f'{{"status": "occupied", {field}}}')
            assert (status, body["success"]) == (200, True)
            assert message in body["message"]
        for path, event, message in events:
            status, body = await call("POST", f"{PATH}/{path}", event)
            assert (status, body["success"]) == (400, False)
            assert message in body["message"]
    assert "a ping of room default/arena-1: the status is stored" in caplog.text
    report = {**ROOM, "status": "occupied", "maestro": PLAIN}
    assert [data for _, data in await stored(connection, "rooms")] == [report] * len(reports)
