"""Every use of aiokafka's private names.

aiokafka leaves its attributes untyped, so annotate each object before reaching into it, and use no `getattr`. Then
mypy reports a name that a new version has dropped.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.producer.sender import Sender

KafkaClient = AIOKafkaProducer | AIOKafkaConsumer | AIOKafkaAdminClient

_POLITE_SECONDS = 3
_FORCED_SECONDS = 0.5


class CancellableConsumer(AIOKafkaConsumer):
    """aiokafka sends a commit in a shielded task. Once the commit is cancelled, nobody collects that task's failure."""

    async def start(self) -> None:
        await super().start()  # type: ignore[no-untyped-call]
        _drop_failures_of_cancelled_commits(self)

    async def commit(self, offsets: object = None) -> None:
        # In a task that stays cancelled. The caller's own does not, if it was a timeout that cancelled it.
        await asyncio.create_task(super().commit(offsets))  # type: ignore[no-untyped-call]


def _drop_failures_of_cancelled_commits(consumer: AIOKafkaConsumer) -> None:
    coordinator: object = consumer._coordinator
    assert isinstance(coordinator, GroupCoordinator)
    send: Callable[..., Awaitable[None]] = coordinator._do_commit_offsets

    async def send_for(caller: asyncio.Task[object] | None, *arguments: object) -> None:
        try:
            await send(*arguments)
        except errors.KafkaError:
            if not (caller and caller.cancelling()):
                raise

    def send_for_this_task(assignment: object, offsets: object) -> Awaitable[None]:
        return send_for(asyncio.current_task(), assignment, offsets)

    coordinator._do_commit_offsets = send_for_this_task  # type: ignore[assignment]


def track_topics(consumer: AIOKafkaConsumer, topics: Iterable[str]) -> None:
    """Have their metadata fetched. Otherwise the first request about each fails inside aiokafka, and waits 100 ms."""
    for topic in topics:
        _network(consumer).add_topic(topic)


def knows_a_broker(client: KafkaClient) -> bool:
    return bool(_network(client).cluster.brokers())


async def close_client(client: KafkaClient) -> None:
    """Close it in bounded time. A producer gets a moment to flush, and a consumer to leave its group.

    Left to itself, a producer flushes for as long as the broker is away, a consumer lets the cancellation of its own
    tasks escape, and a TLS connection waits for a farewell that the broker does not send.
    """
    network = _network(client)
    close_network: Callable[[], Awaitable[None]] = network.close

    async def hang_up() -> None:
        connections: list[AIOKafkaConnection] = list(network._conns.values())
        for connection in connections:
            if connection._writer:
                connection._writer.transport.abort()
        await close_network()

    network.close = hang_up  # type: ignore[method-assign]
    stop: Callable[[], Awaitable[None]] = client.close if isinstance(client, AIOKafkaAdminClient) else client.stop
    if not await _finishes(stop(), _POLITE_SECONDS):
        for task in _background_tasks(client):
            if task and not await _finishes(task, 0):
                # The first cancellation only makes it wait for the requests that it has in flight.
                await _finishes(task, _FORCED_SECONDS)
        await _finishes(hang_up(), _FORCED_SECONDS)


def _network(client: KafkaClient) -> AIOKafkaClient:
    network: AIOKafkaClient = client.client if isinstance(client, AIOKafkaProducer) else client._client
    return network


def _background_tasks(client: KafkaClient) -> list[asyncio.Task[None] | None]:
    if isinstance(client, AIOKafkaProducer):
        sender: Sender = client._sender
        return [sender.sender_task]
    tasks: list[asyncio.Task[None] | None] = []
    if isinstance(client, AIOKafkaConsumer) and client._fetcher:
        coordinator: object = client._coordinator
        if isinstance(coordinator, GroupCoordinator):
            tasks += [coordinator._coordination_task, coordinator._heartbeat_task]
        fetcher: Fetcher = client._fetcher
        tasks += [fetcher._fetch_task, *fetcher._pending_tasks]
    return tasks


async def _finishes(work: Awaitable[None], seconds: float) -> bool:
    """Whether it ends well in time. If not, it is cancelled and its failure is dropped."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    await asyncio.wait([task], timeout=seconds)
    return not task.cancel() and not task.cancelled() and not task.exception()
