"""Events that nobody waits for leave with later ones, in order, and never late."""

import asyncio

import pytest

from deadreckon.cluster.outbox import Outbox
from deadreckon.cluster.watcher.subscriptions import linger_of_pod
from deadreckon.schemas.names import BIND_COMMAND
from deadreckon.simulation.faults.loop import VirtualLoop


def sends(*puts):
    """Each of `puts` is a time, some events and their linger. Returns when what was sent."""
    sent = []

    class Sink:
        async def send(self, events):
            sent.append((round(asyncio.get_running_loop().time(), 3), list(events)))

    async def main():
        outbox = Outbox(Sink(), 0)
        async with outbox.sending():
            for at, events, linger in puts:
                await asyncio.sleep(at - asyncio.get_running_loop().time())
                await outbox.put(events, linger=linger)
            await asyncio.sleep(10)
            raise TimeoutError

    with pytest.raises(TimeoutError):
        VirtualLoop().run(main())
    return sent


def test_a_lingering_event_leaves_ahead_of_the_next_urgent_one():
    assert sends((0, "a", 1), (0.5, "b", 0), (0.6, "c", 1)) == [(0.5, ["a", "b"]), (1.6, ["c"])]


def test_later_events_never_extend_a_wait():
    assert sends((0, "a", 1), (0.9, "b", 1)) == [(1, ["a", "b"])]
    assert sends((0, "a", 1), (0.1, "b", 0.1)) == [(0.2, ["a", "b"])]


def test_a_flood_does_not_linger():
    assert sends((0, "a" * 1000, 1)) == [(0, ["a"] * 1000)]


def test_only_the_echo_of_our_own_bind_lingers():
    metadata = {"annotations": {BIND_COMMAND: "east/1/0"}}
    echo = {"metadata": metadata, "spec": {"nodeName": "n1"}, "status": {"phase": "Pending"}}
    assert linger_of_pod(echo)
    for change in (
        {"metadata": {}},
        {"metadata": metadata | {"deletionTimestamp": "2026-01-01T00:00:00Z"}},
        {"spec": {}},
        {"status": {"phase": "Failed"}},
        {"status": {"phase": "Pending", "startTime": "2026-01-01T00:00:00Z"}},
    ):
        assert not linger_of_pod(echo | change)
