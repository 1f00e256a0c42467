"""The verdicts of each version, and the pods that wait for them."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import orjson

from deadreckon.core.concerns.permits.holds import Holds, is_gated
from deadreckon.core.concerns.permits.verdicts import key_of, keys_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import format_time
from deadreckon.schemas.check_listing import CheckFilter, ChecksPage, CheckState, HeldPod, ReleaseState, VersionChecks
from deadreckon.schemas.concerns.permits import Verdict

_PODS_NAMED = 20


class Listing:
    def __init__(self, state: State, holds: Holds) -> None:
        self._state = state
        self._holds = holds

    def page(self, wanted: CheckFilter, start: str = "", limit: int | None = None) -> ChecksPage:
        state = self._state
        found = list(islice(self._versions(wanted, start), limit and limit + 1))
        reason = "the cluster is in shadow mode" if state.cluster.shadow else state.not_acting_reason()
        return ChecksPage(
            cluster=state.name,
            offset=state.cluster.offset,
            not_acting=str(reason) if reason else None,
            versions=[version for _, version in found[:limit]],
            next=found[limit][0] if limit and len(found) > limit else None,
        )

    def _versions(self, wanted: CheckFilter, start: str) -> Iterator[tuple[str, VersionChecks]]:
        """Each with its key, in the order of those, from `start` on."""
        verdicts = self._holds.verdicts
        keys = verdicts.known_keys()
        if wanted.namespace and wanted.workload and wanted.version:
            keys &= {key_of(wanted.to_json())}
        for key in sorted(key for key in keys if key >= start):
            namespace, workload, version = orjson.loads(key)
            named = (wanted.namespace, namespace), (wanted.workload, workload), (wanted.version, version)
            if any(asked not in (None, found) for asked, found in named):
                continue
            pods = verdicts.pods_of(key)
            # Keptn's spelling of a version is listed beside the pods' own only if it was asked for, or has verdicts.
            is_alias = bool(pods) and all(keys_of(pod.fact)[0] != key for pod in pods)
            if is_alias and not (verdicts.stored(key) or (wanted.workload and wanted.version)):
                continue
            found = self._version(key, [pod for pod in pods if pod.node or pod.awaits_node])
            has_check = wanted.check is None or any(each.check == wanted.check for each in found.checks)
            if has_check and wanted.state in (None, found.state):
                yield key, found

    def _version(self, key: str, pods: list[PodInfo]) -> VersionChecks:
        holds = self._holds
        verdicts: dict[str, Verdict] = dict(holds.verdicts.stored(key))
        held, waiting = [], Counter[str]()
        for pod in pods:
            verdicts |= holds.verdicts.of(pod.fact)
            if holds.holds_back(pod) and not self._is_released(pod):
                held.append(pod)
                waiting.update(holds.with_status(pod, "pending", "failed"))
        namespace, workload, version = orjson.loads(key)
        return VersionChecks(
            namespace=namespace,
            workload=workload,
            version=version,
            state=self._release_state(pods, held),
            checks=[
                CheckState(
                    check=name, status=each.status, sequence=each.sequence, message=each.message, waiting=waiting[name]
                )
                for name, each in sorted(verdicts.items())
            ],
            pods=len(pods),
            held=len(held),
            held_pods=[self._held_pod(pod) for pod in sorted(held, key=lambda pod: pod.fact["name"])[:_PODS_NAMED]],
        )

    def _is_released(self, pod: PodInfo) -> bool:
        """It may still fit nowhere. A gated pod is released once it is seen without the gate."""
        stage = pod.scheduling.stage if pod.scheduling else "gated"
        return self._holds.verdicts.passed(pod) and not is_gated(pod) and stage not in ("reserved", "parked")

    def _is_rejected(self, pod: PodInfo) -> bool:
        has_timed_out = pod.permit is not None and pod.permit.state == "timed-out"
        return has_timed_out or "problem" in pod.fact["checks"] or bool(self._holds.with_status(pod, "failed"))

    def _release_state(self, pods: list[PodInfo], held: list[PodInfo]) -> ReleaseState:
        if not pods:
            return "unused"
        if any(map(self._is_rejected, pods)):
            return "rejected"
        return "released" if not held and all(map(self._holds.verdicts.passed, pods)) else "waiting"

    def _held_pod(self, pod: PodInfo) -> HeldPod:
        permit, scheduling = pod.permit, pod.scheduling
        is_timed = permit is not None and permit.state == "waiting"
        return HeldPod(
            name=pod.fact["name"],
            stage=scheduling.stage if scheduling else "gated",
            message=(scheduling and scheduling.message) or (permit and permit.message) or "",
            deadline=format_time(permit.deadline_at + self._state.cluster.stood_still) if permit and is_timed else None,
        )
