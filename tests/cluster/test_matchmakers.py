"""`room.forward`, applied to matchmakers on loopback."""

import pytest
from prometheus_client import REGISTRY

from deadreckon.cluster.actuator import dispatcher, matchmakers
from deadreckon.cluster.actuator.forwarder_protocol import FORWARDER_MESSAGES, as_go_prints
from deadreckon.cluster.client.api import wall_clock
from deadreckon.schemas.base import SECOND, format_time
from tests.cluster.support import actuator, until
from tests.support.matchmaker import Matchmaker

PORTS = [{"name": "admin", "port": 7001, "protocol": "TCP"}, {"name": "clientPort", "port": 7000, "protocol": "UDP"}]
PORTS_TEXT = '[{"name":"admin","port":7001,"protocol":"TCP"},{"name":"clientPort","port":7000,"protocol":"UDP"}]'


@pytest.fixture
def forward(request):
    """Makes commands of a fleet that is named after the test, so that its metrics are the test's own."""

    def make(feed, *forwarders, **fields):
        usual = {"room": "r-1", "call": "roomEvent", "event": "e", "host": "h.example", "ports": PORTS, "metadata": {}}
        names = {"namespace": "default", "fleet": request.node.name}
        return feed.make("room.forward", **names, **usual | fields, forwarders=list(forwarders))

    def count(forwarder, outcome):
        labels = {"fleet": f"default/{request.node.name}", "forwarder": forwarder, "outcome": outcome}
        return REGISTRY.get_sample_value("deadreckon_matchmaker_calls_total", labels)

    make.count = count
    return make


def to(matchmaker, name="m", **fields):
    return {"name": name, "address": matchmaker.address, **fields}


GAME, ENTRIES = {"game": "g"}, {"k": "v"}
WHOLE_ROOM = {**GAME, "roomId": "r", "host": "h", "port": 7, "metadata": ENTRIES, "roomType": "t"}
PLAYER_LEFT = {"playerId": "p", "room": GAME, "eventType": 1, "metadata": ENTRIES}


# The bytes are from code that protoc made of events.proto in topfreegames/protos.
@pytest.mark.parametrize(
    ("message", "fields", "wire"),
    [
        ("Room", WHOLE_ROOM, "0a0167120172220168280732060a016b1201763a0174"),
        ("RoomStatus", {"room": GAME, "statusType": 3}, "0a030a01671003"),
        ("RoomEvent", {"room": GAME, "eventType": "e"}, "0a030a0167120165"),
        ("PlayerEvent", PLAYER_LEFT, "0a017012030a0167180122060a016b120176"),
        ("Response", {"code": 200, "message": "m"}, "08c80112016d"),
    ],
)
def test_a_message_has_maestros_wire_form(message, fields, wire):
    assert FORWARDER_MESSAGES[message](**fields).SerializeToString().hex() == wire


def test_metadata_becomes_the_text_that_go_prints():
    values = [5, 0.5, 100000, 999999, 10**6, 1234567, 2e22, 0.0001, 0.00001, -3, 0, 123456.5, True, None, "a b"]
    printed = "5 0.5 100000 999999 1e+06 1.234567e+06 2e+22 0.0001 1e-05 -3 0 123456.5 true <nil> a b"
    assert as_go_prints(values) == f"[{printed}]"
    assert as_go_prints({"b": 1, "a": {"c": None}}) == "map[a:map[c:<nil>] b:1]"


