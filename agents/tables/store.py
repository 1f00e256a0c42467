"""One Faust table's part of the disk. Faust fills it from the changelog, on assignment and while standing by."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from faust.types import TP, CollectionT, EventT, Message
from typing_extensions import override

from deadreckon.agents.runtime.faust_internals import ReadOnlyStore
from deadreckon.agents.tables.disk import Damaged, Disk
from deadreckon.agents.tables.keys import CHECKPOINT_KEY, CHECKPOINT_TABLE, OFFSET_KEY, disk_key

logger = logging.getLogger(__name__)

Changes = Sequence[tuple[bytes, bytes | None]]


class TableStore(ReadOnlyStore):
    def __init__(self, table: CollectionT, disk: Disk) -> None:
        super().__init__("rocksdb://", table.app, table, key_serializer="raw", value_serializer="raw", loop=table.loop)
        self._disk, self._name = disk, table.name
        self.changelog = table.changelog_topic.get_topic_name()

    def read(self, partition: int, key: bytes) -> bytes | None:
        return self._disk.get(partition, disk_key(self._name, key))

    def put(self, partition: int, rows: Changes, offset: int | None = None) -> None:
        rows = rows if offset is None else [*rows, (OFFSET_KEY, b"%d" % offset)]
        self._disk.write(partition, [(disk_key(self._name, key), value) for key, value in rows])

    @override
    def persisted_offset(self, tp: TP) -> int | None:
        offset = self.read(tp.partition, OFFSET_KEY)
        return None if offset is None else int(offset)

    @override
    def apply_changelog_batch(
        self, batch: Iterable[EventT[Any]], to_key: Callable[[Any], bytes], to_value: Callable[[Any], bytes]
    ) -> None:
        changes: defaultdict[int, list[Message]] = defaultdict(list)
        for event in batch:
            changes[event.message.partition].append(event.message)
        for partition, messages in changes.items():
            self._disk.outside_changes[partition] += 1
            try:
                self.put(partition, [(each.key, each.value) for each in messages if each.key], messages[-1].offset)
            except Damaged as error:
                logger.warning("%s", str(error))

    @override
    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        """Drop a database that is ahead of its changelog: it was made from another Kafka, or a deleted topic."""
        ours = [tp for tp in newly_assigned if tp.topic == self.changelog]
        if used := {tp: offset for tp in ours if (offset := self.persisted_offset(tp)) is not None}:
            for tp, end in (await self.app.consumer.highwaters(*used)).items():
                if used[tp] >= end:
                    logger.warning("%s is ahead of %s; dropping it", self._disk.path(tp.partition), tp.topic)
                    self._discard(tp.partition)

    def _discard(self, partition: int) -> None:
        """Its checkpoint stays until the changelog gives another: it has each cluster's policy, mode and pause."""
        key = disk_key(CHECKPOINT_TABLE, CHECKPOINT_KEY)
        checkpoint = self._disk.get(partition, key)
        self._disk.discard(partition)
        self._disk.write(partition, [(key, checkpoint)])

    @override
    def find(self, key: bytes) -> bytes | None:
        return next(filter(None, (self.read(partition, key) for partition in self._disk.partitions)), None)

    @override
    def scan(self) -> Iterator[tuple[bytes, bytes]]:
        prefix = disk_key(self._name, b"")
        for partition in self._disk.partitions:
            for stored, value in self._disk.items(partition, prefix):
                if (key := stored.removeprefix(prefix)) != OFFSET_KEY:
                    yield key, value
