"""A change to a pod or to the cluster that `why` may advise. Rules draft it; it counts if the pod then fits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.profile import Profile
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.kinds.selectors import NODE_NAME

# What a step weighs. A lower request weighs the percentage given up.
SMALL_STEP, STEP = 40, 60


@dataclass
class Remedy:
    # Copies, to be changed in place.
    pod: PodFact
    node: NodeFact
    # The node as it is, or the one that a new node is modelled on.
    original: NodeFact
    works: Callable[["Remedy"], bool]
    steps: list[str] = field(default_factory=list)
    weight: int = 0
    removed: list[ChargeOwner] = field(default_factory=list)
    reopened: bool = False
    # By kind and key: the facts of objects that would be added.
    objects: dict[tuple[str, str], Json] = field(default_factory=dict)
    # The daemons that a new node would run too.
    residents: list[Profile] = field(default_factory=list)
    # It takes a node that is reserved for something else, so it is never the first advice.
    is_last_resort: bool = False
    # What can be settled only once every other step is known. Each returns whether it could.
    last_steps: list[Callable[["Remedy"], bool]] = field(default_factory=list)

    def step(self, text: str, weight: int = STEP) -> None:
        if text not in self.steps:
            self.steps.append(text)
            self.weight += weight

    def label(self, wanted: Iterable[tuple[str, str, Sequence[str]]]) -> list[str]:
        """Give the node those of the wanted labels that can be named. Returns each as key=value."""
        named = [(key, values[0]) for key, operator, values in wanted if operator == "In" and values]
        labels = [(key, value) for key, value in named if key not in (NODE_NAME, names.HOSTNAME)]
        self.node["labels"].update(labels)
        return [f"{key}={value}" for key, value in labels]
