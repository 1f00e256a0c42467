"""What a concern answers when a pod that has its node is not yet to be bound."""

from typing import NamedTuple

from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.scheduling.writes import Write


class Awaited(NamedTuple):
    # Completes "it waits for ...". For a failure, "its place was given up, because ...".
    reason: Reason
    # KIND/KEY of the objects whose change may end it, besides those that are written.
    objects: tuple[str, ...] = ()
    # They follow from the objects as they are now, and are sent once for each version of an object.
    writes: tuple[Write, ...] = ()
    has_failed: bool = False
