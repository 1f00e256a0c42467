"""A released import path. The code is in `schemas.stored` and `schemas.concerns`."""

from deadreckon.schemas.concerns.consolidation import ConsolidationRow, DrainRow, DryPlanRow, MoveRow, PassOrderRow
from deadreckon.schemas.concerns.launches import Holder, HostRow
from deadreckon.schemas.concerns.permits import Permit, Verdict, VerdictsRow
from deadreckon.schemas.declarations import ChunkRow
from deadreckon.schemas.fleet_rows import FleetRow, RoomDrain, RoomRow, RoomState
from deadreckon.schemas.stored.rows import (
    ROWS,
    SECTIONS,
    TABLES,
    ClusterRow,
    LineRow,
    ListState,
    NodePodsRow,
    NoticeRow,
    ObjectRow,
    PodRow,
    RowKey,
    Scheduling,
    Stage,
    TimerRow,
    decode_row,
    encode_row,
)

__all__ = [
    "ROWS",
    "SECTIONS",
    "TABLES",
    "ChunkRow",
    "ClusterRow",
    "ConsolidationRow",
    "DrainRow",
    "DryPlanRow",
    "FleetRow",
    "Holder",
    "HostRow",
    "LineRow",
    "ListState",
    "MoveRow",
    "NodePodsRow",
    "NoticeRow",
    "ObjectRow",
    "PassOrderRow",
    "Permit",
    "PodRow",
    "RoomDrain",
    "RoomRow",
    "RoomState",
    "RowKey",
    "Scheduling",
    "Stage",
    "TimerRow",
    "Verdict",
    "VerdictsRow",
    "decode_row",
    "encode_row",
]
