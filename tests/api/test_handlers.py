"""What a custom actuator does for its handlers, with the log in memory."""

import asyncio
import contextlib
import dataclasses
import logging
import threading

import pytest

from deadreckon import api
from deadreckon.api import handlers
from deadreckon.api.commands import Barrier, NodeCordon, NodeUncordon, PodBind, PodEvict, PodUngate, VmLaunch
from deadreckon.cluster.actuator import dispatcher
from deadreckon.schemas.base import SECOND, format_time
from tests.cluster.support import Feed, Sink, running, until

POD = {"namespace": "default", "name": "p", "uid": "u"}
BIND = {**POD, "node": "n"}
PLAN = {"node": "n", "uid": "u", "plan": "p1"}
BARRIER = {"barrier": "b", "holdSeconds": 60}


@pytest.fixture(autouse=True)
def two_attempts(monkeypatch):
    for name in ("_RETRY_REPEATED", "_RETRY_SENT_ONCE"):
        monkeypatch.setattr(dispatcher, name, dataclasses.replace(getattr(dispatcher, name), attempts=2))


@contextlib.asynccontextmanager
async def actuator(by_type, *, pods_version=None, timeout=60, doubt_seconds=0, **options):
    feed, sink = Feed(), Sink()
    settings = handlers.HandlerSettings(by_type, pods_version, timeout, doubt_seconds)
    async with running(handlers.HandlerDispatcher(feed, sink, settings, **options).run()):
        yield feed, sink


def errors(caplog):
    return [record for record in caplog.records if record.levelno == logging.ERROR]


def rejecting(order, command):
    raise api.BindRejected("it is gone", gone=True)


async def doing_nothing(order, command):
    pass


@pytest.mark.parametrize(
    ("handler", "outcome", "details"),
    [
        (lambda order, command: None, "succeeded", {}),
        (doing_nothing, "succeeded", {}),
        (lambda order, command: doing_nothing(order, command), "succeeded", {}),
        (rejecting, "rejected", {"reason": "it is gone", "gone": True}),
        (lambda order, command: 1 / 0, "unknown", {"reason": "its handler failed"}),
        (lambda order, command: next(iter(())), "unknown", {"reason": "its handler failed"}),
        (lambda order, command: True, "unknown", {"reason": "its handler failed"}),
        (lambda order, command: {"type": "vm.startd"}, "unknown", {"reason": "its handler failed"}),
    ],
)
async def test_every_bind_gets_an_outcome(handler, outcome, details):
    async with actuator({PodBind: handler}) as (feed, sink):
        command = await feed.do("pod.bind", **BIND)
    data = {"uid": "u", "node": "n", "command": command.id, **details}
    assert sink.events == [{"type": f"binding.{outcome}", "data": data}]


async def test_it_can_stand_in_for_a_provider():
    def answering(name, **data):
        return lambda order, command: {"type": name, "data": data}

    pool, asked = {"pool": "general", "provider": {}}, "2026-01-01T00:00:00Z"
    offer = {"type": "t", "zone": "a", "capacityType": "spot", "price": 1, "labels": {}, "taints": []}
    by_type = {
        api.commands.NodeCreate: answering("node.created", launch="l1"),
        api.commands.NodeAbandon: answering("node.failed", launch="l1", code="Abandoned"),
        api.commands.MachinesList: answering("machines.listed", pool="general", asked=asked, machines=[]),
    }
    async with actuator(by_type) as (feed, sink):
        create = feed.make("node.create", **pool, launch="l1", **offer)
        await feed.apply(create, feed.make("node.abandon", **pool, launch="l1"))
        await feed.do("machines.list", **pool, asked=asked)
    assert [event["type"] for event in sink.events] == ["node.created", "node.failed", "machines.listed"]


async def test_what_a_handler_returns_is_published_before_its_command_is_done():
    def launch(order, command):
        yield {"type": "vm.started", "data": {"uid": order.uid}}

    vm = {**BIND, "launcher": True, "graceSeconds": 1, "image": "i", "cpu": 1, "memory": 1}
    async with actuator({VmLaunch: launch}) as (feed, sink):
        await feed.do("vm.launch", **vm)
        assert sink.of("vm.started") == [{"uid": "u"}]


async def test_a_handler_that_raises_is_tried_again_and_then_logged_with_its_traceback(caplog):
    calls = []

    async def evict(order, command):
        calls.append(order.name)
        if order.name == "always" or calls.count("once") == 1:
            raise OSError("no route")

    async with actuator({PodEvict: evict}) as (feed, _):
        for name in ("always", "once"):
            await feed.do("pod.evict", **BIND | {"name": name})
    assert calls == ["always", "always", "once", "once"]
    assert [str(record.exc_info[1]) for record in errors(caplog)] == ["no route"]


