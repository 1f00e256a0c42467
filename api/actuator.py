"""An actuator that is a handler for each command. docs/reference/actuators.md lists what it does for them."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from typing import Protocol, TypeVar

from deadreckon.api.background import BackgroundLoop, run_apart
from deadreckon.api.connecting import cluster_named, connection_to
from deadreckon.api.errors import InvalidInput, broker_errors
from deadreckon.api.handlers import HandlerDispatcher, HandlerSettings
from deadreckon.api.outgoing import Document
from deadreckon.cluster.actuator.dispatcher import DOUBT_SECONDS
from deadreckon.console.cli.duty import Duty
from deadreckon.console.cli.running import together
from deadreckon.schemas.base import quoted
from deadreckon.schemas.commands import COMMAND_TYPES, Barrier, Command
from deadreckon.schemas.declarations import CommandData
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.sink import KafkaSink

log = logging.getLogger(__name__)

P = TypeVar("P", bound=CommandData)
_Events = Document | Iterable[Document] | None
R = TypeVar("R", bound=_Events | Awaitable[_Events])


class _Registers(Protocol[P]):
    def __call__(self, handler: Callable[[P, Command], R], /) -> Callable[[P, Command], R]: ...


class CustomActuator:
    """Applies one cluster's commands through your handlers, in place of `deadreckon actuate`.

    It keeps each object's commands in order, drops repeats and expired commands, tries a failed handler again, reports
    each bind's outcome, answers barriers and sends heartbeats. The first four arguments are a Producer's.

    `timeout` is the seconds that one call of a handler may take. `doubt_seconds` is how long a request of a failed
    handler can still take effect; no barrier is answered meanwhile. `pods_version` returns the resourceVersion of a
    fresh list of pods, so that the model trusts no older list after it has lost its history.
    """

    def __init__(
        self,
        broker: str | None = None,
        *,
        cluster: str | None = None,
        prefix: str | None = None,
        patience: float | None = None,
        timeout: float = 30,
        doubt_seconds: float = DOUBT_SECONDS,
        pods_version: Callable[[], str | Awaitable[str]] | None = None,
    ) -> None:
        if not 0 < timeout <= 10**6:
            raise InvalidInput("timeout", "should be above 0 and at most 1000000 seconds")
        if not 0 <= doubt_seconds <= 10**6:
            raise InvalidInput("doubt_seconds", "should be from 0 to 1000000")
        self._broker, self._cluster, self._prefix, self._patience = broker, cluster, prefix, patience
        self._handlers: dict[type[CommandData], Callable[..., object] | None] = {}
        self._settings = HandlerSettings(self._handlers, pods_version, timeout, doubt_seconds)

    def on(self, kind: type[P]) -> _Registers[P]:
        """Decorates the handler of one type: `def bind(order: PodBind, command: Command)`, plain or async.

        It may return events to publish. It must be safe to call late and twice.
        """
        self._check_free(kind)

        def register(handler: Callable[[P, Command], R], /) -> Callable[[P, Command], R]:
            try:
                inspect.signature(handler).bind(None, None)
            except TypeError:
                raise InvalidInput("", f"the handler of {kind.TYPE} must take (order, command)") from None
            self._handlers[kind] = handler
            return handler

        return register

    def ignore(self, *kinds: type[CommandData]) -> None:
        """Drop these types without a word. Any other that has no handler is logged as an error."""
        for kind in kinds:
            self._check_free(kind)
            self._handlers[kind] = None

    async def serve(self) -> None:
        """Apply commands until cancelled. Raises BrokerUnreachable when Kafka outlasts the patience."""
        async with self._connected() as work:
            await work()

    def run(self) -> None:
        """As `serve`, until Ctrl-C."""
        with contextlib.suppress(KeyboardInterrupt):
            run_apart(self.serve())

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Serve in a thread for the length of a `with` block. Leaving it raises whatever stopped the actuator early."""
        with contextlib.closing(BackgroundLoop()) as loop:
            loop.enter(self._serving())
            yield

    @contextlib.asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        async with self._connected() as work:
            serving = asyncio.create_task(work())
            serving.add_done_callback(_log_failure)
            try:
                yield
            finally:
                serving.cancel()
                await asyncio.wait([serving])
            if not serving.cancelled():
                serving.result()

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator[Callable[[], Coroutine[None, None, None]]]:
        if not any(self._handlers.values()):
            raise InvalidInput("", "the actuator has no handler; add one with @actuator.on(...)")
        # Only now, so that a module can define its actuator before the environment names a broker.
        connection, cluster = connection_to(self._broker, self._prefix, self._patience), cluster_named(self._cluster)
        with broker_errors():
            async with (
                KafkaSink(connection, cluster, "/deadreckon/actuator") as sink,
                KafkaFeed(connection, cluster, "actuator") as feed,
            ):
                duty = Duty("actuator", feed, sink)
                dispatcher = HandlerDispatcher(duty.feed, sink, self._settings)
                yield lambda: together(dispatcher.run(), duty.keep_beating(lambda: ""))

    def _check_free(self, kind: type[CommandData]) -> None:
        if kind not in COMMAND_TYPES.values():
            raise InvalidInput("", f"{quoted(kind)} is not a command's class, such as api.commands.PodBind")
        if kind is Barrier:
            raise InvalidInput("", "the actuator answers cluster.barrier itself")
        if kind in self._handlers:
            raise InvalidInput("", f"{kind.TYPE} already has a handler, or is ignored")


def _log_failure(serving: asyncio.Task[None]) -> None:
    if not serving.cancelled():
        log.error("the actuator has stopped: %s", serving.exception())
