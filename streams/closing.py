"""Closing an aiokafka client in bounded time. This is the one place that touches aiokafka's private attributes.

Left to itself, a producer flushes for as long as the broker is away, a consumer lets the cancellation of its own
tasks escape, and a TLS connection waits for a farewell that the broker does not send.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

_POLITE_SECONDS = 3
_FORCED_SECONDS = 0.5


async def close_client(client: Any) -> None:
    """A producer gets a moment to flush, and a consumer to leave its group."""
    network = client.client if isinstance(client, AIOKafkaProducer) else client._client
    close_network = network.close

    async def hang_up() -> None:
        for connection in list(network._conns.values()):
            if connection._writer:
                connection._writer.transport.abort()
        await close_network()

    network.close = hang_up
    if not await _finishes(client.stop() if hasattr(client, "stop") else client.close(), _POLITE_SECONDS):
        for task in _background_tasks(client):
            if task and not await _finishes(task, 0):
                # The first cancellation only makes it wait for the requests that it has in flight.
                await _finishes(task, _FORCED_SECONDS)
        await _finishes(hang_up(), _FORCED_SECONDS)


def _background_tasks(client: Any) -> list[asyncio.Task[None] | None]:
    if isinstance(client, AIOKafkaProducer):
        return [client._sender.sender_task]
    if isinstance(client, AIOKafkaConsumer) and client._fetcher:
        group = (getattr(client._coordinator, name, None) for name in ("_coordination_task", "_heartbeat_task"))
        return [*group, client._fetcher._fetch_task, *client._fetcher._pending_tasks]
    return []


async def _finishes(work: Awaitable[None], seconds: float) -> bool:
    """Whether it ends well in time. If not, it is cancelled and its failure is dropped."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    await asyncio.wait([task], timeout=seconds)
    return not task.cancel() and not task.cancelled() and not task.exception()
