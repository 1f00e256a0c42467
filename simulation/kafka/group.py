"""The `Group` port in memory, as one member sees it."""

from collections.abc import Callable, Mapping

from deadreckon.simulation.kafka.log import MemoryLog


class MemoryGroup:
    def __init__(self, log: MemoryLog, committed: dict[str, int], owns: Callable[[], bool] = lambda: True) -> None:
        """The members of a group share `committed`. `owns` says whether the partition is still this member's."""
        self._log, self._committed, self._owns = log, committed, owns

    async def committed(self) -> dict[str, int]:
        await self._log.round_trip()
        return dict(self._committed)

    async def commit(self, positions: Mapping[str, int]) -> bool:
        def land() -> bool:
            if confirmed := self._owns():
                self._committed.update(positions)
            return confirmed

        return await self._log.try_commit(land)
