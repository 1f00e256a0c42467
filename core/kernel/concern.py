from deadreckon.core.inventory.lists import EndedList
from deadreckon.core.inventory.pods import Pod
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact


class Concern:
    """What the modeler tells launches, permits, rooms and consolidation. They change rows here, and send nothing."""

    def pod_changed(self, pod: Pod, before: PodFact | None) -> None:
        pass

    def pod_ended(self, pod: Pod) -> None:
        pass

    def pod_came_and_went(self, pod: Pod, node: str) -> None:
        """We knew it unbound, and next hear of its end. In between it may have run on this node."""

    def node_changed(self, name: str, before: NodeFact | None) -> None:
        """The node is gone if the state no longer has it."""

    def list_ended(self, ended: EndedList) -> None:
        pass

    def policy_changed(self) -> None:
        pass

    def start_over(self) -> None:
        """The mode or the logic changed: what we think we sent may not have been, so look at everything again."""
