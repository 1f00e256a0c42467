"""A room's report and watch on real Kafka, with the test as the decider."""

import asyncio
import contextlib
import itertools

import aiohttp
import orjson
import pytest

from deadreckon.cluster.room_credential import room_address
from deadreckon.console.http import gateway, room_channel
from deadreckon.schemas.commands import Command
from tests.console.http.serving import api
from tests.console.http.test_writes import deciding, stored

pytestmark = pytest.mark.integration

ROOM = {"namespace": "default", "fleet": "arena", "room": "a"}
ROOMS = "/scheduler/arena/rooms"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(gateway, "WRITE_SECONDS", 60)
    monkeypatch.setattr(gateway, "ANSWER_SECONDS", 60)


def echo():
    """Answers a question with `starting` and a report with its status. Then it repeats an older command."""
    offsets = itertools.count(1)

    def decide(data):
        status = {**ROOM, "room": data["room"], "state": data.get("status", "starting")}
        repeated = Command("room.status", {**status, "state": "outdated"}, "east", 0, 0, 0)
        return [Command("room.status", status, "east", next(offsets), 0, 0, shadow=data["room"] == "shadow"), repeated]

    return decide


async def next_state(response):
    async for line in response.content:
        if line.strip():
            return orjson.loads(line)["state"]
    return None


async def test_a_watch_outlasts_the_idle_and_in_flight_limits_and_is_bounded_by_its_own(connection, monkeypatch):
    monkeypatch.setenv("DEADRECKON_HTTP_IDLE_SECONDS", "1")
    monkeypatch.setattr(gateway, "MAX_WRITES_IN_FLIGHT", 1)
    monkeypatch.setattr(room_channel, "MAX_WATCHES", 3)
    monkeypatch.setattr(room_channel, "MAX_WATCHES_OF_A_ROOM", 1)
    monkeypatch.setattr(room_channel, "KEEP_ALIVE_SECONDS", 0.6)
    async with deciding(connection, echo()), api(connection) as call, contextlib.AsyncExitStack() as stack:
        session = await stack.enter_async_context(aiohttp.ClientSession(call.url))

        async def watch(room):
            response = await stack.enter_async_context(session.get(f"{ROOMS}/{room}/watch"))
            assert await next_state(response) == "starting"
            return response

        assert (await call("GET", f"{ROOMS}/shadow/watch"))[0] == 503
        displaced, a = await watch("a"), await watch("a")
        await displaced.read()
        b, c = await watch("b"), await watch("c")
        assert (await call("GET", f"{ROOMS}/d/watch"))[0] == 429
        assert [await c.content.readline() for _ in range(3)] == [b"\n"] * 3

        for room, status in (("a", "ready"), ("b", "occupied")):
            assert (await session.put(f"{ROOMS}/{room}/report", json={"status": status})).status == 200
        assert (await next_state(a), await next_state(b)) == ("ready", "occupied")

        c.close()
        async with asyncio.timeout(30):
            while (reopened := await session.get(f"{ROOMS}/d/watch")).status == 429:
                await asyncio.sleep(0.2)
        assert await next_state(reopened) == "starting"
        reopened.close()


async def test_both_calls_need_the_rooms_own_credential_and_a_report_cannot_name_another(connection, monkeypatch):
    monkeypatch.setenv("DEADRECKON_TOKEN", "open-sesame")
    monkeypatch.setattr(gateway, "ANSWER_SECONDS", 0.1)
    own = room_address("", "open-sesame", "east", *ROOM.values()) + ROOMS
    report = {"status": "occupied", "seen": 2, "counters": {"players": {"count": 1, "capacity": 4}}}
    async with api(connection) as call:
        for path in (f"{own}/b", f"{ROOMS}/a"):
            assert (await call("GET", f"{path}/watch"))[0] == (await call("PUT", f"{path}/report", report))[0] == 401
        refusals = [({**report, "room": "b"}, "room: is 'b'"), ({**report, "sen": 1}, "'sen' is not"), ([], "object")]
        for body, message in refusals:
            status, answer = await call("PUT", f"{own}/a/report", body)
            assert (status, message in answer["message"]) == (400, True)
        assert (await call("PUT", f"{own}/a/report", report))[0] == 200
        assert (await call("GET", f"{own}/a/watch"))[0] == 504
    assert await stored(connection, "rooms") == [("east", ROOM | report), ("east", ROOM)]
