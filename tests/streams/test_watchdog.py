import asyncio
import logging

import pytest

from deadreckon.streams import watchdog
from tests.support.programs import eventually


@pytest.fixture(autouse=True)
def _hasty(monkeypatch, caplog):
    monkeypatch.setattr(watchdog, "_TICK_SECONDS", 0.02)
    caplog.set_level(logging.INFO)


async def logged(caplog, text):
    await asyncio.to_thread(eventually, lambda: text in caplog.text, text)


async def test_an_overdue_wait_is_reported_until_it_ends(caplog):
    with watchdog.running(0.2):
        with watchdog.waiting("writing to the journal"):
            assert watchdog.stalls() == []
            await logged(caplog, "writing to the journal")
            assert watchdog.report().startswith("stalled for ")
        await logged(caplog, "the stall is over")
        assert "journal" not in watchdog.report()


async def test_a_new_mark_is_progress_and_new_words_are_not(caplog):
    with watchdog.running(0.2), watchdog.waiting() as wait:
        wait.update("restoring", 1)
        await logged(caplog, "restoring")
        wait.update("still restoring", 1)
        assert "still restoring" in watchdog.stalls()
        wait.update("still restoring", 2)
        assert "still restoring" not in watchdog.stalls()


async def test_a_blocked_event_loop_is_named_by_where_it_is(caplog):
    def hog_the_loop():
        eventually(lambda: "the event loop is busy" in caplog.text, "the log line")

    with watchdog.running(0.2):
        hog_the_loop()
    assert "hog_the_loop (test_watchdog.py:" in caplog.text
