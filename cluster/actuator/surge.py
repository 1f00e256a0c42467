"""Keeps a `room.create` behind the earlier `room.delete`s of its fleet, which wait in other lanes.

A rollout deletes one room and creates the next in the same step, so overtaking would exceed maxSurge for a moment.
A command only ever waits for commands that came before it, so nothing can deadlock.
"""

import asyncio
from typing import Any

from deadreckon.cluster.actuator.delivery import Job, Lane, P


class SurgeOrder:
    def __init__(self) -> None:
        self._deletions: dict[Lane, dict[Job[Any], asyncio.Event]] = {}
        self._ahead: dict[Job[Any], list[asyncio.Event]] = {}

    def queued(self, job: Job[P]) -> None:
        if job.delivery.frees_surge:
            self._deletions.setdefault(job.delivery.frees_surge(job.payload), {})[job] = asyncio.Event()
        elif job.delivery.uses_surge and (deletions := self._deletions.get(job.delivery.uses_surge(job.payload))):
            self._ahead[job] = list(deletions.values())

    async def turn(self, job: Job[P]) -> None:
        for deletion in self._ahead.get(job, ()):
            await deletion.wait()

    def done(self, job: Job[P]) -> None:
        self._ahead.pop(job, None)
        if job.delivery.frees_surge:
            fleet = job.delivery.frees_surge(job.payload)
            self._deletions[fleet].pop(job).set()
            if not self._deletions[fleet]:
                del self._deletions[fleet]
