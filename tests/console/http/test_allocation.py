"""Both forms of the allocation call, on real Kafka, with a real model as the decider."""

import jsonschema
import pytest

from deadreckon.schemas.commands import Command
from deadreckon.streams.topics import ensure_topics
from tests.console.http.serving import api
from tests.console.http.test_writes import ALLOCATE, deciding, patient, stored  # noqa: F401
from tests.support.story import Story, event, fleet, node, ping, room_pod

pytestmark = pytest.mark.integration

AGONES = "/gameserverallocation"
OF_DUEL = "/scheduler/duel/rooms/allocate"


def decider():
    contents = {"counters": {"players": {"capacity": 4}}, "lists": {"team": {"values": ["ann"], "capacity": 2}}}
    port = {"name": "play", "containerPort": 7777, "hostPort": 7001}
    maps = {"a": "dust", "b": "nuke", "c": "mars"}
    rooms = [each for name in maps for each in (room_pod(name, ports=[port]), ping(name, labels={"map": maps[name]}))]
    used_before = ping("b", annotations={"agones.dev/last-allocated": "2026-01-01T00:00:00Z"})
    story = Story(node("n1"), *rooms, used_before, fleet("v1", 3, **contents))

    def decide(request):
        earlier = len(story.commands)
        story.at(1, event("room.requested", **{**request, "expires": None}))
        return [Command(each.type, each.data, "east", 0, 0, 0) for each in story.commands[earlier:]]

    return decide


async def test_a_body_selects_the_room_and_the_same_key_gets_the_same_answer(connection):
    body = {"selectors": [{"matchLabels": {"map": "nuke"}}], "counters": {"players": {"add": 3}}}
    async with deciding(connection, decider()), api(connection) as call:
        status, first = await call("POST", OF_DUEL, body, headers={"Idempotency-Key": "k"})
        assert (status, first["roomId"], first["counters"]) == (200, "b", {"players": {"count": 3, "capacity": 4}})
        assert await call("POST", OF_DUEL, {**body, "request": "k"}) == (200, first)
        status, refused = await call("POST", OF_DUEL, body)
        assert status == 409
        assert refused["message"].startswith("NoReadyRoom: of 2 ready rooms, 2 lack the label map=nuke; ask again")
        _, elsewhere = await call("POST", ALLOCATE, {"selectors": [{"fleet": "duel"}]})
        assert (elsewhere["fleet"], elsewhere["roomId"]) == ("duel", "a")
        assert list((await call("POST", OF_DUEL))[1]) == ["success", "roomId", "host", "ports", "message"]
        _, document = await call("GET", "/openapi.json")
    jsonschema.validate(first, {**document, "$ref": "#/components/schemas/Allocated"})


async def test_agones_call_is_answered_in_its_own_shapes(connection):
    body = {
        "namespace": "default",
        "gameServerSelectors": [
            {"gameServerState": "ALLOCATED", "counters": {"players": {"minAvailable": "1", "maxAvailable": 0}}},
            {"matchLabels": {"agones.dev/fleet": "duel", "map": "nuke"}, "gameServerState": 0},
        ],
        "priorities": [{"type": "List", "key": "team", "order": 1}],
        "metadata": {"annotations": {"mode": "duel"}},
        "counters": {"players": {"action": "Increment", "amount": "2"}},
        "lists": {"team": {"addValues": ["bo"], "deleteValues": ["ann"], "capacity": 5}},
    }
    deprecated = {
        "preferredGameServerSelectors": [{"matchLabels": {"map": "venus"}}],
        "requiredGameServerSelector": {"matchLabels": {"map": "mars"}},
        "metaPatch": {"labels": {"party": "7"}},
        "scheduling": "Distributed",
        "multiClusterSetting": {"enabled": False},
    }
    async with deciding(connection, decider()), api(connection) as call:
        first, second, third, old, anything = [
            await call("POST", AGONES, each) for each in (*[body] * 3, deprecated, {})
        ]
        elsewhere = await call("POST", AGONES, {"namespace": "other"})
    ours = {"deadreckon.io/fleet": "duel", "deadreckon.io/fleet-version": "v1"}
    assert first == (
        200,
        {
            "gameServerName": "b",
            "ports": [{"name": "play", "port": 7001}],
            "address": "n1",
            "addresses": [],
            "nodeName": "n1",
            "source": "local",
            "metadata": {
                "labels": {**ours, "agones.dev/fleet": "duel", "map": "nuke"},
                "annotations": {"mode": "duel"},
            },
            "counters": {"players": {"count": "2", "capacity": "4"}},
            "lists": {"team": {"values": ["bo"], "capacity": "5"}},
        },
    )
    assert (second[1]["gameServerName"], second[1]["counters"]["players"]["count"]) == ("b", "4")
    assert [(status, answer["code"]) for status, answer in (third, elsewhere)] == [(429, 8)] * 2
    assert (old[1]["gameServerName"], old[1]["metadata"]["labels"]["party"]) == ("c", "7")
    assert anything[1]["gameServerName"] == "a"


