"""Every use of a private name of Faust, or of its library mode. Both are pinned exactly for the sake of this module.

Each is an `@override`, or goes through a value of Faust's own type, so mypy fails when one is renamed. The rest of the
worker uses the public names that are added here.
"""

import abc
import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import faust
from aiokafka import AIOKafkaConsumer, errors
from faust.stores.base import SerializedStore
from faust.tables import TableManager
from faust.tables.recovery import Recovery
from faust.transport.consumer import ConsumerThread, RecordMap
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, AppT, CollectionT, StoreT
from faust.types.transports import TransportT
from mode.threads import WorkerThread
from mode.utils.queues import FlowControlEvent
from typing_extensions import override

from deadreckon.agents.runtime.fetch_pace import FetchPace

T = TypeVar("T")

# A Faust service logs under its class's module unless told otherwise, and is talkative.
_LOGGER = logging.getLogger("faust")

_CLOSE_SECONDS = 3


class AdaptedApp(faust.App):
    """A Faust app that brings its own Kafka client and table store, and acts ahead of Faust in a rebalance."""

    logger = _LOGGER

    def __init__(self, group: str, **settings: Any) -> None:
        super().__init__(group, Table=_ChangelogTable, TableManager=_TableManager, **settings)

    @abc.abstractmethod
    def create_consumer(self) -> AIOKafkaConsumer:
        """Called on the consumer's thread."""

    @abc.abstractmethod
    def create_store(self, table: CollectionT) -> "ReadOnlyStore": ...

    @abc.abstractmethod
    async def before_revoking(self) -> None: ...

    @abc.abstractmethod
    def before_restoring(self, assigned: set[TP], generation: int) -> None: ...

    async def until_crashed(self) -> None:
        await self._crashed.wait()

    def flush_standby_rows(self) -> None:
        self._recovery.flush_buffers()

    def unrestored(self) -> dict[TP, tuple[int, int]]:
        """The range of offsets that Faust still waits for, in each changelog that it is restoring."""
        recovery = self._recovery
        remaining = +recovery.active_remaining() if recovery.in_recovery else {}
        return {tp: (recovery.active_offsets[tp] + 1, recovery.active_highwaters[tp] + 1) for tp in remaining}

    def count_as_restored(self, tp: TP, start: int, end: int) -> None:
        """Faust notices within 5 s."""
        if self.unrestored().get(tp) == (start, end):
            self._recovery.active_highwaters[tp] = start - 1

    @property
    def _recovery(self) -> Recovery:
        assert isinstance(self.tables, TableManager)
        return self.tables.recovery

    @cached_property
    @override
    def flow_control(self) -> FlowControlEvent:
        return _FlowControl(loop=self.loop)

    @override
    def _new_transport(self) -> TransportT:
        return _Transport(self.conf.broker_consumer, self)

    @override
    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        assert isinstance(self.consumer, Consumer)
        if self.consumer.pace.note(is_rebalancing=True):
            self.consumer.tell_client()
        await self.before_revoking()
        await super()._on_partitions_revoked(revoked)

    @override
    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.before_restoring(assigned, generation_id)
        await super()._on_partitions_assigned(assigned, generation_id)

    @override
    def _on_rebalance_when_stopped(self) -> None:
        """Faust would close the consumer here, from the wrong thread. It is about to be closed anyway."""


def _adapted(app: AppT) -> AdaptedApp:
    assert isinstance(app, AdaptedApp)
    return app


class _FlowControl(FlowControlEvent):
    @override
    def resume(self) -> None:
        """Without emptying the queues: Faust resumes several times in a recovery, and would lose a standby's rows."""
        self._suspend.clear()
        self._resume.set()


class _TableManager(TableManager):
    logger = _LOGGER

    @override
    async def on_start(self) -> None:
        """Without Faust's second of waiting for more tables to be declared."""
        await self._update_channels()
        await self.recovery.start()


class _ChangelogTable(faust.Table[bytes, bytes]):
    logger = _LOGGER

    @override
    def _new_store(self) -> StoreT[bytes, bytes]:
        return _adapted(self.app).create_store(self)


