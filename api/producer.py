"""Sending one cluster's events, for a watcher or any other source of them."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Self

from deadreckon.api.background import BackgroundLoop
from deadreckon.api.connecting import cluster_named, connection_to
from deadreckon.api.errors import DeadreckonError, broker_errors
from deadreckon.api.outgoing import Document, events_in, list_of
from deadreckon.console.cli.publishing import send_in_order
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Relist
from deadreckon.streams.journal import extent, read_commands
from deadreckon.streams.sink import KafkaSink

_SOURCE = "/deadreckon/api"


class AsyncProducer:
    """`async with AsyncProducer(broker) as producer`. It creates the topics if they are missing.

    What is left out comes from the DEADRECKON_* environment, as do TLS and SASL. `patience` is how many seconds a call
    tries a broker that does not answer before it raises BrokerUnreachable; `math.inf` is for ever.
    """

    def __init__(
        self,
        broker: str | None = None,
        *,
        cluster: str | None = None,
        prefix: str | None = None,
        patience: float | None = None,
    ) -> None:
        self._connection = connection_to(broker, prefix, patience)
        self.cluster = cluster_named(cluster)
        self._sink: KafkaSink | None = None
        self._stack = contextlib.AsyncExitStack()
        self._follower: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        with broker_errors():
            async with contextlib.AsyncExitStack() as stack:
                sink = await stack.enter_async_context(KafkaSink(self._connection, self.cluster, _SOURCE))
                _, self._first_command = await extent(self._connection, self.cluster, "commands")
                self._sink, self._stack = sink, stack.pop_all()
        self._relist = asyncio.Event()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._sink, follower, self._follower = None, self._follower, None
        async with self._stack:
            if follower:
                follower.cancel()
                await asyncio.gather(follower, return_exceptions=True)

    async def send(self, *documents: Document) -> None:
        """Events, watch events or Kubernetes objects. None is sent unless all are valid. Returns once Kafka has them.

        After BrokerUnreachable some may have arrived; sending them again is harmless. A watch's ERROR event raises
        WatchFailed.
        """
        await self._send(events_in(documents, self.cluster))

    async def send_list(
        self, kind: str, objects: Iterable[Document], *, resource_version: str = "", heartbeats: bool = False
    ) -> None:
        """All the objects of one kind, such as "Pod". The model forgets those that are not among them.

        With `heartbeats`, you promise a `watcher.heartbeat` every 10 s, and the model stops acting if they cease.
        """
        await self._send(list_of(kind, objects, resource_version, self.cluster, heartbeats))

    async def wait_for_relist(self, timeout: float) -> bool:
        """Whether the model has asked for new lists since this last returned True, or does within `timeout` seconds.

        It asks after it has lost its history, and does not act until the lists come.
        """
        self._open_sink()
        self._follower = self._follower or asyncio.create_task(self._follow())
        asked = asyncio.create_task(self._relist.wait())
        try:
            await asyncio.wait([asked, self._follower], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            asked.cancel()
        if self._follower.done():
            failed, self._follower = self._follower, None
            failed.result()
        is_asked = self._relist.is_set()
        self._relist.clear()
        return is_asked

    async def _follow(self) -> None:
        with broker_errors():
            # The model repeats its request, so a second follower may skip to the end.
            start, self._first_command = self._first_command, -1
            first, end = await extent(self._connection, self.cluster, "commands")
            commands = read_commands(
                self._connection, self.cluster, start=start if start >= first else end, follow=True
            )
            async with contextlib.aclosing(commands):
                async for command in commands:
                    if command.type == Relist.TYPE:
                        self._relist.set()

    async def _send(self, events: list[Json]) -> None:
        with broker_errors():
            await send_in_order(self._open_sink(), events)

    def _open_sink(self) -> KafkaSink:
        if self._sink is None:
            raise DeadreckonError("the producer is not open; use it inside its `with` block")
        return self._sink


class Producer:
    """`with Producer(broker) as producer`: an AsyncProducer whose calls block. Any thread may make them."""

    def __init__(
        self,
        broker: str | None = None,
        *,
        cluster: str | None = None,
        prefix: str | None = None,
        patience: float | None = None,
    ) -> None:
        self._producer = AsyncProducer(broker, cluster=cluster, prefix=prefix, patience=patience)
        self.cluster = self._producer.cluster
        self._loop = BackgroundLoop()

    def __enter__(self) -> Self:
        self._loop.enter(self._producer)
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.close()

    def send(self, *documents: Document) -> None:
        """As `AsyncProducer.send`."""
        self._loop.run(self._producer.send(*documents))

    def send_list(
        self, kind: str, objects: Iterable[Document], *, resource_version: str = "", heartbeats: bool = False
    ) -> None:
        """As `AsyncProducer.send_list`."""
        self._loop.run(
            self._producer.send_list(kind, list(objects), resource_version=resource_version, heartbeats=heartbeats)
        )

    def wait_for_relist(self, timeout: float) -> bool:
        """As `AsyncProducer.wait_for_relist`."""
        return self._loop.run(self._producer.wait_for_relist(timeout))