@pytest.mark.parametrize("kind", ["plain", "async", "deaf"])
async def test_a_handler_that_hangs_holds_up_neither_other_commands_nor_a_barrier(kind, caplog):
    released = threading.Event()

    async def waiting(order, command):
        await asyncio.Future()

    async def deaf(order, command):
        while not released.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)

    hanging = {"plain": lambda order, command: released.wait(90), "async": waiting, "deaf": deaf}[kind]
    try:
        async with actuator({PodBind: hanging, PodUngate: doing_nothing}, timeout=0.2) as (feed, sink):
            commands = feed.make("pod.bind", **BIND), feed.make("pod.ungate", **POD)
            await feed.apply(*commands, feed.make("cluster.barrier", **BARRIER))
    finally:
        released.set()
    assert [event["type"] for event in sink.events] == ["binding.unknown", "barrier.reached"]
    assert "did not return in 0.2 s" in caplog.text


async def test_threads_that_never_return_are_bounded(monkeypatch):
    monkeypatch.setattr(handlers, "_MOST_THREADS", 2)
    released, started = threading.Event(), []
    async with actuator({PodBind: lambda *_: started.append(1) or released.wait(90)}, timeout=0.1) as (feed, sink):
        await feed.apply(*(feed.make("pod.bind", **BIND | {"uid": f"u{n}"}) for n in range(5)))
        await until(lambda: len(started) == 2, "both threads run")
    released.set()
    assert (len(started), len(sink.of("binding.unknown"))) == (2, 5)


async def test_one_objects_commands_keep_their_order_and_waiting_repeats_become_one():
    applied, go = [], asyncio.Event()

    async def apply(order, command):
        await go.wait()
        applied.append(command.type)

    async with actuator({NodeCordon: apply, NodeUncordon: apply}) as (feed, _):
        commands = [feed.make("node.cordon", **PLAN), *(feed.make("node.uncordon", **PLAN) for _ in range(3))]
        feed.publish(*commands)
        await until(lambda: len(feed.finished) == 2, "the repeats are dropped")
        go.set()
        await until(lambda: len(feed.finished) == 4, "the rest are done")
    assert applied == ["node.cordon", "node.uncordon"]


async def test_a_command_that_expires_even_between_attempts_reaches_no_handler():
    now, calls = [0], []

    def evict(order, command):
        calls.append(now[0])
        now[0] += 31 * SECOND
        raise TimeoutError

    async with actuator({PodEvict: evict}, now=lambda: now[0]) as (feed, _):
        for _ in range(2):
            await feed.do("pod.evict", **BIND, expires=format_time(30 * SECOND))
    assert calls == [0]


@pytest.fixture
def long_waits(monkeypatch):
    """They are noted, and skipped."""
    sleep, noted = asyncio.sleep, []

    async def without_long_waits(seconds):
        await sleep(seconds if seconds < 100 else noted.append(seconds) or 0)

    monkeypatch.setattr(asyncio, "sleep", without_long_waits)
    return noted


async def test_a_vm_stop_with_no_handler_is_answered_after_its_grace_period(long_waits):
    async with actuator({PodBind: doing_nothing}) as (feed, sink):
        await feed.do("vm.stop", **BIND, launcher=False, graceSeconds=300)
        await until(lambda: sink.of("vm.stopped", uid="u"), "the answer")
    assert long_waits == [305]


async def test_a_barrier_waits_out_a_failed_call_and_lists_the_allocations(long_waits):
    versions = iter(["soon", "41"])
    allocation = {"namespace": "default", "fleet": "f", "room": "f-1", "request": "r"}
    options = {"pods_version": lambda: next(versions), "doubt_seconds": 500, "now": lambda: 0}
    async with actuator({PodBind: lambda *_: 1 / 0}, **options) as (feed, sink):
        commands = feed.make("room.allocate", **allocation, host="h", ports=[]), feed.make("pod.bind", **BIND)
        await feed.apply(*commands, feed.make("cluster.barrier", **BARRIER))
    assert long_waits == [500]
    assert sink.of("barrier.reached") == [{"barrier": "b", "allocations": [allocation], "resourceVersion": "41"}]


async def test_a_type_with_no_handler_is_an_error_unless_it_is_ignored_or_for_someone_else(caplog):
    async with actuator({PodBind: doing_nothing, PodUngate: None}) as (feed, _):
        await feed.apply(feed.make("pod.ungate", **POD), feed.make("cluster.relist"), feed.make("pod.evict", **BIND))
    [error] = errors(caplog)
    assert caplog.messages == [error.message]
    assert error.message.startswith("pod.evict has no handler")
    assert "@actuator.on(PodEvict)" in error.message


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda actuator: actuator.on("pod.bind"), "is not a command's class"),
        (lambda actuator: actuator.on(Barrier), "answers cluster.barrier itself"),
        (lambda actuator: actuator.on(PodBind)(lambda order: None), r"must take \(order, command\)"),
        (lambda actuator: actuator.ignore(PodBind) or actuator.on(PodBind), "already has a handler"),
        (lambda actuator: actuator.run(), "has no handler"),
        (lambda actuator: api.CustomActuator(timeout=0), "timeout: should be above 0"),
    ],
)
def test_a_mistake_in_setting_it_up_is_named(mistake, message):
    with pytest.raises(api.InvalidInput, match=message):
        mistake(api.CustomActuator())
