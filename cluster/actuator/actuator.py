"""Applies commands to Kubernetes, and publishes what came of them.

Commands for one object wait in one lane and are applied in order, by a task that lives as long as the lane has work.
Lanes run side by side, as far as `Pacing` lets them. A command is done once its outcome is durable, so after a crash
the feed brings back whatever was cut short; every handler is safe to run late, twice, or in two actuators at once.
Cancelling `run` ends every task.
"""

import asyncio
import contextlib
import functools
import logging
from collections import deque
from collections.abc import Callable

import orjson

from deadreckon.cluster.actuator import binding
from deadreckon.cluster.actuator.calls import CallRefused, Calls, Expired, Unsettled
from deadreckon.cluster.actuator.draining import RemoveHook
from deadreckon.cluster.actuator.notices import Notice, Outcome, write_notice
from deadreckon.cluster.actuator.pacing import Pacing
from deadreckon.cluster.actuator.rooms import RoomActions, RoomAddress
from deadreckon.cluster.actuator.routes import Lane, Route, routes
from deadreckon.cluster.actuator.surge import SurgeOrder
from deadreckon.cluster.client.api import PODS, KubeApi, wall_clock
from deadreckon.cluster.outbox import Outbox
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.commands import Command
from deadreckon.streams.limits import BATCH_BYTES, MAX_RECORD_BYTES
from deadreckon.streams.ports import CommandFeed, EventSink
from deadreckon.streams.retrying import Retry

log = logging.getLogger(__name__)

_MOST_OPEN = 50_000
_MOST_NOTICES = 50_000
_MOST_STOPPING_VMS = 100_000
_NOTICE_WRITERS = 12
_SEND_INTERVAL = 0.025
# About 3 s of attempts for a command that the model repeats.
_RETRY_REPEATED = Retry((Unsettled,), first_pause=0.05, attempts=7)
# About 90 s for one that it does not, and for as long as the API server is away.
_RETRY_SENT_ONCE = Retry((Unsettled,), first_pause=0.05, attempts=25, counts=lambda failure: failure.reply is not None)
_RETRY_NOTICE = Retry((Unsettled,), first_pause=0.5, longest_pause=8, growth=4, attempts=4)
_RETRY_BARRIER = Retry((CallRefused, Unsettled))
# The API server's own limit on a request. A bind that got no clear answer can land for this long.
_DOUBT = 60 * SECOND
_QUIET = 10 * SECOND


