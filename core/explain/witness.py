"""Keeps the verdict on one pod's bind by another scheduler, from the moment of a replay at which it was seen."""

from typing_extensions import override

from deadreckon.core.explain.agreement import Agreement, is_anothers, judge
from deadreckon.core.explain.evidence import Evidence
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.model import Model


class Witness(Listener):
    def __init__(self, full_name: str, evidence: Evidence) -> None:
        self._full_name, self._evidence = full_name, evidence
        self.verdict: tuple[str, Agreement] | None = None

    def follow(self, model: Model) -> None:
        self._model = model
        model.parts.concerns.set_onlookers(self)

    @override
    def pod_landing(self, pod: PodInfo, node: str) -> None:
        if pod.full_name != self._full_name:
            return
        context, bind = self._model.parts.context, self._evidence.bind_of(pod.uid)
        if is_anothers(context, pod, sent := bind.command if bind and bind.was_sent else None):
            self.verdict = pod.uid, judge(context, pod, node, sent)

    def verdict_on(self, uid: str) -> Agreement | None:
        return self.verdict[1] if self.verdict and self.verdict[0] == uid else None
