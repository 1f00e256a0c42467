"""Warnings of checks that do not protect what their author means them to."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.concerns.permits.holds import Holds, is_gated
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.schemas import names
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.kinds.pod import PodFact

_NO_GATE = f"it has another scheduler, and lacks the gate {names.CHECKS}"
_GATE_LOST = f"it has another scheduler, and lost the gate {names.CHECKS} while they had not all succeeded"
_NODE_NAMED = "it came with a nodeName, so no scheduler holds it; use a nodeSelector"
_KEPTN_GATES = (
    f"Keptn replaces all scheduling gates with {names.KEPTN_GATE} and later removes all, {names.CHECKS} included. "
    "Only Keptn's own tasks and evaluations hold this pod; make its checks such, or set its schedulerName to {ours}"
)


class CheckWarnings(Listener):
    def __init__(self, context: Context, holds: Holds) -> None:
        self._state, self._assumptions, _ = context
        self._holds = holds

    @override
    @skips_plain_pods()
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        checks = pod.fact.get("checks")
        if checks is None:
            return
        if before is None or checks != before.get("checks"):
            self._review_checks(pod)
            if before is None and self._state.logic.closes_permit_gaps:
                self._review_node(pod)
        elif self._state.logic.closes_permit_gaps and names.CHECKS in before.get("gates", ()):
            self._review_gate(pod)
        if "images" in pod.fact and not pod.finished:
            self._review_images(pod, before)

    def _warn(self, pod: PodInfo, code: str, message: str) -> None:
        if not (pod.finished or self._state.cluster.shadow):
            self._state.warn("Pod", pod.reference(), code, message)

    def _not_enforced(self, pod: PodInfo, cause: str) -> None:
        # One whose checks have passed may have had the gate, and lost it before we first saw it.
        if not (self._assumptions.is_ours(pod) or self._holds.is_cleared(pod)):
            self._warn(pod, "ChecksNotEnforced", f"its checks are not enforced: {cause}")

    def _review_checks(self, pod: PodInfo) -> None:
        state = self._state
        if problem := pod.fact["checks"].get("problem"):
            self._warn(pod, "BadChecks", f"{problem}; the pod is not released")
        elif state.logic.closes_permit_gaps and names.KEPTN_GATE in pod.fact.get("gates", ()):
            self._not_enforced(pod, _KEPTN_GATES.format(ours=state.policy.placement.scheduler_name))
        elif not is_gated(pod):
            self._not_enforced(pod, _NO_GATE)

    def _review_node(self, pod: PodInfo) -> None:
        # One that has started is more likely one that we bound before history was lost.
        is_new = pod.fact["phase"] == "Pending"
        if pod.node and is_new and self._assumptions.is_ours(pod) and not self._holds.is_cleared(pod):
            self._warn(pod, "ChecksNotEnforced", f"its checks are not enforced: {_NODE_NAMED}")

    def _review_gate(self, pod: PodInfo) -> None:
        # We may have removed it ourselves, just before a verdict was taken back.
        if not (is_gated(pod) or pod.terminating or (pod.permit and pod.permit.state == "released")):
            self._not_enforced(pod, _GATE_LOST)

    def _review_images(self, pod: PodInfo, before: PodFact | None) -> None:
        checks, images, verdicts = pod.fact["checks"], pod.fact["images"], self._holds.verdicts
        if (before and before.get("images") == images and before.get("checks") == checks) or not verdicts.passed(pod):
            return
        passed = verdicts.images(pod.fact)
        # The first pod to come after its verdicts, or one that was here before images were journalled.
        if not passed or (before and "checks" in before and "images" not in before):
            verdicts.add_images(pod.fact)
        elif unchecked := verdicts.unchecked_images(pod.fact):
            message = (
                f"{checks['workload']} version {checks['version']} passed its checks with {words.listed(passed)}, and "
                f"this pod runs {words.listed(unchecked)} unchecked; give a new image a new version"
            )
            self._warn(pod, "ImageChanged", message)

    def checks_misspelt(self, data: Json) -> None:
        message = f"its key {quoted(data['key'])} holds no pod; checks are named in {data['meant']}"
        self._state.warn("Pod", data, "ChecksMisspelt", message)

    def checks_misplaced(self, data: Json) -> None:
        kind, name = data["kind"], data["name"]
        message = (
            f"{kind} {name} names the checks {words.listed(data['checks'])} in its own metadata, where they hold no "
            "pod; name them in spec.template.metadata"
        )
        self._state.warn(kind, data, "ChecksMisplaced", message)
        if pod := self._state.pods.by_name.get(f"{data['namespace']}/{data.get('pod')}"):
            self._warn(pod, "ChecksMisplaced", message)
