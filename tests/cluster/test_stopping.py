"""An actuator that is told to stop, with Events still to write."""

import asyncio

import pytest

from deadreckon.cluster.actuator.actuator import Actuator
from tests.cluster.support import Feed, Meddler, Sink, about, reasons, until
from tests.support import manifests

pytestmark = pytest.mark.integration


def preemption(feed, kube, name):
    pod = kube.create(manifests.pod(name, nodeName="n"))
    return feed.make("pod.evict", **about(pod), node="n", preemptor="default/big")


async def test_a_change_under_way_gets_its_event_and_no_other_is_started(kube, api):
    feed, sent, answer = Feed(), [], asyncio.Event()

    async def slow_evictions(send, method, path):
        if path.endswith("/eviction"):
            sent.append(path)
            await answer.wait()
        return await send()

    running = asyncio.create_task(Actuator(Meddler(api, slow_evictions), feed, Sink()).run_and_finish(seconds=90))
    feed.publish(first := preemption(feed, kube, "first"))
    await until(lambda: sent, "the eviction")
    running.cancel()
    await asyncio.sleep(0)
    feed.publish(preemption(feed, kube, "late"))
    answer.set()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (reasons(kube, "first"), len(sent), feed.finished) == (["Preempted"], 1, [first])


async def test_events_that_the_server_does_not_take_are_counted_and_hold_up_no_stop(kube, api, caplog):
    async def no_events(send, method, path):
        return await (asyncio.Event().wait() if path.endswith("/events") else send())

    feed = Feed()
    running = asyncio.create_task(Actuator(Meddler(api, no_events), feed, Sink()).run_and_finish(seconds=0.1))
    await feed.apply(preemption(feed, kube, "a"), preemption(feed, kube, "b"))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert "stopping with 2 Event(s) not written" in caplog.text