async def test_a_refusal_gives_its_cause_once(connection):
    async with deciding(connection, decider()), api(connection) as call:
        *_, full = [await call("POST", OF_DUEL) for _ in range(4)]
        _, unknown = await call("POST", ALLOCATE)
    assert full[1]["message"] == "NoReadyRoom: no room is ready; ask again later, with a new Idempotency-Key"
    assert unknown["message"] == "NoSuchFleet: there is no fleet 'arena'"


async def test_agones_call_without_the_token_has_a_grpc_code(connection, monkeypatch):
    monkeypatch.setenv("DEADRECKON_TOKEN", "secret")
    await ensure_topics(connection)
    async with api(connection) as call:
        status, answer = await call("POST", AGONES, {})
    assert (status, answer["code"], answer["details"]) == (401, 16, [])


async def test_what_is_not_understood_is_a_400_that_names_it(connection):
    await ensure_topics(connection)
    refusals = [
        (ALLOCATE, {"map": "dust"}, "map: is not a known field"),
        (ALLOCATE, {"selectors": [{"counters": {"a": {"min": 1}}}]}, "selectors[0].counters.a.min: is not a known"),
        (ALLOCATE, {"fleet": "other"}, "fleet: is 'other' in the body but 'arena' in the URL"),
        (ALLOCATE, {"expires": "2020-01-01T00:00:00Z"}, "expires: has passed"),
        (ALLOCATE, [], "should be an object"),
        (AGONES, {"selectors": []}, "selectors: is not a known field"),
        (AGONES, {"gameServerSelectors": [{"lists": {"a": {"minCount": 0}}}]}, "lists.a.minCount: is not a known"),
        (AGONES, {"gameServerSelectors": [{"players": {"maxAvailable": 1}}]}, "players: player tracking"),
        (AGONES, {"multiClusterSetting": {"enabled": True}}, "multiClusterSetting.enabled: multi-cluster"),
        (AGONES, {"counters": {"a": {"amount": 1}}}, "counters.a: give action and amount"),
        (AGONES, {"metadata": {"labels": {"agones.dev/fleet": "b"}}}, "metadata: the label agones.dev/fleet cannot"),
        (AGONES, {"metadata": {"labels": {"party": "a b"}}}, "metadata: invalid label value 'a b'"),
        (AGONES, {"metaPatch": {"annotations": {"a b": ""}}}, "metaPatch: invalid annotation key 'a b'"),
        (AGONES, {"scheduling": 2}, "scheduling: should be"),
        (f"{AGONES}?namespace=a", {"namespace": "b"}, "namespace: is 'b' in the body"),
    ]
    async with api(connection) as call:
        for path, body, message in refusals:
            status, answer = await call("POST", path, body)
            assert (status, answer.get("code")) == (400, None if path == ALLOCATE else 3)
            assert message in answer["message"]
    assert await stored(connection, "rooms") == []
