"""A node whose kubelet has just refused one of our pods is offered last.

A refused pod takes no space, so its node stays the emptiest, and would otherwise be given every replacement.
"""

from collections.abc import Callable, Mapping

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.concerns.admission import ADMISSION, KUBELET_REFUSALS, KubeletRefusalRow
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact

REFUSAL = Timer("refusal", 48)

_REFUSED = Reason("KubeletRefused", "its kubelet refused {pod} ({failure})")

# What the kubelet's admit handlers give as a pod's reason, besides OutOf and a resource's name.
_ADMISSION_FAILURES = frozenset(
    {
        "AppArmor",
        "InitContainerRestartPolicyForbidden",
        "InvalidNodeInfo",
        "NodeAffinity",
        "NodeName",
        "NodePorts",
        "NodeShutdown",
        "PodFeatureUnsupported",
        "PodLevelResourcesNotSupported",
        "PodOSNotSupported",
        "PodOSSelectorNodeLabelDoesNotMatch",
        "SMTAlignmentError",
        "SupplementalGroupsPolicyNotSupported",
        "SysctlForbidden",
        "TaintToleration",
        "TopologyAffinityError",
        "UnexpectedAdmissionError",
        "UnexpectedPredicateFailureType",
        "UnknownReason",
        "VolumeAttachmentLimitExceeded",
    }
)


def _is_refusal(failure: str, before: PodFact | None) -> bool:
    if failure == "Evicted":
        # A node under pressure refuses new pods with the same word that it ends running ones with.
        return before is not None and "started" not in before
    return failure.startswith("OutOf") or failure in _ADMISSION_FAILURES


def _reason(row: KubeletRefusalRow) -> Reason:
    return _REFUSED.about(pod=row.pod, failure=row.failure)


class Admission(Concern):
    schemas = ADMISSION

    def __init__(self, context: Context) -> None:
        self._state = context.state
        self._rows = context.state.store.table(KUBELET_REFUSALS)
        for node, row in self._rows.items():
            context.state.ledger.set_offered_last(node, _reason(row), True)

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {REFUSAL: self._forget}

    @override
    @skips_plain_pods()
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if "failure" not in pod.fact or (before and "failure" in before):
            return
        state, fact, policy = self._state, pod.fact, self._state.policy.placement
        is_ours = fact["scheduler"] in policy.scheduler_names
        if not (state.logic.heeds_daemons_and_kubelets and is_ours and _is_refusal(fact["failure"], before)):
            return
        # A list also brings pods that failed long ago.
        age = 0 if before else state.cluster.time - fact.get("startedAt", fact.get("created", state.cluster.time))
        left = span(policy.refusal_seconds) - max(age, 0)
        if left > 0 and pod.node in state.nodes and state.now + left >= (state.timers.due_at(REFUSAL, pod.node) or 0):
            self._forget(pod.node)
            row = self._rows.put(pod.node, KubeletRefusalRow(pod.full_name, fact["failure"]))
            state.set_offered_last(pod.node, _reason(row), True)
            state.timers.set(REFUSAL, pod.node, state.now + left)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        if before and (node is None or node["uid"] != before["uid"]):
            self._forget(name)

    def _forget(self, node: str) -> None:
        if row := self._rows.drop(node):
            self._state.timers.cancel(REFUSAL, node)
            self._state.set_offered_last(node, _reason(row), False)

    @override
    def explain_node(self, answer: Answer, name: str) -> None:
        if (until := self._state.timers.due_at(REFUSAL, name)) is not None:
            row, left = self._rows[name], words.duration(max(until - self._state.now, 0))
            answer.facts["refusal"] = {"pod": row.pod, "failure": row.failure}
            answer.add("Kubelet", f"It is offered last for another {left}, because {_reason(row)}.")
