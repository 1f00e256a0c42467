"""Every use of aiokafka's private names.

aiokafka leaves its attributes untyped, so annotate each object before reaching into it, and use no `getattr`. Then
mypy reports a name that a new version has dropped.
"""

import asyncio
import contextlib
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.client import ConnectionGroup
from aiokafka.cluster import ClusterMetadata
from aiokafka.conn import AIOKafkaConnection, CloseReason, collect_hosts
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.producer.sender import Sender
from aiokafka.protocol.metadata import MetadataRequest

from deadreckon.streams import silence

KafkaClient = AIOKafkaProducer | AIOKafkaConsumer | AIOKafkaAdminClient

# How often a fetcher looks for work unasked. An answer, a seek and a new assignment each wake it at once.
FETCHER_LOOK_MS = 2000

_POLITE_SECONDS = 3
_FORCED_SECONDS = 0.5
# Produce, Fetch, ListOffsets, Metadata, OffsetCommit, OffsetFetch, FindCoordinator, Heartbeat and LeaveGroup.
_ANSWERED_PROMPTLY = frozenset({0, 1, 2, 3, 8, 9, 10, 12, 13})

_avoiding_suspects = ContextVar("avoiding_suspects", default=False)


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


def raise_group_error(consumer: AIOKafkaConsumer) -> None:
    """The coordinator stops at an error until the next poll collects it, and Faust's polls go around that."""
    coordinator: object = consumer._coordinator
    if isinstance(coordinator, GroupCoordinator):
        coordinator.check_errors()


def is_in_group(consumer: AIOKafkaConsumer) -> bool:
    coordinator: object = consumer._coordinator
    assert isinstance(coordinator, GroupCoordinator)
    return coordinator.coordinator_id is not None and coordinator._heartbeat_task is not None


def describe_replicas(producer: AIOKafkaProducer, topic: str, partition: int) -> str:
    """Why a write may be waiting, by the metadata that the producer has now. It asks for newer."""
    network = _network(producer)
    network.force_metadata_update()
    cluster: ClusterMetadata = network.cluster
    if not (known := cluster._partitions.get(topic, {}).get(partition)):
        return "Kafka does not list that partition"
    leader = f"was led by broker {known.leader}" if known.leader >= 0 else "had no leader"
    in_sync = f"{len(known.isr)} of {len(known.replicas)} replicas in sync"
    return f"at the last look partition {partition} {leader}, with {in_sync}"


