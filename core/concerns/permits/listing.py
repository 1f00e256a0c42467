"""The verdicts of each version, and the pods that wait for them."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import orjson

from deadreckon.core import words
from deadreckon.core.concerns.permits.holds import Holds, is_gated
from deadreckon.core.concerns.permits.near_misses import NearMisses
from deadreckon.core.concerns.permits.verdicts import key_of, keys_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import format_time
from deadreckon.schemas.check_listing import (
    CheckFilter,
    ChecksPage,
    CheckState,
    HeldPod,
    ReleaseState,
    VersionChecks,
    VersionName,
)
from deadreckon.schemas.concerns.permits import Verdict

_PODS_NAMED = 20
_PASSED = "Its checks have succeeded, and it is yet to be released"


def _some(pods: list[PodInfo]) -> str:
    name = pods[0].fact["name"]
    return f"{len(pods):,} pods, such as {name}" if pods[1:] else f"the pod {name}"


class Listing:
    def __init__(self, state: State, holds: Holds) -> None:
        self._state = state
        self._holds = holds

    def page(self, wanted: CheckFilter, start: str = "", limit: int | None = None, now: int = 0) -> ChecksPage:
        """`now` is the clock of a reader of the live journal."""
        state = self._state
        found = list(islice(self._versions(wanted, start), limit and limit + 1))
        reason = "the cluster is in shadow mode" if state.cluster.shadow else state.not_acting_reason()
        if now and state.liveness.overdue(now):
            reason = f"no worker has decided since {format_time(state.cluster.time)}"
        return ChecksPage(
            cluster=state.name,
            offset=state.cluster.offset,
            not_acting=str(reason) if reason else None,
            versions=[version for _, version in found[:limit]],
            similar=self._similar(wanted) or None,
            next=found[limit][0] if limit and len(found) > limit else None,
        )

    def _similar(self, wanted: CheckFilter) -> list[VersionName]:
        verdicts = self._holds.verdicts
        if not (wanted.namespace and wanted.workload and wanted.version) or verdicts.pods_of(key_of(wanted.to_json())):
            return []
        near_misses = NearMisses((*orjson.loads(key), "") for key in verdicts.keys_with_pods())
        found = near_misses.of((wanted.namespace, wanted.workload, wanted.version, ""))
        return [VersionName(namespace=n, workload=w, version=v) for n, w, v, _ in found]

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
            state=self._release_state(pods, held, verdicts),
            checks=[
                CheckState(
                    check=name, status=each.status, sequence=each.sequence, message=each.message, waiting=waiting[name]
                )
                for name, each in sorted(verdicts.items())
            ],
            pods=len(pods),
            held=len(held),
            held_pods=[self._held_pod(pod) for pod in sorted(held, key=lambda pod: pod.fact["name"])[:_PODS_NAMED]],
            warnings=list(self._warnings([pod for pod in pods if not pod.terminating], verdicts)),
        )

    def _warnings(self, pods: list[PodInfo], verdicts: dict[str, Verdict]) -> Iterator[str]:
        holds = self._holds
        pods = sorted((pod for pod in pods if not pod.finished), key=lambda pod: pod.fact["name"])
        passed = [pod for pod in pods if holds.verdicts.passed(pod)]
        if changed := [pod for pod in passed if holds.verdicts.unchecked_images(pod.fact)]:
            fact = changed[0].fact
            yield (
                f"it passed with {words.listed(holds.verdicts.images(fact))}, and "
                f"{words.listed(holds.verdicts.unchecked_images(fact))} is unchecked in {_some(changed)}"
            )
        if loose := [pod for pod in pods if not (holds.verdicts.passed(pod) or holds.holds_back(pod))]:
            is_placed = loose[0].node or loose[0].scheduling
            cause = "has a node already" if is_placed else f"has the scheduler {loose[0].fact['scheduler']} and no gate"
            yield f"its checks have not succeeded, and do not hold {_some(loose)}, which {cause}"
        named = {name for pod in pods for name in pod.fact["checks"]["names"]}
        if pods and (stray := sorted(name for name in verdicts.keys() - named if verdicts[name].status == "failed")):
            yield f"{words.listed(stray)} failed, but no pod names such a check"

    def _is_released(self, pod: PodInfo) -> bool:
        """It may still fit nowhere. A gated pod is released once it is seen without the gate."""
        stage = pod.scheduling.stage if pod.scheduling else "gated"
        return self._holds.verdicts.passed(pod) and not is_gated(pod) and stage not in ("reserved", "parked")

    def _is_rejected(self, pod: PodInfo) -> bool:
        has_timed_out = pod.permit is not None and pod.permit.state == "timed-out"
        return has_timed_out or "problem" in pod.fact["checks"] or bool(self._holds.with_status(pod, "failed"))

    def _release_state(self, pods: list[PodInfo], held: list[PodInfo], verdicts: dict[str, Verdict]) -> ReleaseState:
        if not pods:
            return "rejected" if any(each.status == "failed" for each in verdicts.values()) else "unused"
        if any(map(self._is_rejected, pods)):
            return "rejected"
        return "released" if not held and all(map(self._holds.verdicts.passed, pods)) else "waiting"

    def _held_pod(self, pod: PodInfo) -> HeldPod:
        permit, scheduling = pod.permit, pod.scheduling
        has_passed = self._holds.verdicts.passed(pod)
        is_timed = permit is not None and permit.state == "waiting" and not has_passed
        message = (scheduling and scheduling.message) or (permit and permit.message) or ""
        return HeldPod(
            name=pod.fact["name"],
            stage=scheduling.stage if scheduling else "gated",
            message=_PASSED if has_passed else message,
            deadline=format_time(permit.deadline_at + self._state.cluster.stood_still) if permit and is_timed else None,
        )
