"""The API on real Kafka. Here the test plays the decider, to give answers that a real one gives only under faults."""

import asyncio
import contextlib

import jsonschema
import orjson
import pytest

from deadreckon.console.http import gateway
from deadreckon.console.http.bodies import MAX_BODY_BYTES
from deadreckon.schemas.commands import Command
from deadreckon.streams.partitions import open_cluster
from deadreckon.streams.records import read_record
from deadreckon.streams.topics import ensure_topics
from tests.console.http.serving import api
from tests.support.kafka import records_of

pytestmark = pytest.mark.integration

VERDICT = {"workload": "web", "version": "1.2", "check": "smoke", "status": "succeeded"}
PING = "/scheduler/arena/rooms/arena-1/ping"
ALLOCATE = "/scheduler/arena/rooms/allocate"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(gateway, "WRITE_SECONDS", 60)
    monkeypatch.setattr(gateway, "ANSWER_SECONDS", 60)
    monkeypatch.setattr(gateway, "RECEIPT_SECONDS", 0.1)


async def stored(connection, topic):
    records = await records_of(connection, topic)
    return [(event.cluster, event.fact["data"]) for r in records for event in read_record(r.key, r.value, r.headers)]


async def test_a_verdict_is_on_kafka_by_the_time_it_is_answered(connection):
    async with api(connection) as call:
        assert await call("POST", "/checks", VERDICT) == (200, {"success": True})
        assert await stored(connection, "control") == [("east", {**VERDICT, "namespace": "default"})]
        await call("POST", "/checks?cluster=west&namespace=shop", VERDICT)
        assert ("west", {**VERDICT, "namespace": "shop"}) in await stored(connection, "control")


async def test_a_verdicts_unknown_fields_are_named_in_the_answer_and_not_stored(connection):
    async with api(connection) as call:
        answer = await call("POST", "/checks", {**VERDICT, "seq": 3, "ns": "prod"})
    assert answer == (200, {"success": True, "ignored": ["ns", "seq"]})
    assert await stored(connection, "control") == [("east", {**VERDICT, "namespace": "default"})]


async def test_a_bad_request_is_refused_by_name_and_stores_nothing(connection):
    await ensure_topics(connection)
    refusals = [
        ("POST", "/checks", {"json": {**VERDICT, "status": "ok"}}, 400, "status: should be"),
        ("POST", "/checks?namespace=a", {"json": {**VERDICT, "namespace": "b"}}, 400, "namespace: is 'b' in the body"),
        ("POST", "/checks?cluster=%0A", {"json": VERDICT}, 400, "cluster: should be"),
        ("POST", "/checks", {"data": "{"}, 400, "not JSON"),
        ("POST", "/checks", {"data": "[" * 200 + "]" * 200}, 400, "nested deeper"),
        ("POST", "/checks", {"data": " " * (MAX_BODY_BYTES + 1)}, 413, "above the limit"),
        ("PUT", PING, {}, 400, "the body is empty"),
        ("PUT", PING, {"json": {"status": "ready", "timestamp": "noon"}}, 400, "timestamp: "),
        ("POST", ALLOCATE, {"headers": {"Idempotency-Key": "k" * 256}}, 400, "Idempotency-Key: "),
        ("POST", f"/clusters/east/namespaces/default/as/credential{ALLOCATE}", {}, 404, "Not Found"),
    ]
    async with api(connection) as call:
        for method, path, options, expected, message in refusals:
            status, body = await call(method, path, **options)
            assert (status, body["success"]) == (expected, False)
            assert message in body["message"]
    assert await stored(connection, "control") == await stored(connection, "rooms") == []


def room_for(request, **options):
    ports = [{"name": "game", "port": 7000, "protocol": "UDP"}]
    data = {**request, "room": f"for-{request['request']}", "host": "node.example", "ports": ports, "reason": "ready"}
    return Command("room.allocate", data, "east", 0, 0, 0, **options)


def no_room(request, code):
    return Command("room.unavailable", {**request, "code": code, "reason": f"because {code}"}, "east", 0, 0, 0)


@contextlib.asynccontextmanager
async def deciding(connection, decide):
    async def answer(requests, producer):
        async for batch in requests.batches(follow=True):
            for event in (event for record in batch for event in read_record(record.key, record.value)):
                for command in decide(event.fact["data"]):
                    await producer.send(connection.topic("commands"), orjson.dumps(command.to_json()), key=b"east")

    await ensure_topics(connection)
    async with open_cluster(connection, "rooms", "east") as requests, connection.producer() as producer:
        task = asyncio.create_task(answer(requests, producer))
        yield
        task.cancel()


async def test_concurrent_callers_each_get_the_answer_to_their_own_key(connection):
    def decide(request):
        others = [room_for({**request, "fleet": "lobby", "request": "x"}), no_room(request, "Expired")]
        return [*others, room_for(request)]

    keys = [str(number % 90) for number in range(100)]
    async with deciding(connection, decide), api(connection) as call:
        answers = await asyncio.gather(*(call("POST", ALLOCATE, headers={"Idempotency-Key": key}) for key in keys))
        unkeyed = [(await call("POST", ALLOCATE))[1]["roomId"] for _ in range(2)]
        _, document = await call("GET", "/openapi.json")

    assert [(status, body["roomId"]) for status, body in answers] == [(200, f"for-{key}") for key in keys]
    assert unkeyed[0] != unkeyed[1]
    assert len(await records_of(connection, "rooms")) < len(keys) / 2
    jsonschema.validate(answers[0][1], {**document, "$ref": "#/components/schemas/Allocated"})


async def test_no_room_is_never_a_success_and_a_shadow_room_is_never_given_out(connection):
    def decide(request):
        key = request["request"]
        return [room_for(request, shadow=True) if key == "shadow" else no_room(request, key)]

    async with deciding(connection, decide), api(connection) as call:
        for key, expected in {"NoReadyRoom": 409, "NoSuchFleet": 404, "NotActing": 503, "shadow": 503}.items():
            status, body = await call("POST", ALLOCATE, headers={"Idempotency-Key": key})
            assert (status, body["success"]) == (expected, False)
            assert key in body["message"]


async def test_with_no_worker_a_request_times_out_and_those_beyond_the_limit_do_not_wait(connection, monkeypatch):
    monkeypatch.setattr(gateway, "ANSWER_SECONDS", 1)
    monkeypatch.setattr(gateway, "MAX_WRITES_IN_FLIGHT", 2)
    async with api(connection) as call:
        answers = await asyncio.gather(*(call("POST", ALLOCATE) for _ in range(3)))
    assert sorted(status for status, _ in answers) == [429, 504, 504]
    assert [bool(data["expires"]) for _, data in await stored(connection, "rooms")] == [True, True]
