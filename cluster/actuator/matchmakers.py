"""Delivers `room.forward` to matchmakers.

A command is done as soon as its calls are queued, so no matchmaker can hold up another, or any other command. Each
address has one connection and a bounded queue. A call waits there until it expires, and is made at most once.
"""

import asyncio
import logging
import zlib
from collections import deque
from collections.abc import Callable, Coroutine
from typing import NamedTuple

from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.exceptions import GRPCError

from deadreckon.cluster import metrics
from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.forwarder_protocol import FORWARDER_MESSAGES, ForwarderCall, call_for
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas.base import SECOND, parse_time, quoted, validate
from deadreckon.schemas.commands import Command
from deadreckon.schemas.fleet_commands import RoomForward
from deadreckon.schemas.room_settings import FleetForwarder, host_and_port

log = logging.getLogger(__name__)

DEFAULT_TIMEOUT_SECONDS = 5
MOST_QUEUED_BYTES = 32 * 2**20
# What a queued call takes besides its message.
_OVERHEAD_BYTES = 1024
_MOST_ADDRESSES = 256
# Calls in flight to one address. A room always has the same lane, which keeps its calls in order.
_LANES = 32
# Long, because a name lookup cannot be cancelled, and abandoned ones would take every thread.
_CONNECT_SECONDS = 20
RECONNECT_SECONDS = 1.0
# A connection that has answered nothing for this long is replaced, since its peer may be gone without a word.
_SILENCE = 30 * SECOND
_IDLE_SECONDS = 60

Spawn = Callable[[Coroutine[None, None, None]], object]


class _QueuedCall(NamedTuple):
    call: ForwarderCall
    forwarder: FleetForwarder
    # NAMESPACE/NAME
    fleet: str
    room: str
    expires_at: int
    is_resync: bool

    @property
    def size(self) -> int:
        return int(self.call.message.ByteSize()) + _OVERHEAD_BYTES


class Matchmakers:
    def __init__(self, done: Callable[[Command], None], spawn: Spawn, now: Callable[[], int]) -> None:
        self._done = done
        self._spawn = spawn
        self._now = now
        # Its own, so that failing matchmakers do not use up the actuator's warnings.
        self._warnings = WarningLog(log, now)
        self._connections: dict[str, _MatchmakerConnection] = {}

    def forward(self, calls: Calls, order: RoomForward) -> None:
        expires_at = parse_time(order.expires)
        fleet = f"{order.namespace}/{order.fleet}"
        for forwarder in [validate(FleetForwarder, each) for each in order.forwarders]:
            queued = _QueuedCall(
                call_for(order, forwarder), forwarder, fleet, order.room, expires_at, order.call == "resync"
            )
            address = forwarder.address
            if address not in self._connections and len(self._connections) < _MOST_ADDRESSES:
                self._connections[address] = _MatchmakerConnection(address, self._spawn, self._now, self._count)
            if address in self._connections:
                self._connections[address].enqueue(queued)
            else:
                self._count(queued, "dropped", f"{_MOST_ADDRESSES} other addresses are in use, which is the limit")
        self._done(calls.command)

    def _count(self, queued: _QueuedCall, outcome: str, problem: str) -> None:
        fleet, name = queued.fleet, queued.forwarder.name
        metrics.MATCHMAKER_CALLS.labels(fleet, name, outcome).inc()
        if problem:
            subject = f"forwarder {quoted(name)} of fleet {fleet}"
            self._warnings.warn(f"{subject} {outcome}", f"{subject}, at {queued.forwarder.address}: {problem}")

    async def close_idle(self) -> None:
        """Until cancelled, and then it closes them all."""
        try:
            while True:
                await asyncio.sleep(_IDLE_SECONDS)
                for address in [address for address, each in self._connections.items() if each.is_idle]:
                    self._connections.pop(address).close()
        finally:
            while self._connections:
                self._connections.popitem()[1].close()


class _MatchmakerConnection:
    def __init__(
        self, address: str, spawn: Spawn, now: Callable[[], int], count: Callable[[_QueuedCall, str, str], None]
    ) -> None:
        self._address, self._spawn, self._now, self._count = address, spawn, now, count
        self._channel = Channel(*host_and_port(address))
        self._connecting = asyncio.Lock()
        self._connect_failure = ""
        self._lanes: dict[int, deque[_QueuedCall]] = {}
        self._bytes = 0
        self._waiting = metrics.MATCHMAKER_CALLS_WAITING.labels(address)
        self._used_at = now()
        self._unanswered_since: int | None = None

    @property
    def is_idle(self) -> bool:
        return not self._lanes and self._now() >= self._used_at + _IDLE_SECONDS * SECOND

    def close(self) -> None:
        self._channel.close()
        metrics.MATCHMAKER_CALLS_WAITING.remove(self._address)

    def enqueue(self, queued: _QueuedCall) -> None:
        # Pings are most of the calls, and the next one repeats this one, so they give way first.
        if self._bytes + queued.size > MOST_QUEUED_BYTES // (8 if queued.is_resync else 1):
            self._count(queued, "dropped", "its queue is full, so calls are dropped")
            return
        self._bytes += queued.size
        self._waiting.inc()
        self._used_at = self._now()
        lane = zlib.crc32(queued.room.encode()) % _LANES
        if lane not in self._lanes:
            self._lanes[lane] = deque()
            self._spawn(self._work(lane))
        self._lanes[lane].append(queued)

    async def _work(self, lane: int) -> None:
        calls = self._lanes[lane]
        while calls:
            queued = calls.popleft()
            self._count(queued, *await self._deliver(queued))
            self._bytes -= queued.size
            self._waiting.dec()
        del self._lanes[lane]

    async def _deliver(self, queued: _QueuedCall) -> tuple[str, str]:
        """The outcome, and what went wrong."""
        if not await self._connect_by(queued.expires_at):
            return "expired", f"calls expire before they can be made{self._connect_failure}"
        path, message = queued.call
        seconds, started_at = queued.forwarder.timeout_seconds or DEFAULT_TIMEOUT_SECONDS, self._now()
        method = UnaryUnaryMethod(self._channel, path, type(message), FORWARDER_MESSAGES["Response"])
        try:
            answer = await method(message, timeout=seconds)
        except TimeoutError:
            self._note_silence(started_at)
            return "timeout", f"no answer within {seconds:g} s"
        except GRPCError as error:
            self._unanswered_since = None
            return "failed", f"it answered {error.status.name} {quoted(error.message or '')}"
        # Whatever a peer makes the libraries raise must not end the actuator.
        except Exception as error:
            return "failed", f"the call broke off: {type(error).__name__} {quoted(str(error))}"
        self._unanswered_since = None
        if answer.code == 0 or 200 <= answer.code < 300:
            return "delivered", ""
        return "refused", f"it answered code {answer.code} {quoted(answer.message)}"

    async def _connect_by(self, expires_at: int) -> bool:
        """Apart from the call, because only this is safe to repeat."""
        while self._now() <= expires_at:
            async with self._connecting:
                if self._now() > expires_at:
                    break
                try:
                    async with asyncio.timeout(_CONNECT_SECONDS):
                        await self._channel.__connect__()
                except OSError as error:
                    self._connect_failure = f"; cannot connect: {str(error) or 'timed out'}"
                    await asyncio.sleep(RECONNECT_SECONDS)
                else:
                    self._connect_failure = ""
                    return self._now() <= expires_at
        return False

    def _note_silence(self, started_at: int) -> None:
        if self._unanswered_since is None:
            self._unanswered_since = started_at
        if self._now() >= self._unanswered_since + _SILENCE:
            self._unanswered_since = None
            self._channel.close()