class ReadOnlyStore(SerializedStore[bytes, bytes]):
    """To Faust, a mapping that can only be read."""

    logger = _LOGGER

    @abc.abstractmethod
    def find(self, key: bytes) -> bytes | None: ...

    @abc.abstractmethod
    def scan(self) -> Iterator[tuple[bytes, bytes]]: ...

    @override
    def _get(self, key: bytes) -> bytes | None:
        return self.find(key)

    @override
    def _contains(self, key: bytes) -> bool:
        return self.find(key) is not None

    @override
    def _iteritems(self) -> Iterator[tuple[bytes, bytes]]:
        return self.scan()

    @override
    def _iterkeys(self) -> Iterator[bytes]:
        return (key for key, _ in self.scan())

    @override
    def _itervalues(self) -> Iterator[bytes]:
        return (value for _, value in self.scan())

    @override
    def _size(self) -> int:
        return sum(1 for _ in self.scan())

    @override
    def _set(self, key: bytes, value: bytes | None) -> None:
        _refuse()

    @override
    def _del(self, key: bytes) -> None:
        _refuse()

    @override
    def _clear(self) -> None:
        _refuse()

    @override
    def reset_state(self) -> None:
        _refuse()

    @override
    def backup_partition(self, *_: object, **__: object) -> NoReturn:
        _refuse()

    @override
    def restore_backup(self, *_: object, **__: object) -> NoReturn:
        _refuse()


def _refuse() -> NoReturn:
    raise TypeError("only a checkpoint writes to the tables")


class _DaemonThread(WorkerThread):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Stuck on a broker that is away, it must not keep the process alive.
        self.daemon = True


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = _LOGGER
    Worker = _DaemonThread

    @override
    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        return _adapted(self.app).create_consumer()

    @override
    async def on_thread_stop(self) -> None:
        # Leaving the group comes first, because another worker waits for it.
        await _close_consumer(self)
        await asyncio.wait([asyncio.ensure_future(super().on_thread_stop())], timeout=_CLOSE_SECONDS)


# This and the next are no methods, because to mypy an assignment through `self` would only declare a new attribute.
async def _close_consumer(thread: driver.AIOKafkaConsumerThread) -> None:
    if thread._consumer is not None:
        await asyncio.wait([asyncio.ensure_future(thread._consumer.stop())], timeout=_CLOSE_SECONDS)
        thread._consumer = None


def _has_client(thread: ConsumerThread) -> bool:
    assert isinstance(thread, driver.AIOKafkaConsumerThread)
    return thread._consumer is not None


def _stop_dropping_records(consumer: driver.Consumer) -> None:
    consumer._read_offset = _NeverRead()
    consumer._active_partitions = _ResumedPartitions()


class _ResumedPartitions(set[TP]):
    """aiokafka takes an empty set for every partition, and Faust drops what is then fetched from paused ones."""

    def __bool__(self) -> bool:
        return True


class _NeverRead(defaultdict[TP, int | None]):
    """Faust drops records below the highest offset it has read, even when a topic has started again from zero."""

    @override
    def __getitem__(self, key: TP) -> None:
        return None


class Consumer(driver.Consumer):
    """Faust reads Kafka on a thread with its own event loop. We keep its group membership, assignment and delivery."""

    logger = _LOGGER

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _stop_dropping_records(self)
        # Kept for the supervisor, where Faust would crash with two tracebacks.
        self.refusal: Exception | None = None
        self.pace = FetchPace()

    @property
    def is_connected(self) -> bool:
        return _has_client(self._thread)

    @property
    def client(self) -> AIOKafkaConsumer:
        return self._thread._ensure_consumer()

    async def in_thread(self, work: Coroutine[Any, Any, T]) -> T:
        """Faust's own way in has two workers, and a commit that waits for the broker would hold one."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))

    def tell_client(self, change: Callable[[AIOKafkaConsumer], None] = lambda _: None) -> None:
        """Soon, in order, and on its thread, unless that has ended. The next fetch waits as long as suits it then."""

        def tell() -> None:
            if self.is_connected:
                change(self.client)
                self.pace.apply(self.client)

        with contextlib.suppress(RuntimeError):
            self._thread.thread_loop.call_soon_threadsafe(tell)

    @override
    def _new_consumer_thread(self) -> driver.AIOKafkaConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    @override
    async def _wait_next_records(self, timeout: float) -> tuple[RecordMap | None, set[TP] | None]:
        if self.pace.note(is_rebalancing=self.app.rebalancing or self.app.in_recovery):
            self.tell_client()
        try:
            return await super()._wait_next_records(min(timeout, 2 * self.pace.wait_seconds))
        except errors.TopicAuthorizationFailedError as error:
            self.refusal = error
            await asyncio.sleep(timeout)
            return None, None

    @override
    def on_buffer_full(self, tp: TP) -> None:
        """Let the full queue hold the fetcher. Faust would pause the partition, and be slow to resume it."""

    @override
    async def verify_all_partitions_active(self) -> None:
        """It takes our not acknowledging for a stall."""


class _Transport(driver.Transport):
    Consumer = Consumer