class Deadlines:
    """Fitted to a client before it starts, so that a silent broker or connection costs it seconds.

    aiokafka keeps a connection on which its caller gave up waiting, opens one connection at a time so that a frozen
    broker blocks the others, asks that broker for metadata as readily as any, and never goes back to the bootstrap
    addresses. It would also have a broker create a missing topic, with the wrong settings.
    """

    def __init__(self, client: KafkaClient) -> None:
        network: AIOKafkaClient = _network(client)
        self.network = network
        self.servers: list[str] = network._bootstrap_servers
        self.plain_bootstrap: Callable[[], Awaitable[None]] = network.bootstrap
        self.plain_connect: Callable[..., Awaitable[Any]] = network._get_conn
        self.plain_update: Callable[[object, object], Awaitable[bool]] = network._metadata_update
        self.connecting: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.traffic: dict[AIOKafkaConnection, silence.Traffic] = {}
        self.next_patrol: asyncio.TimerHandle | None = None
        network.bootstrap = self.bootstrap  # type: ignore[method-assign]
        network.get_random_node = self.choose_node  # type: ignore[method-assign]
        network._get_conn = self.connect  # type: ignore[method-assign]
        network._metadata_update = self.update_metadata  # type: ignore[method-assign]
        network._get_conn_lock_value = contextlib.nullcontext()

    async def bootstrap(self) -> None:
        network: AIOKafkaClient = self.network
        servers = {collect_hosts(server)[0][:2]: server for server in self.servers}
        for address in sorted(servers, key=lambda each: (silence.failed_at(each), random.random())):
            network._bootstrap_servers = [servers[address]]
            with contextlib.suppress(errors.KafkaConnectionError, TimeoutError):
                async with asyncio.timeout(silence.patience_with(address)):
                    return await self.plain_bootstrap()
            silence.note_failure(address)
        raise errors.KafkaConnectionError("no broker answers")

    def addresses(self) -> dict[object, silence.Address]:
        return {broker.nodeId: (broker.host, broker.port) for broker in self.network.cluster.brokers()}

    def choose_node(self) -> object:
        nodes = self.addresses()
        return min(nodes, key=lambda node: (silence.failed_at(nodes[node]), random.random()), default=None)

    async def update_metadata(self, cluster_metadata: object, topics: object) -> bool:
        avoiding = _avoiding_suspects.set(True)
        try:
            if await self.plain_update(cluster_metadata, topics):
                return True
        finally:
            _avoiding_suspects.reset(avoiding)
        if await self.plain_update(cluster_metadata, topics):
            return True
        with contextlib.suppress(errors.KafkaError):
            await self.bootstrap()
            return await self.plain_update(cluster_metadata, topics)
        return False

    async def connect(self, node_id: object, *, group: object = ConnectionGroup.DEFAULT, no_hint: bool = False) -> Any:
        network: AIOKafkaClient = self.network
        connection = network._conns.get((node_id, group))
        if connection in self.traffic and connection.connected() and not _avoiding_suspects.get():
            return connection
        broker = network.cluster.broker_metadata(node_id)
        if broker is None:
            return await self.plain_connect(node_id, group=group)
        address, connection = (broker.host, broker.port), None
        if _avoiding_suspects.get() and silence.is_suspect(address):
            return None
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(silence.patience_with(address)), self.connecting[node_id, group]:
                    connection = await self.plain_connect(node_id, group=group)
        finally:
            # Also when the caller gives up first: the partition may have another leader by now.
            if connection is None:
                silence.note_failure(address)
                network.force_metadata_update()
        if connection and connection not in self.traffic:
            self.traffic[connection] = _adopt(connection)
            self.next_patrol = self.next_patrol or self.schedule_patrol()
        return connection

    def schedule_patrol(self) -> asyncio.TimerHandle:
        """On the beat, so that one wake-up serves all of a loop's clients."""
        loop, period = asyncio.get_running_loop(), silence.PATROL_SECONDS
        return loop.call_at((round(loop.time() / period) + 1) * period, self.patrol)

    def patrol(self) -> None:
        self.traffic = {each: traffic for each, traffic in self.traffic.items() if _keep_if_alive(each, traffic)}
        self.next_patrol = self.schedule_patrol() if self.traffic else None


def _adopt(connection: AIOKafkaConnection) -> silence.Traffic:
    traffic = silence.Traffic((connection.host, connection.port))
    send: Callable[..., Any] = connection.send

    def send_creating_nothing(request: object, expect_response: bool = True) -> Any:
        if isinstance(request, MetadataRequest):
            request._allow_auto_topic_creation = False
        return send(request, expect_response)

    connection.send = send_creating_nothing  # type: ignore[method-assign]
    if reader := connection._reader:
        feed = reader.feed_data

        def hear(data: bytes) -> None:
            traffic.heard = True
            feed(data)

        reader.feed_data = hear  # type: ignore[assignment, method-assign]
    return traffic


def _keep_if_alive(connection: AIOKafkaConnection, traffic: silence.Traffic) -> bool:
    if not (writer := connection._writer):
        return False
    # A broker answers in order, so only the oldest request matters. A step of a SASL login is no request.
    waiting = [request for _, request, _ in connection._requests]
    prompt = bool(waiting) and waiting[0] is not None and waiting[0].API_KEY in _ANSWERED_PROMPTLY
    if not traffic.is_dead(owed=bool(waiting), prompt=prompt, unsent=writer.transport.get_write_buffer_size()):
        return True
    writer.transport.abort()
    connection.close(CloseReason.CONNECTION_TIMEOUT if waiting else CloseReason.IDLE_DROP)
    return False


def set_fetch_wait(consumer: AIOKafkaConsumer, seconds: float) -> None:
    """From the next fetch on."""
    fetcher: Fetcher | None = consumer._fetcher
    if fetcher:
        fetcher._fetch_max_wait_ms = int(seconds * 1000)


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
