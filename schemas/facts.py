"""A released import path. The code is in `schemas.kinds` and `schemas.stored`."""

from deadreckon.schemas.kinds.budget import BudgetFact
from deadreckon.schemas.kinds.claim import ClaimFact
from deadreckon.schemas.kinds.metadata import DERIVED_UID, ObjectFact
from deadreckon.schemas.kinds.namespace import NamespaceFact
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.kinds.pod_checks import Checks
from deadreckon.schemas.kinds.pod_shape import ShapeFact, Spread, Term
from deadreckon.schemas.kinds.selectors import NODE_NAME, LabelRequirement as Requirement, Selector
from deadreckon.schemas.kinds.volume import VolumeFact
from deadreckon.schemas.stored.entry import Fact

__all__ = [
    "DERIVED_UID",
    "NODE_NAME",
    "BudgetFact",
    "Checks",
    "ClaimFact",
    "Fact",
    "NamespaceFact",
    "NodeFact",
    "ObjectFact",
    "PodFact",
    "Requirement",
    "Selector",
    "ShapeFact",
    "Spread",
    "Term",
    "VolumeFact",
]
