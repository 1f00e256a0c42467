"""`cluster.barrier`: tells a model that has lost its history what the commands before the loss have done."""

import asyncio
from collections.abc import Awaitable, Callable

import orjson

from deadreckon.cluster.actuator.calls import CallRefused, Unsettled
from deadreckon.cluster.actuator.notices import Outcome
from deadreckon.cluster.payloads import PayloadReader
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.commands import Barrier, Command
from deadreckon.schemas.fleet_commands import RoomAllocate
from deadreckon.schemas.room_events import Allocation
from deadreckon.streams.limits import ENVELOPE_BYTES
from deadreckon.streams.ports import CommandFeed
from deadreckon.streams.retrying import Retry

_RETRY = Retry((CallRefused, Unsettled))
_LISTED = set(Allocation.model_fields)


class Barriers:
    def __init__(
        self,
        feed: CommandFeed,
        until_settled: Callable[[], Awaitable[None]],
        now: Callable[[], int],
        warnings: WarningLog,
        payloads: PayloadReader,
        max_record_bytes: int,
    ) -> None:
        """`until_settled` returns once no earlier command can change anything any more."""
        self._feed = feed
        self._until_settled = until_settled
        self._now = now
        self._warnings = warnings
        self._payloads = payloads
        self._max_record_bytes = max_record_bytes

    async def answer(
        self, command: Command, barrier: Barrier, pods_version: Callable[[], Awaitable[str | None]]
    ) -> Outcome:
        """A list of pods at the version that `pods_version` gives, or a later one, shows all that we have done."""
        # No further back than the epoch, whatever the command says.
        hold = int(min(max(0, barrier.hold_seconds * SECOND), command.time))
        await self._until_settled()
        allocations = await self._allocations_since(command.time - hold)
        while not self._fits(allocations):
            # Leaving one out could give its room away twice. None is made meanwhile, and the oldest run out.
            self._warnings.warn(
                "barrier", f"waiting for some of {len(allocations)} allocations to end, to fit in one event"
            )
            await asyncio.sleep(10)
            allocations = await self._allocations_since(self._now() - hold)
        version = await _RETRY.run(
            pods_version,
            lambda failure: self._warnings.warn("barrier", f"cannot list pods to answer a barrier: {failure}"),
        )
        data = {"barrier": barrier.barrier, "allocations": allocations, "resourceVersion": version}
        return Outcome([{"type": "barrier.reached", "data": data}])

    async def _allocations_since(self, time: int) -> list[Json]:
        allocations: dict[tuple[str, ...], Json] = {}
        for earlier in await self._feed.since(time):
            if earlier.type == RoomAllocate.TYPE and isinstance(given := self._payloads.read(earlier), RoomAllocate):
                allocation = given.model_dump(mode="json", by_alias=True, exclude_none=True, include=_LISTED)
                # A repeated answer may lack the changes.
                allocations.setdefault((given.namespace, given.fleet, given.room, given.request), allocation)
        listed = list(allocations.values())
        if not self._fits(listed):
            # The model then keeps those rooms from backfill until their holds lapse.
            listed = [{field: each[field] for field in each if field != "changes"} for each in listed]
        return listed

    def _fits(self, allocations: list[Json]) -> bool:
        return len(orjson.dumps(allocations)) <= self._max_record_bytes - ENVELOPE_BYTES
