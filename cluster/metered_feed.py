"""A command feed that counts what passes through it, and notices when its reader stops reading."""

import asyncio

from deadreckon.cluster import metrics
from deadreckon.schemas.commands import Command
from deadreckon.schemas.heartbeats import HEARTBEAT_SECONDS, RoleName
from deadreckon.streams.ports import CommandFeed


class MeteredFeed:
    """Implements streams.ports.CommandFeed."""

    def __init__(self, feed: CommandFeed, role: RoleName) -> None:
        self._feed = feed
        self._open, self._done = metrics.COMMANDS_OPEN.labels(role), metrics.COMMANDS_DONE.labels(role)
        self._clock = asyncio.get_running_loop().time
        # None while the reader waits for commands.
        self._busy_since: float | None = None

    def problem(self) -> str:
        if self._busy_since is None or (seconds := self._clock() - self._busy_since) < HEARTBEAT_SECONDS:
            return ""
        return f"it has taken no command for {seconds:.0f} s, because earlier ones are not done"

    async def next(self) -> list[Command]:
        self._busy_since = None
        commands = await self._feed.next()
        self._busy_since = self._clock()
        self._open.inc(len(commands))
        return commands

    def done(self, command: Command) -> None:
        self._feed.done(command)
        self._open.dec()
        self._done.inc()

    async def since(self, time: int) -> list[Command]:
        return await self._feed.since(time)
