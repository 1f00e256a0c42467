"""The rows of nodes whose kubelets refuse our pods."""

from dataclasses import dataclass

from deadreckon.schemas.declarations import ConcernSchemas, RowSection


@dataclass(slots=True)
class KubeletRefusalRow:
    """The latest on one node, and keyed by that node."""

    # namespace/name
    pod: str
    failure: str


KUBELET_REFUSALS = RowSection("refusal", "nodes", KubeletRefusalRow)

ADMISSION = ConcernSchemas(rows=(KUBELET_REFUSALS,))
