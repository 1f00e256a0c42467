"""What the roles need from the log. Kafka provides these in production, memory in the simulation."""

from collections.abc import Sequence
from typing import Protocol

from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command


class EventSink(Protocol):
    """Publishes one cluster's events."""

    async def send(self, events: Sequence[Json]) -> None:
        """Return once every `{type, data}` is durable. Order holds per topic; an outage is waited out."""


class CommandFeed(Protocol):
    """One cluster's commands, in order, at least once. Shadow commands never appear."""

    async def next(self) -> list[Command]:
        """Wait for some commands. Not calling this is the back-pressure."""

    def done(self, command: Command) -> None:
        """Its outcome is durable. After a restart the feed resumes at the oldest command that is not done."""

    async def since(self, time: int) -> list[Command]:
        """The commands published since `time`, read apart from the feed's position."""
