"""The pods that one workload would end up with: which of its running ones stay, which go, and which are new."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from itertools import count, islice

from deadreckon.core import words
from deadreckon.history.whatif.additions.controllers import AddedWorkload
from deadreckon.history.whatif.additions.daemons import (
    CONDITION_TAINTS,
    controllers_tolerations,
    is_wanted_on,
    node_of,
    pinned,
)
from deadreckon.history.whatif.simulated_pod import SimulatedPod
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.objects import fact_of
from deadreckon.schemas.stored.keys import canonical

RUNTIME_CLASS_NOTE = "The overhead and the node selector of its RuntimeClass are not counted."

_OWNED_THROUGH = {"Deployment": "ReplicaSet", "CronJob": "Job"}
# Labels by which controllers tell their pods' revisions apart, and that `matchLabelKeys` may name.
_REVISION_LABELS = {
    "Deployment": "pod-template-hash",
    "StatefulSet": "controller-revision-hash",
    "DaemonSet": "controller-revision-hash",
}


@dataclass
class WorkloadChange:
    workload: AddedWorkload
    kept: list[SimulatedPod] = field(default_factory=list)
    removed: list[SimulatedPod] = field(default_factory=list)
    new: list[Json] = field(default_factory=list)
    # "new", "replaced", "scaled" or "unchanged"
    change: str = "new"
    notes: list[str] = field(default_factory=list)

    @property
    def running_before(self) -> int:
        return len(self.kept) + len(self.removed)

    @property
    def wanted(self) -> int:
        return len(self.kept) + len(self.new)


class WorkloadRollout:
    def __init__(
        self,
        workload: AddedWorkload,
        running: list[SimulatedPod],
        our_name_for: Callable[[str | None], str],
    ) -> None:
        self._workload, self._running = workload, running
        self._scheduler = our_name_for(str(workload.spec.get("schedulerName")))
        self._notes: dict[str, None] = dict.fromkeys(workload.notes)
        # By revision.
        self._essences: dict[str | None, bytes] = {}

    def plan(self, nodes: Mapping[str, Json], taken_names: Set[str]) -> WorkloadChange:
        """`taken_names` are those of the pods in its namespace."""
        workload, running = self._workload, self._running
        # Even with no replicas, so that a bad template is refused.
        sample = self._pod(workload.name, None)
        current = [each for each in running if self._is_current(each.pod)]
        like = current[0].pod if current else None
        wanted = (len(running) or 1) if workload.replicas is None else workload.replicas
        if workload.kind == "DaemonSet":
            on_node = {node_of(each.pod): each for each in current}
            places = [name for name in sorted(nodes) if is_wanted_on(sample["shape"], nodes[name])]
            kept = [on_node[name] for name in places if name in on_node]
            bare = [name for name in places if name not in on_node]
            new = [self._pod(name, like) for name in islice(self._names(taken_names), len(bare))]
            new = [{**pod, "shape": pinned(pod["shape"], node)} for pod, node in zip(new, bare, strict=True)]
        elif workload.kind in ("StatefulSet", "Pod"):
            by_name = {each.pod["name"]: each for each in current}
            ordinals = range(workload.first_ordinal, workload.first_ordinal + wanted)
            names = [workload.name] if workload.kind == "Pod" else [f"{workload.name}-{n}" for n in ordinals]
            kept = [by_name[name] for name in names if name in by_name]
            new = [self._pod(name, like) for name in names if name not in by_name]
        else:
            # The controller scales down those without a node first, and then the newest.
            kept = sorted(current, key=lambda each: ("node" not in each.pod, each.pod.get("created", 0)))[:wanted]
            new = [self._pod(name, like) for name in islice(self._names(taken_names), wanted - len(kept))]
        staying = set(kept)
        removed = [each for each in running if each not in staying]
        change = "replaced" if len(current) < len(running) else "scaled" if new or removed else "unchanged"
        if change == "replaced":
            self._note_replacement(sample, next(each.pod for each in running if not self._is_current(each.pod)))
        return WorkloadChange(workload, kept, removed, new, change if running else "new", list(self._notes))

    def _names(self, taken: Set[str]) -> Iterator[str]:
        names = (f"{self._workload.name}-new-{n}" for n in count(1))
        return (name for name in names if name not in taken)

    def _note_replacement(self, new: Json, old: Json) -> None:
        before, after = (words.amounts(pod["shape"]["requests"]) or "nothing" for pod in (old, new))
        requests = f" They request {before}, and the new ones {after}." if before != after else ""
        self._notes[f"Its old pods go first, so the surge of a rolling update is not checked.{requests}"] = None

    def _is_current(self, pod: Json) -> bool:
        """Whether it could have come from this template, as far as a history shows."""
        workload, labels = self._workload, pod.get("labels", {})
        revision = labels.get(_REVISION_LABELS.get(workload.kind))
        if revision not in self._essences:
            self._essences[revision] = _essence(self._pod(pod["name"], pod))
        stated = {key: value for key, value in workload.labels.items() if not key.endswith("job-name")}
        return stated.items() <= labels.items() and _essence(pod) == self._essences[revision]

    def _pod(self, name: str, like: Json | None) -> Json:
        """Its fact. `like` is a running pod, whose controller and revision it is to share."""
        workload, labels = self._workload, dict(self._workload.labels)
        if label := _REVISION_LABELS.get(workload.kind):
            labels[label] = like.get("labels", {}).get(label, "added") if like else "added"
        if workload.kind == "StatefulSet":
            labels |= {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": name.split("-")[-1]}
        metadata: Json = {
            "name": name,
            "namespace": workload.namespace,
            "labels": labels,
            "annotations": workload.annotations,
        }
        metadata["uid"] = f"added:{workload}:{name}"
        if workload.kind != "Pod":
            kind = _OWNED_THROUGH.get(workload.kind, workload.kind)
            owner = like["owner"] if like else (kind, workload.name, f"added:{workload}")
            metadata["ownerReferences"] = [dict(zip(("kind", "name", "uid"), owner, strict=True), controller=True)]
        try:
            pod = fact_of("Pod", {"metadata": metadata, "spec": {**workload.spec, "schedulerName": self._scheduler}})
        except BadInput as error:
            raise workload.fault(error.within(workload.template_path) if workload.template_path else error) from None
        if not workload.spec.get("containers"):
            raise workload.fault(f"{workload} has no containers")
        self._admit(pod)
        return pod

    def _admit(self, pod: Json) -> None:
        """What its controller and the API server would add, less what the answer cannot check."""
        workload, shape = self._workload, pod["shape"]
        if workload.kind == "DaemonSet":
            added = controllers_tolerations(bool(workload.spec.get("hostNetwork")))
            shape["tolerations"] = [*shape.get("tolerations", ()), *added]
        if node := pod.pop("node", None):
            pod["shape"] = shape = pinned(shape, node)
        if [pod.pop(key) for key in ("gates", "checks") if key in pod]:
            self._notes["Its scheduling gates and checks are taken to have passed."] = None
        if workload.spec.get("runtimeClassName"):
            self._notes[RUNTIME_CLASS_NOTE] = None


def _essence(pod: Json) -> bytes:
    """What its template decides, without what differs between replicas or is added on admission."""
    shape = {key: value for key, value in pod["shape"].items() if key not in ("claims", "ephemeral")}
    shape["deviceClaims"] = [
        (use.get("template"), "template" in use or use["claim"]) for use in shape.get("deviceClaims", ())
    ]
    shape["tolerations"] = [each for each in shape.get("tolerations", ()) if not each[0].startswith(CONDITION_TAINTS)]
    if pod.get("resident"):
        shape.pop("nodeAffinity", None)
    return canonical([shape, pod.get("image")])