class Actuator:
    def __init__(
        self,
        api: KubeApi,
        feed: CommandFeed,
        sink: EventSink,
        *,
        now: Callable[[], int] = wall_clock,
        room_address: RoomAddress | None = None,
        remove_hook: RemoveHook | None = None,
        on_relist: Callable[[], None] | None = None,
        vm_stop_margin: float = 5,
    ) -> None:
        self._feed = feed
        self._now = now
        self._on_relist = on_relist
        self._vm_stop_margin = vm_stop_margin
        self._calls = functools.partial(Calls, api, Pacing(), now)
        self._routes = routes(RoomActions(room_address), remove_hook)
        self._outbox = Outbox(sink, _SEND_INTERVAL)
        self._tasks: asyncio.TaskGroup
        self._lanes: dict[Lane, deque[Command]] = {}
        self._surge = SurgeOrder()
        self._notices: asyncio.Queue[tuple[Command, Notice]] = asyncio.Queue(_MOST_NOTICES)
        self._stopping_vms: set[str] = set()
        self._open = 0
        self._progress = asyncio.Event()
        self._in_doubt_until = 0
        self._quiet_until: dict[str, int] = {}

    async def run(self) -> None:
        async with self._outbox.sending() as self._tasks:
            for _ in range(_NOTICE_WRITERS):
                self._tasks.create_task(self._write_notices())
            while True:
                for command in await self._feed.next():
                    if self._open >= _MOST_OPEN:
                        await self._until_open(_MOST_OPEN // 2)
                    self._open += 1
                    await self._take(command)

    async def _until_open(self, most: int) -> None:
        while self._open > most:
            self._progress.clear()
            await self._progress.wait()

    def _done(self, command: Command) -> None:
        self._feed.done(command)
        self._surge.done(command)
        self._open -= 1
        self._progress.set()

    async def _take(self, command: Command) -> None:
        try:
            if command.shadow:
                pass
            elif route := self._routes.get(command.type):
                return self._enqueue(command, route)
            elif command.type == "cluster.barrier":
                return await self._answer_barrier(command)
            elif command.type == "cluster.relist" and self._on_relist:
                self._on_relist()
            elif command.type == "vm.stop" and not command.data["launcher"]:
                self._expect_vm_stop(command)
        except (KeyError, TypeError) as error:
            self._warn(command.type, f"{command.type} {command.id} is malformed, and dropped: {error!r}")
        self._done(command)

    def _enqueue(self, command: Command, route: Route) -> None:
        lane = route.lane(command.data)
        self._surge.queued(command)
        if (waiting := self._lanes.get(lane)) is None:
            self._lanes[lane] = deque([command])
            self._tasks.create_task(self._work(lane))
            return
        if waiting and waiting[-1].type == command.type and (route.latest_wins or waiting[-1].data == command.data):
            self._done(waiting.pop())
        waiting.append(command)

    async def _work(self, lane: Lane) -> None:
        waiting = self._lanes[lane]
        while waiting:
            command = waiting.popleft()
            await self._surge.turn(command)
            outcome = await self._apply(command) or Outcome()
            if outcome.events:
                await self._outbox.put(outcome.events, functools.partial(self._done, command))
            else:
                self._done(command)
            for notice in outcome.notices:
                try:
                    self._notices.put_nowait((command, notice))
                except asyncio.QueueFull:
                    self._warn("Events", "the API server takes Events more slowly than they come; dropping some")
        del self._lanes[lane]

    async def _apply(self, command: Command) -> Outcome | None:
        route = self._routes[command.type]
        retry = _RETRY_SENT_ONCE if route.once else _RETRY_REPEATED
        try:
            return await retry.run(lambda: route.handler(self._calls(command, route.urgent)))
        except Expired:
            self._warn("expired", f"{command.type} {command.id} has expired, and is dropped")
            return None
        except CallRefused as refusal:
            return self._give_up(command, str(refusal))
        except Unsettled as failure:
            if command.type == "pod.bind" and (failure.reply is None or failure.reply.status >= 500):
                self._in_doubt_until = self._now() + _DOUBT
            return self._give_up(command, str(failure))
        except Exception:
            # Stopping would only bring the same command back, and hold up every other one.
            log.exception("%s %s could not be applied", command.type, command.id)
            return None

    def _give_up(self, command: Command, problem: str) -> Outcome | None:
        self._warn(command.type, f"{command.type} {command.id} failed: {problem}")
        if command.type == "pod.bind":
            return binding.unknown(command, problem)
        if command.type == "node.remove":
            node = {"name": command.data["node"], "uid": command.data["uid"]}
            return Outcome(notices=[Notice("Node", node, "RemovalFailed", "Consolidating", problem, warning=True)])
        return None

    def _warn(self, subject: str, message: str) -> None:
        """One line per subject every few seconds: an outage fails thousands of commands in the same way."""
        if (now := self._now()) >= self._quiet_until.get(subject, 0):
            self._quiet_until[subject] = now + _QUIET
            log.warning("%s", message)

    async def _write_notices(self) -> None:
        while True:
            command, notice = await self._notices.get()
            calls = self._calls(command, False)
            calls.may_expire = False
            with contextlib.suppress(Unsettled):
                await _RETRY_NOTICE.run(functools.partial(self._write_notice, calls, notice))

    async def _write_notice(self, calls: Calls, notice: Notice) -> None:
        """Raises Unsettled if another attempt is worth making."""
        try:
            await write_notice(calls, notice)
        except (CallRefused, Unsettled) as failure:
            self._warn("Events", f"cannot write an Event: {failure}")
            if isinstance(failure, Unsettled) and not (failure.reply and failure.reply.status == 403):
                raise

    def _expect_vm_stop(self, command: Command) -> None:
        """The command is done at once, since the model repeats it until it is answered."""
        uid = command.data["uid"]
        if uid not in self._stopping_vms and len(self._stopping_vms) < _MOST_STOPPING_VMS:
            # From now, not from the command's time: clocks that disagree must not shorten the wait.
            seconds = command.data["graceSeconds"] + self._vm_stop_margin
            self._stopping_vms.add(uid)
            self._tasks.create_task(self._answer_vm_stop(uid, seconds))

    async def _answer_vm_stop(self, uid: str, seconds: float) -> None:
        await asyncio.sleep(seconds)
        stopped = {"type": "vm.stopped", "data": {"uid": uid, "reason": "its grace period is over"}}
        await self._outbox.put([stopped], functools.partial(self._stopping_vms.discard, uid))

    async def _answer_barrier(self, command: Command) -> None:
        barrier, hold = command.data["barrier"], int(command.data["holdSeconds"] * SECOND)
        await self._until_open(1)
        await asyncio.sleep(max(self._in_doubt_until - self._now(), 0) / SECOND)
        allocations = await self._allocations_since(command.time - hold)
        while len(orjson.dumps(allocations)) > MAX_RECORD_BYTES - BATCH_BYTES:
            # Leaving one out could give its room away twice. None is made meanwhile, and the oldest run out.
            self._warn("barrier", f"waiting for some of {len(allocations)} allocations to end, to fit in one event")
            await asyncio.sleep(10)
            allocations = await self._allocations_since(self._now() - hold)
        data = {"barrier": barrier, "allocations": allocations, "resourceVersion": await self._pods_version(command)}
        await self._outbox.put([{"type": "barrier.reached", "data": data}], functools.partial(self._done, command))

    async def _pods_version(self, command: Command) -> str:
        """A list of pods at this version or a later one shows all that we have done."""
        reply = await _RETRY_BARRIER.run(
            lambda: self._calls(command, True).send("GET", PODS.path(), params={"limit": "1"}),
            lambda failure: self._warn("barrier", f"cannot list pods to answer a barrier: {failure}"),
        )
        return str(reply.body["metadata"]["resourceVersion"])

    async def _allocations_since(self, time: int) -> list[Json]:
        allocations: dict[tuple[str, ...], Json] = {}
        for earlier in await self._feed.since(time):
            if earlier.type == "room.allocate" and not earlier.shadow:
                allocation = {key: earlier.data[key] for key in ("namespace", "fleet", "room", "request")}
                allocations[tuple(allocation.values())] = allocation
        return list(allocations.values())
