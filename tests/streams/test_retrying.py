import asyncio
import logging
from itertools import pairwise

import pytest

from deadreckon.simulation.faults.loop import VirtualLoop
from deadreckon.streams.connection import Connection, Outage, Unreachable
from deadreckon.streams.retrying import Retry, TryAgain

BROKER = "127.0.0.1:9092"


def play(run, *script):
    """Each attempt raises or returns the script's next item. Gives how `run` ended, and the pauses in virtual time."""
    loop, remaining, times, ended = VirtualLoop(), iter(script), [], []

    async def call():
        times.append(loop.time())
        if isinstance(step := next(remaining), BaseException):
            raise step
        return step

    async def main():
        ended.extend(await asyncio.gather(run(call), return_exceptions=True))

    loop.run(main())
    return ended[0], [round(later - earlier, 6) for earlier, later in pairwise(times)]


def test_pauses_grow_to_the_longest_and_have_no_jitter():
    failures = [KeyError(), TryAgain(), *[KeyError()] * 5]
    assert play(Retry((KeyError,)).run, *failures, "done") == ("done", [0.2, 0.4, 0.8, 1.6, 3.2, 5, 5])
    assert play(Retry(first_pause=1, growth=1).run, TryAgain(), TryAgain(), "done") == ("done", [1, 1])


def test_the_last_failure_is_raised_once_the_attempts_that_count_are_used_up():
    retry = Retry((KeyError,), attempts=2, counts=lambda error: error.args == ("counts",))
    script, heard = [KeyError("counts"), KeyError(), KeyError(), KeyError("counts")], []
    assert play(lambda call: retry.run(call, heard.append), *script) == (script[-1], [0.2, 0.4, 0.8])
    assert heard == script


@pytest.mark.parametrize("failures", [0, 2])
@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError])
def test_any_other_error_and_a_cancellation_end_it_at_once(failures, error):
    ended, pauses = play(Retry((KeyError,)).run, *[KeyError()] * failures, error())
    assert (type(ended), len(pauses)) == (error, failures)


def test_an_outage_is_named_once_and_so_is_its_end(caplog):
    caplog.set_level(logging.INFO, "deadreckon")
    outage = Outage(Connection(BROKER))
    played = play(lambda call: outage.retry(call, (OSError,), "reading"), *[TimeoutError()] * 5, "done")
    assert played == ("done", [0.1, 0.2, 0.4, 0.8, 1])
    assert caplog.messages == [
        f"cannot reach Kafka at {BROKER} (reading: no answer); retrying",
        f"Kafka at {BROKER} answers again",
    ]


def test_an_outage_ends_the_retries_when_patience_runs_out():
    ended, pauses = play(lambda call: Outage(Connection(BROKER, patience=0)).retry(call, (OSError,)), TimeoutError())
    assert (type(ended), pauses) == (Unreachable, [])


def test_an_outage_paces_a_loop_that_is_the_callers_own():
    async def own_loop(call):
        outage = Outage(Connection(BROKER))
        while not await call():
            await outage.wait("down")

    assert play(own_loop, *[False] * 5, True) == (None, [0.1, 0.2, 0.4, 0.8, 1])
