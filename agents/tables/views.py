"""Typed reads of each table. A list comes a page at a time, from the key `start` on."""

from dataclasses import dataclass

from deadreckon.agents.tables.whole import RowPage, WholeCheckpoint
from deadreckon.schemas.concerns.launches import HOSTS, HostRow
from deadreckon.schemas.concerns.permits import VERDICTS, VerdictsRow
from deadreckon.schemas.fleet_rows import FLEET_ROWS, ROOMS, FleetRow, RoomRow
from deadreckon.schemas.pools.rows import POOLS, PURCHASES, PoolRow, PurchaseRow
from deadreckon.schemas.stored.rows import (
    BY_NODE,
    CLUSTER,
    OBJECTS,
    OFF_NODE,
    ClusterRow,
    NodePodsRow,
    ObjectRow,
    PodRow,
)


@dataclass(frozen=True)
class TableView:
    checkpoint: WholeCheckpoint


class NodesView(TableView):
    def nodes(self, start: str = "") -> RowPage[ObjectRow]:
        """By name."""
        return self.checkpoint.page(OBJECTS["Node"], start)

    def node(self, name: str) -> ObjectRow | None:
        return self.checkpoint.get(OBJECTS["Node"], name)

    def pools(self, start: str = "") -> RowPage[PoolRow]:
        """By name."""
        return self.checkpoint.page(POOLS, start)

    def pool(self, name: str) -> PoolRow | None:
        return self.checkpoint.get(POOLS, name)

    def launches(self, start: str = "") -> RowPage[PurchaseRow]:
        """By launch id, the nodes that are on their way. Prices are in millionths."""
        return self.checkpoint.page(PURCHASES, start)


class PodsView(TableView):
    def off_node(self, start: str = "") -> RowPage[PodRow]:
        """By UID, the pods that wait, are assumed, or have finished. `scheduling` has the stage and the node."""
        return self.checkpoint.page(OFF_NODE, start)

    def bound(self, start: str = "") -> RowPage[NodePodsRow]:
        """By node, the unfinished pods that were seen bound."""
        return self.checkpoint.page(BY_NODE, start)

    def bound_to(self, node: str) -> list[PodRow]:
        row = self.checkpoint.get(BY_NODE, node)
        return row.pods if row else []


class LaunchesView(TableView):
    def hosts(self, start: str = "") -> RowPage[HostRow]:
        """By the name of their node."""
        return self.checkpoint.page(HOSTS, start)

    def host(self, name: str) -> HostRow | None:
        return self.checkpoint.get(HOSTS, name)


class PermitsView(TableView):
    def verdicts(self, start: str = "") -> RowPage[VerdictsRow]:
        """By namespace, workload and version, as a JSON list."""
        return self.checkpoint.page(VERDICTS, start)


class RoomsView(TableView):
    def fleets(self, start: str = "") -> RowPage[FleetRow]:
        return self.checkpoint.page(FLEET_ROWS, start)

    def rooms(self, start: str = "") -> RowPage[RoomRow]:
        return self.checkpoint.page(ROOMS, start)


class RevisionView(TableView):
    def cluster(self) -> ClusterRow:
        """The revision, and the offset and time of the last entry in the checkpoint."""
        row = self.checkpoint.get(CLUSTER, "")
        assert row is not None, "every model has this row"
        return row
