"""The stored verdicts of pre-deployment checks, per namespace, workload and version."""

import orjson

from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas import limits
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.permits import VERDICTS, Verdict, VerdictsRow
from deadreckon.schemas.kinds.pod import PodFact

VERDICT_EXPIRY = Timer("verdicts", 100)

_UNREPORTED = Verdict("pending")


def _key(namespace: str, workload: str, version: str) -> str:
    # As JSON, because any separator could be part of a name.
    return orjson.dumps((namespace, workload, version)).decode()


def _keys(fact: PodFact | None) -> list[str]:
    """Where the pod's verdicts are, best first. Keptn lower-cases both names, and turns a workload's _ into -."""
    if fact is None or (checks := fact.get("checks")) is None:
        return []
    exact = _key(fact["namespace"], checks["workload"], checks["version"])
    lowered = _key(fact["namespace"], checks["workload"].lower().replace("_", "-"), checks["version"].lower())
    return [exact, lowered] if "keptn" in checks and lowered != exact else [exact]


class Verdicts:
    def __init__(self, state: State) -> None:
        self._state = state
        self._rows = state.store.table(VERDICTS)
        self._pods: dict[str, set[str]] = {}
        for pod in state.pods.values():
            for key in _keys(pod.fact):
                self._pods.setdefault(key, set()).add(pod.uid)

    def of(self, fact: PodFact) -> dict[str, Verdict]:
        """For each check that the pod names."""
        rows = [self._rows[key].checks for key in _keys(fact) if key in self._rows]
        return {name: next((row[name] for row in rows if name in row), _UNREPORTED) for name in fact["checks"]["names"]}

    def follow(self, uid: str, before: PodFact | None, after: PodFact | None) -> None:
        for key in _keys(before):
            self._pods[key].remove(uid)
            if not self._pods[key]:
                del self._pods[key]
                self._keep_for_a_while(key)
        for key in _keys(after):
            self._pods.setdefault(key, set()).add(uid)
            self._state.timers.cancel(VERDICT_EXPIRY, key)

    def record(self, data: Json) -> list[str]:
        """Returns the pods of that version, if the check's status changed."""
        key = _key(data["namespace"], data["workload"], data["version"])
        row = self._rows.get(key) or VerdictsRow()
        before, sequence = row.checks.get(data["check"]), data.get("sequence")
        if before is None and self._is_full(key, row, data["check"]):
            return []
        if before and before.sequence is not None:
            if sequence is not None and sequence < before.sequence:
                return []
            sequence = before.sequence if sequence is None else sequence
        row.checks[data["check"]] = Verdict(data["status"], sequence, data.get("message", ""))
        self._rows.put(key, row)
        if key not in self._pods:
            self._keep_for_a_while(key)
        return [] if before and before.status == data["status"] else sorted(self._pods.get(key, ()))

    def _is_full(self, key: str, row: VerdictsRow, check: str) -> bool:
        """Never for a check that a pod waits for, so that others cannot crowd it out."""
        if not self._state.logic.bounds_work or len(row.checks) < limits.VERDICTS.most:
            return False
        return all(check not in self._state.pods[uid].fact["checks"]["names"] for uid in self._pods.get(key, ()))

    def _keep_for_a_while(self, key: str) -> None:
        state = self._state
        if key in self._rows:
            state.timers.set(VERDICT_EXPIRY, key, state.now + span(state.policy.permits.retention_seconds))

    def expire(self, key: str) -> None:
        self._rows.drop(key)
