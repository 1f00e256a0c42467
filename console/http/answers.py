"""The decider's answers to one cluster's room requests and verdicts, and its rooms' statuses.

One task follows the commands topic from where it ended on opening, and wakes whoever waits for each answer.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from deadreckon.console.http.watches import RoomWatches
from deadreckon.schemas.commands import Command
from deadreckon.schemas.concerns.permits import CheckReceipt, receipt_key
from deadreckon.streams.connection import Connection, describe
from deadreckon.streams.journal import commands_in
from deadreckon.streams.partitions import Partition, open_cluster
from deadreckon.streams.retrying import Retry

log = logging.getLogger(__name__)

# A room request's namespace, fleet and request; or a verdict's `receipt_key`.
Request = tuple[str, ...]

_ANSWERS = ("room.allocate", "room.unavailable")


def _may_answer(value: bytes) -> bool:
    return b"room.allocate" in value or b"room.unavailable" in value or b"check.receipt" in value


class Answers:
    def __init__(self) -> None:
        self._waiting: dict[Request, set[asyncio.Future[Command]]] = {}
        self.watches = RoomWatches()

    def expect(self, request: Request) -> asyncio.Future[Command]:
        """Call this before the request is sent, or its answer may pass unseen; and `forget` in the end."""
        answer: asyncio.Future[Command] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(request, set()).add(answer)
        return answer

    def forget(self, request: Request, answer: asyncio.Future[Command]) -> None:
        waiters = self._waiting[request]
        waiters.remove(answer)
        if not waiters:
            del self._waiting[request]

    async def follow(self, commands: Partition, cluster: str) -> None:
        lost = False

        async def read_on() -> None:
            if lost:
                with contextlib.suppress(Exception):
                    await commands.refresh()
                # They may have missed a status. Each asks again when it is reopened.
                self.watches.close_all()
            async for batch in commands.batches(commands.end, follow=True):
                for record in batch:
                    value = record.value or b""
                    if (self._waiting and _may_answer(value)) or (self.watches and b"room.status" in value):
                        for command in commands_in(record, cluster):
                            self._deliver(command)

        def warn(error: Exception) -> None:
            nonlocal lost
            lost = True
            log.warning("lost the commands of %s (%s); reading on from their end", cluster, describe(error))

        await Retry((Exception,), first_pause=1, growth=1).run(read_on, warn)

    def _deliver(self, command: Command) -> None:
        data = command.data
        if command.type == "room.status":
            self.watches.deliver(command)
        # "Expired" answers an earlier try with the same key, whose caller has left. This try's answer follows it.
        if command.type in _ANSWERS and data.get("code") != "Expired":
            fleet = data.get("requestedFleet") or data["fleet"]
            self._wake((data["namespace"], fleet, data["request"]), command)
        elif command.type == CheckReceipt.TYPE:
            self._wake(receipt_key(data), command)

    def _wake(self, request: Request, command: Command) -> None:
        for answer in self._waiting.get(request, ()):
            if not answer.done():
                answer.set_result(command)


@contextlib.asynccontextmanager
async def open_answers(connection: Connection, cluster: str) -> AsyncIterator[Answers]:
    async with open_cluster(connection, "commands", cluster) as commands:
        answers = Answers()
        following = asyncio.create_task(answers.follow(commands, cluster))
        try:
            yield answers
        finally:
            following.cancel()
            await asyncio.wait([following])
