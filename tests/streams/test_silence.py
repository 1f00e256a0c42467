"""When a connection is given up, by patrols and with no socket. tests/agents/test_three_brokers.py has real ones."""

from types import SimpleNamespace

import pytest

from deadreckon.streams import silence

BROKER, OTHER = ("kafka-1", 9092), ("kafka-2", 9092)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(silence, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(silence, "_failures", {})
    return clock


def quiet_patrols(traffic, *, owed=True, prompt=True, unsent=lambda patrol: 0, heard=False):
    """How many it survives after the last that heard something, or None for a minute's worth."""
    for patrol in range(60):
        traffic.heard |= heard
        if traffic.is_dead(owed=owed, prompt=prompt, unsent=unsent(patrol)):
            return patrol
    return None


def test_an_answer_is_awaited_for_five_seconds_or_for_fifteen_if_the_broker_may_hold_it_back():
    assert quiet_patrols(silence.Traffic(OTHER), prompt=False) == 15
    assert quiet_patrols(silence.Traffic(BROKER)) == 5
    assert (silence.is_suspect(BROKER), silence.is_suspect(OTHER)) == (True, False)


def test_an_idle_connection_and_a_long_transfer_either_way_are_left_alone():
    assert quiet_patrols(silence.Traffic(BROKER), owed=False, prompt=False) is None
    assert quiet_patrols(silence.Traffic(BROKER), heard=True) is None
    assert quiet_patrols(silence.Traffic(BROKER), unsent=lambda patrol: 1000 - patrol) is None


def test_one_silence_renews_the_other_quiet_connections_and_no_busy_one():
    idle, busy = silence.Traffic(OTHER), silence.Traffic(OTHER)
    assert quiet_patrols(idle, owed=False, prompt=False) is None
    assert quiet_patrols(silence.Traffic(BROKER)) == 5
    assert quiet_patrols(idle, owed=False, prompt=False) == 0
    assert quiet_patrols(busy, heard=True) is None


def test_a_broker_that_kafka_keeps_in_use_gets_longer_until_it_is_forgiven(clock):
    patience = []
    for clock.now in (0, 10, 20, 25):
        silence.note_failure(BROKER)
        patience.append(silence.patience_with(BROKER))
    assert patience == [5, 5, 5, 15]
    clock.now = 55
    assert (silence.is_suspect(BROKER), silence.patience_with(BROKER)) == (False, 5)
