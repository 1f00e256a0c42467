"""The simulated API server as a client meets it: across a network that delays, drops and breaks.

A request is carried by the cluster's own timers, so one in flight still lands after its sender has died.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from deadreckon.cluster.client.api import JSON, Body, ConnectionLost, Reply
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster.server import Answer, StatusError, route, wanted_by
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.cluster.world import World, fire

# The real server drops a watcher that falls this far behind.
_WATCH_BACKLOG = 10_000
_UNAVAILABLE = StatusError(503, "the server is currently unable to handle the request", "ServiceUnavailable").answer
_TIMED_OUT = StatusError(504, "request did not complete within the allotted timeout", "Timeout").answer

# Given the body of a write, it returns the seconds for which to hold the write up, or None to refuse it.
Interceptor = Callable[[Json], float | None]


@dataclass
class FaultRates:
    """Seconds for `latency` and `longest_delay`; the rest are chances, per request or per watch event."""

    latency: float = 0.01
    longest_delay: float = 8.0
    slow_requests: float = 0.0
    # Instead of that, for patches of claims and volumes.
    slow_claim_writes: float = 0.0
    refusals: float = 0.0
    lost_replies: float = 0.0
    stalled_watches: float = 0.0
    broken_watches: float = 0.0
    down: bool = False
    # Kinds whose watches stay open and deliver nothing.
    silent: frozenset[str] = frozenset()
    # By the name of the object that is written to.
    interceptors: dict[str, Interceptor] = field(default_factory=dict)


def _copy(value: Any) -> Any:
    return orjson.loads(orjson.dumps(value))


class SimulatedApi:
    def __init__(self, world: World) -> None:
        self._world = world
        self.fault_rates = FaultRates()
        # Kinds whose watches neither deliver nor end.
        self.hung: set[str] = set()
        # By kind and on the loop's clock: when it was last listed, or a watch of it began, delivered or ended well.
        self.served_at: dict[str, float] = {}

    async def request(
        self,
        method: str,
        path: str,
        body: Body = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
    ) -> Reply:
        world, fault_rates = self._world, self.fault_rates
        outcome: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()
        sent = (method, path, _copy(body), dict(params or {}), content_type)

        def answer(found: Answer | None) -> None:
            if not outcome.done():
                outcome.set_result(found)

        def arrive() -> None:
            world.later(self._latency(), answer, world.server.handle(*sent))

        if fault_rates.down:
            world.later(self._latency(), answer, None)
        elif (held := self._intercept(path, sent[2])) is None or world.chance(fault_rates.refusals):
            world.later(self._latency(), answer, _UNAVAILABLE)
        elif held:
            world.later(held, arrive)
        elif world.chance(fault_rates.lost_replies):
            world.tally["lost replies"] += 1
            # The client may give up before the request lands.
            world.later(self._delay(0.3), world.server.handle, *sent)
            world.later(self._delay(0.3), answer, _TIMED_OUT if world.chance(0.3) else None)
        else:
            is_to_claim = method == "PATCH" and ("/persistentvolume" in path or "/resourceclaims/" in path)
            world.later(
                self._delay(fault_rates.slow_claim_writes if is_to_claim else fault_rates.slow_requests), arrive
            )
        if (found := await outcome) is None:
            raise ConnectionLost("the connection was reset")
        if method == "GET" and "items" in found[1]:
            self._note_served(route(path)[0])
        return Reply(found[0], _copy(found[1]))

    async def watch(self, path: str, params: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        world, store = self._world, self._world.store
        await asyncio.sleep(self._latency())
        if self.fault_rates.down:
            raise ConnectionLost("the connection was refused")
        try:
            kind, (namespace, _), _ = route(path)
            version = int(params.get("resourceVersion") or store.version)
            if version < store.compacted:
                world.tally["expired watches"] += 1
                raise StatusError(410, f"too old resource version: {version} ({store.compacted})")
        except StatusError as refusal:
            yield {"type": "ERROR", "object": refusal.answer[1]}
            return
        wanted = wanted_by(namespace, params)
        backlog = deque(store.changes_after(kind, version))
        woken, is_over = world.signal(), False

        def hear(change: Change) -> None:
            if len(backlog) >= _WATCH_BACKLOG:
                time_out()
            if not is_over:
                backlog.append(change)
            fire(woken)

        def time_out() -> None:
            nonlocal is_over
            is_over = True
            fire(woken)

        world.later(float(params.get("timeoutSeconds", 1800)), time_out)
        store.observe(kind, hear)
        self._note_served(kind)
        try:
            while backlog or not is_over or kind in self.hung:
                if kind in self.hung:
                    await asyncio.sleep(1)
                elif not backlog:
                    await (woken := world.signal())
                    await asyncio.sleep(self._delay(self.fault_rates.stalled_watches))
                elif kind in self.fault_rates.silent:
                    await asyncio.sleep(1)
                elif self.fault_rates.down or world.chance(self.fault_rates.broken_watches):
                    if world.chance(0.7):
                        store.compact()
                    raise ConnectionLost("the watch was cut")
                elif wanted((change := backlog.popleft()).new):
                    happened = "DELETED" if change.deleted else "MODIFIED" if change.old else "ADDED"
                    # To a filtered watch, an object is added when it first matches.
                    entered = happened == "MODIFIED" and change.old is not None and not wanted(change.old)
                    self._note_served(kind)
                    yield {"type": "ADDED" if entered else happened, "object": _copy(change.new)}
            self._note_served(kind)
        finally:
            store.forget(kind, hear)

    def _intercept(self, path: str, body: Any) -> float | None:
        for name, intercept in self.fault_rates.interceptors.items():
            if isinstance(body, dict) and name in path.split("/"):
                return intercept(body)
        return 0

    def _note_served(self, kind: str) -> None:
        self.served_at[kind] = asyncio.get_running_loop().time()

    def _latency(self) -> float:
        return self.fault_rates.latency * self._world.random.uniform(0.2, 2)

    def _delay(self, chance_of_long: float) -> float:
        if self._world.chance(chance_of_long):
            return self._world.random.uniform(0, self.fault_rates.longest_delay)
        return self._latency()
