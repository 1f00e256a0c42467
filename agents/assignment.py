"""The work that this worker's partitions need: an owner for each active one, a check for each standby.

A rebalance takes every partition away and gives most of them back. So `park` stops each owner after a checkpoint, and
`resume` runs it again with its models intact if no other worker can have had the partition in between. An owner that
fails is replaced by a new one, which recovers from the tables.
"""

import asyncio
import gc
import logging
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from faust.types import TP

from deadreckon.agents.consumer import GroupOffsets
from deadreckon.agents.disk import Damaged
from deadreckon.agents.tables import PartitionTables
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.streams.forwarding import Forwarder
from deadreckon.streams.log import Record, Refused
from deadreckon.streams.owner import Deposed, Owner
from deadreckon.streams.relay import Relay
from deadreckon.streams.standby import Standby
from deadreckon.streams.station import Site, Station

logger = logging.getLogger(__name__)

# For a last checkpoint. The other workers wait this long at most.
_PARK_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 30


class Assignment:
    def __init__(self, app: Any, site: Site, forwarder: Forwarder, extra_topics: Sequence[str]) -> None:
        self._app, self._site, self._forwarder = app, site, forwarder
        self._extra_topics = set(extra_topics) - set(site.layout.inputs)
        self.owners: dict[int, Owner] = {}
        self.relays: dict[tuple[str, int], Relay] = {}
        self.actives: set[int] = set()
        self.standbys: set[int] = set()
        self._relayed: set[tuple[str, int]] = set()
        self._generation = -1
        self._owning: dict[int, asyncio.Task[None]] = {}
        self._helping: list[asyncio.Task[None]] = []
        self._assigned = self._running = self._closed = False

    @property
    def ready(self) -> bool:
        return self._running and all(each in self.owners and self.owners[each].ready for each in self.actives)

    async def offer_input(self, record: Record) -> None:
        if record.topic in self._extra_topics:
            reader: Owner | Relay | None = self.relays.get((record.topic, record.partition))
        else:
            reader = self.owners.get(record.partition)
        if reader is not None:
            await reader.inputs.offer(record)

    def offer_entry(self, record: Record) -> None:
        if owner := self.owners.get(record.partition):
            owner.offer_entry(record)

    def assign(self, assigned: set[TP], generation: int) -> None:
        journal = self._site.layout.topic("journal")
        self.actives = {tp.partition for tp in assigned if tp.topic == journal}
        self.standbys = {tp.partition for tp in assigned if tp.topic in self._app.tables.changelog_topics}
        self.standbys -= self.actives
        self._relayed = {(tp.topic, tp.partition) for tp in assigned if tp.topic in self._extra_topics}
        kept = self.actives if generation == self._generation + 1 else set()
        self._generation, self._assigned = generation, True
        self._forget(self.owners.keys() - kept)
        logger.info("serving partitions %s, and standing by for %s", sorted(self.actives), sorted(self.standbys))

    def _forget(self, partitions: set[int]) -> None:
        if [self.owners.pop(partition) for partition in partitions]:
            # A model is full of cycles, and full collections are rare here.
            asyncio.get_running_loop().call_soon(gc.collect)

    def resume(self) -> None:
        if self._running or self._closed or not self._assigned:
            return
        self._running = True
        for partition in self.actives:
            self._owner(partition)
            self._owning[partition] = self._keep_up(f"partition {partition}", partial(self._own, partition))
        for partition in self.standbys:
            self._helping.append(self._keep_up(f"standby {partition}", partial(self._stand_by, partition)))
        for topic, partition in self._relayed:
            self._helping.append(self._keep_up(f"{topic} {partition}", partial(self._relay, topic, partition)))

    async def park(self) -> None:
        self._assigned = self._running = False
        tasks = [*self._owning.values(), *self._helping]
        finishing = []
        for partition, task in self._owning.items():
            if (owner := self.owners.get(partition)) and owner.inputs.flowing:
                owner.stop()
                finishing.append(task)
        for task in tasks:
            if task not in finishing:
                task.cancel()
        try:
            if finishing:
                await asyncio.wait(finishing, timeout=_PARK_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._owning, self._helping, self.relays = {}, [], {}

    async def close(self) -> None:
        self._closed = True
        await self.park()

    def _keep_up(self, what: str, work: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[None]:
        async def keep_up() -> None:
            loop, pause = asyncio.get_running_loop(), 0.25
            while self._running:
                began = loop.time()
                try:
                    await work()
                except* Deposed:
                    logger.info("%s has moved to another worker", what)
                except* (BadInput, Damaged, Refused) as failures:
                    logger.error("%s starts again: %s", what, failures.exceptions[0])
                except* Exception:
                    logger.exception("%s failed, and starts again", what)
                if self._running:
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS) if loop.time() - began < 60 else 0.5
                    await asyncio.sleep(pause)

        return asyncio.create_task(keep_up(), name=what)

    def _station(self, partition: int) -> Station:
        return self._site.station(partition, PartitionTables(self._app, self._site.log, partition))

    def _owner(self, partition: int) -> Owner:
        if partition not in self.owners:
            group = GroupOffsets(self._app.consumer, self._site.layout.inputs, partition)
            self.owners[partition] = Owner(self._station(partition), group, self._forwarder)
        return self.owners[partition]

    async def _own(self, partition: int) -> None:
        try:
            await self._owner(partition).run()
        except BaseException:
            self._forget({partition})
            raise

    async def _relay(self, topic: str, partition: int) -> None:
        group = GroupOffsets(self._app.consumer, [topic], partition)
        self.relays[topic, partition] = relay = Relay(self._site, group, self._forwarder, topic, partition)
        await relay.run()

    async def _stand_by(self, partition: int) -> None:
        standby, tuning = Standby(self._station(partition)), self._site.tuning
        wait = tuning.second_look_after
        while True:
            await asyncio.sleep(wait / SECOND)
            self._app.tables.recovery.flush_buffers()
            await standby.check()
            # Soon at first, while its copy may still be arriving.
            wait = tuning.second_look_after if standby.suspects else min(2 * wait, tuning.standby_check_every)