async def test_each_call_is_filled_in_as_maestro_fills_it(forward):
    async with Matchmaker().listening() as matchmaker, actuator(None) as (feed, _):
        target = to(matchmaker, game="chess", metadata={"roomType": "blitz", "region": "fleet's", "teams": 2})
        said = {"metadata": {"region": "room's"}}
        await feed.apply(
            forward(feed, target, call="resync", event="ready", **said),
            forward(feed, target, call="status", event="terminated", host="", ports=[]),
            forward(feed, target, call="roomEvent", event="matchStarted", **said),
            forward(feed, target, call="playerEvent", event="playerLeft", player="p", metadata={"playerId": "p"}),
        )
        await until(lambda: forward.count("m", "delivered") == 4, "all are delivered")
    methods, (resync, status, event, player) = zip(*matchmaker.calls, strict=True)
    assert methods == ("SendRoomResync", "SendRoomStatus", "SendRoomEvent", "SendPlayerEvent")
    room = resync.room
    assert (room.game, room.roomId, room.host, room.port, room.roomType) == ("chess", "r-1", "h.example", 7000, "blitz")
    shared = {"roomType": "blitz", "teams": "2", "ports": PORTS_TEXT}
    assert dict(room.metadata) == {**shared, "region": "room's", "eventType": "resync", "pingType": "ready"}
    assert (resync.statusType, status.statusType, status.room.port) == (0, 3, 0)
    assert event.eventType == "matchStarted"
    added = {"eventType": "roomEvent", "roomEvent": "matchStarted"}
    assert dict(event.room.metadata) == {**shared, **added, "region": "fleet's"}
    assert (player.playerId, player.eventType, player.room.roomId) == ("p", 1, "r-1")
    assert dict(player.metadata) == {"playerId": "p", "eventType": "playerLeft", "roomType": "blitz"}


async def test_a_stuck_matchmaker_and_a_dead_one_hold_up_nothing_and_later_get_each_rooms_calls_in_order(
    forward, monkeypatch
):
    monkeypatch.setattr(dispatcher, "_MOST_OPEN", 4)
    monkeypatch.setattr(matchmakers, "RECONNECT_SECONDS", 0.02)
    dead, relists = Matchmaker(), []
    async with (
        Matchmaker().listening() as stuck,
        Matchmaker().listening() as healthy,
        actuator(None, on_relist=lambda: relists.append(1)) as (feed, _),
    ):
        stuck.answering.clear()
        targets = to(stuck, "stuck", timeoutSeconds=60), to(dead, "dead"), to(healthy, "healthy", timeoutSeconds=60)
        orders = [forward(feed, *targets, room=f"r-{n % 3}", event=str(n)) for n in range(30)]
        await feed.apply(*orders, feed.make("cluster.relist"))
        await until(lambda: forward.count("healthy", "delivered") == 30, "the healthy one has all")
        assert relists == [1]
        assert len(stuck.calls) <= 3
        stuck.answering.set()
        async with dead.listening():
            await until(lambda: len(stuck.calls) == len(dead.calls) == 30, "the others catch up")
    for matchmaker in (stuck, dead, healthy):
        heard = [int(message.eventType) for _, message in matchmaker.calls if message.room.roomId == "r-1"]
        assert heard == list(range(1, 30, 3))


async def test_what_is_not_delivered_is_counted_by_its_cause_and_never_repeated(forward, monkeypatch, caplog):
    monkeypatch.setattr(matchmakers, "MOST_QUEUED_BYTES", 4096)
    async with Matchmaker().listening() as matchmaker, actuator(None) as (feed, _):
        matchmaker.code = 406
        await feed.apply(forward(feed, to(matchmaker), event="refused"))
        await until(lambda: forward.count("m", "refused") == 1, "the refusal")
        matchmaker.answering.clear()
        await feed.apply(
            forward(feed, to(matchmaker), event="late", expires=format_time(wall_clock() - SECOND)),
            forward(feed, to(matchmaker), event="large", metadata={"a": "x" * 4096}),
            forward(feed, to(matchmaker), call="resync", event="ready"),
            forward(feed, to(matchmaker), call="status", event="asleep"),
            forward(feed, {"name": "m", "address": "nowhere"}),
            forward(feed, to(matchmaker, timeoutSeconds=0.05), event="slow"),
        )
        await until(lambda: forward.count("m", "timeout") == 1, "the time-out")
    assert (forward.count("m", "expired"), forward.count("m", "dropped")) == (1, 2)
    assert [message.eventType for _, message in matchmaker.calls if message.eventType != "slow"] == ["refused"]
    for words in ("code 406", "expire before", "queue is full", "no answer within 0.05 s", "'asleep' is not a status"):
        assert words in caplog.text
