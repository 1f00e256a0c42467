"""The stored verdicts of pre-deployment checks, per namespace, workload and version."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import orjson

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas import limits
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.permits import VERDICTS, Verdict, VerdictsRow
from deadreckon.schemas.kinds.pod import PodFact

VERDICT_EXPIRY = Timer("verdicts", 100)

_UNREPORTED = Verdict("pending")
_MOST_IMAGES = 64


class Recorded(NamedTuple):
    """What became of a report."""

    is_dropped: bool = False
    changed_status: bool = False
    # The verdict that stands in its place, for its higher sequence.
    newer: Verdict | None = None


def _key(namespace: str, workload: str, version: str) -> str:
    # As JSON, because any separator could be part of a name.
    return orjson.dumps((namespace, workload, version)).decode()


def key_of(report: Json) -> str:
    return _key(report["namespace"], report["workload"], report["version"])


def keys_of(fact: PodFact | None) -> list[str]:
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
            for key in keys_of(pod.fact):
                self._pods.setdefault(key, set()).add(pod.uid)

    def of(self, fact: PodFact) -> dict[str, Verdict]:
        """For each check that the pod names."""
        rows = [self._rows[key].checks for key in keys_of(fact) if key in self._rows]
        return {name: next((row[name] for row in rows if name in row), _UNREPORTED) for name in fact["checks"]["names"]}

    def passed(self, pod: PodInfo) -> bool:
        statuses = (verdict.status for verdict in self.of(pod.fact).values())
        return "problem" not in pod.fact["checks"] and all(status == "succeeded" for status in statuses)

    def known_keys(self) -> set[str]:
        """Of the versions that have verdicts or pods."""
        return self._rows.keys() | self._pods.keys()

    def keys_with_pods(self) -> Iterable[str]:
        return self._pods.keys()

    def stored(self, key: str) -> Mapping[str, Verdict]:
        return self._rows[key].checks if key in self._rows else {}

    def pods_of(self, key: str) -> list[PodInfo]:
        return [self._state.pods[uid] for uid in sorted(self._pods.get(key, ()))]

    def images(self, fact: PodFact) -> list[str]:
        """Those with which the pod's version passed."""
        return sorted({image for key in keys_of(fact) if key in self._rows for image in self._rows[key].images})

    def unchecked_images(self, fact: PodFact) -> list[str]:
        passed = self.images(fact)
        return [image for image in fact.get("images", ()) if passed and image not in passed]

    def add_images(self, fact: PodFact) -> None:
        for key in keys_of(fact):
            if row := self._rows.get(key):
                row.images = sorted({*row.images, *fact["images"]})[:_MOST_IMAGES]
                self._rows.touch(key)

    def follow(self, uid: str, before: PodFact | None, after: PodFact | None) -> None:
        for key in keys_of(before):
            self._pods[key].remove(uid)
            if not self._pods[key]:
                del self._pods[key]
                self._keep_for_a_while(key)
        for key in keys_of(after):
            self._pods.setdefault(key, set()).add(uid)
            self._state.timers.cancel(VERDICT_EXPIRY, key)

    def record(self, data: Json) -> Recorded:
        key = key_of(data)
        row = self._rows.get(key) or VerdictsRow()
        before, sequence = row.checks.get(data["check"]), data.get("sequence")
        if before is None and self._is_full(key, row, data["check"]):
            return Recorded(is_dropped=True)
        if before and before.sequence is not None:
            if sequence is not None and sequence < before.sequence:
                return Recorded(is_dropped=True, newer=before)
            sequence = before.sequence if sequence is None else sequence
        row.checks[data["check"]] = Verdict(data["status"], sequence, data.get("message", ""))
        changed_status = before is None or before.status != data["status"]
        # A repeat vouches for no new image: the watcher repeats all of Keptn's verdicts every hour.
        if changed_status and data["status"] == "succeeded":
            row.images = self._images_checked_by(key, data["check"], row)
        self._rows.put(key, row)
        if key not in self._pods:
            self._keep_for_a_while(key)
        return Recorded(changed_status=changed_status)

    def _images_checked_by(self, key: str, check: str, row: VerdictsRow) -> list[str]:
        pods = self.pods_of(key)
        checked = [pod for pod in pods if check in pod.fact["checks"]["names"]]
        if pods and not checked:
            return row.images
        images = {image for pod in checked for image in pod.fact.get("images", ())}
        # Pods of the same version may name other checks, and what those vouched for stands.
        images |= {image for pod in pods for image in pod.fact.get("images", ()) if image in row.images}
        return sorted(images)[:_MOST_IMAGES]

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
