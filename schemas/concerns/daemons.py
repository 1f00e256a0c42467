"""The rows of DaemonSet pods that wait for their node."""

from dataclasses import dataclass

from deadreckon.schemas.declarations import ConcernSchemas, RowSection


@dataclass(slots=True)
class PendingDaemonRow:
    """Keyed by the pod's UID."""

    node: str
    since_at: int
    is_charged: bool = False


PENDING_DAEMONS = RowSection("daemon", "pods", PendingDaemonRow)

DAEMONS = ConcernSchemas(rows=(PENDING_DAEMONS,))
