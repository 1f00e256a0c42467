"""What becomes of one pod in a rerun."""

from dataclasses import dataclass, field

from deadreckon.core.kernel.reasons import Reason
from deadreckon.history.whatif.workload import RecordedPod
from deadreckon.schemas.base import Json


@dataclass(eq=False)
class SimulatedPod:
    """One recorded pod in one rerun."""

    recorded_pod: RecordedPod
    pod: Json
    ours: bool
    # When it began to wait for a node. None while it has one.
    waiting_since: int | None = None
    waited: int = 0
    ever_waited: bool = False
    homes: list[str] = field(default_factory=list)
    evictions: int = 0
    # What its owner lost, over all of its moves.
    costs: list[Reason] = field(default_factory=list)
    gone: bool = False
    # Displaced, with no controller to make it again.
    lost: bool = False
    # An added manifest scaled its workload down, or replaced it.
    removed: bool = False
    # It already ran when first seen, on a node that pools take the place of. So its first wait is not one.
    is_carried_over: bool = False
    # Why it has no node.
    message: str = ""
