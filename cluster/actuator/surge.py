"""Keeps a `room.create` behind the earlier `room.delete`s of its fleet, which wait in other lanes.

A rollout deletes one room and creates the next in the same step, so overtaking would exceed maxSurge for a moment.
A command only ever waits for commands that came before it, so nothing can deadlock.
"""

import asyncio

from deadreckon.schemas.commands import Command


def _fleet(command: Command) -> str:
    return f"{command.data.get('namespace')}/{command.data.get('fleet')}"


class SurgeOrder:
    def __init__(self) -> None:
        # Commands are told apart by identity, because one that comes twice has the same id.
        self._deletions: dict[str, dict[int, asyncio.Event]] = {}
        self._ahead: dict[int, list[asyncio.Event]] = {}

    def queued(self, command: Command) -> None:
        if command.type == "room.delete":
            self._deletions.setdefault(_fleet(command), {}).setdefault(id(command), asyncio.Event())
        elif command.type == "room.create" and (deletions := self._deletions.get(_fleet(command))):
            self._ahead.setdefault(id(command), list(deletions.values()))

    async def turn(self, command: Command) -> None:
        for deletion in self._ahead.get(id(command), ()):
            await deletion.wait()

    def done(self, command: Command) -> None:
        self._ahead.pop(id(command), None)
        if command.type == "room.delete" and id(command) in (deletions := self._deletions.get(_fleet(command), {})):
            deletions.pop(id(command)).set()
            if not deletions:
                del self._deletions[_fleet(command)]
