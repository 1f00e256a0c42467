"""Applies additions to a rerun, and reports what came of them: nodes at its start, and the rest at its end."""

import math
import re
from collections import Counter, defaultdict
from fractions import Fraction

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.inventory.selectors import matches
from deadreckon.history.whatif.additions.controllers import AddedWorkload, is_pod_of
from deadreckon.history.whatif.additions.daemons import RunningDaemons
from deadreckon.history.whatif.additions.fleets import FleetChange
from deadreckon.history.whatif.additions.manifests import Additions, Fault
from deadreckon.history.whatif.additions.nodes import added_nodes
from deadreckon.history.whatif.additions.objects import AddedObjects
from deadreckon.history.whatif.additions.rollout import WorkloadChange, WorkloadRollout
from deadreckon.history.whatif.rerun import Rerun
from deadreckon.history.whatif.simulated_pod import SimulatedPod
from deadreckon.history.whatif.workload import RecordedPod, Recording
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.kinds.resource_slice import RESOURCE_SLICE
from deadreckon.schemas.objects import fact_of

_MOST_PODS = 50_000
_COUNT_OR_SHARE = re.compile(r"[0-9]{1,9}%?")


def take_pending(rerun: Rerun) -> list[SimulatedPod]:
    """Pods that wait for another scheduler were there before anything added, so both runs place them first."""
    return rerun.pods.take_pending(each for each in rerun.pods.by_uid.values() if not each.pod.get("resident"))


class Applying:
    def __init__(self, additions: Additions, recording: Recording, unchanged: Rerun) -> None:
        """`unchanged` has run to the history's end, and shows which daemons run there."""
        self._additions, self._recording = additions, recording
        daemons = RunningDaemons(unchanged.pods.nodes, (each.pod for each in unchanged.pods.by_uid.values()))
        self._nodes = added_nodes(additions.nodes.values(), recording.nodes, daemons)
        objects = list(additions.objects.values())
        self._objects = AddedObjects(objects, self._nodes, recording.nodes, unchanged.objects)
        self._changes: list[tuple[WorkloadChange | FleetChange, list[SimulatedPod]]] = []
        self._taken: list[SimulatedPod] = []
        self._placed_first: list[Json] = []
        # What brought each pod, or took it away.
        self.causes: dict[RecordedPod, str] = {}

    def at_start(self, rerun: Rerun) -> None:
        self._objects.at_start(rerun)
        for node in self._nodes:
            rerun.pods.observe_node(node.fact)
            for pod in node.daemons:
                arrived = rerun.pods.arrive(RecordedPod(pod, node=pod["node"]))
                self.causes[arrived.recorded_pod] = f"Node {node.fact['name']}"

    def before_end(self, rerun: Rerun) -> None:
        self._objects.at_end(rerun)
        self._taken = take_pending(rerun)

    def at_end(self, rerun: Rerun) -> None:
        self._placed_first = [
            {key: each.pod[key] for key in ("namespace", "name", "node")} for each in self._taken if "node" in each.pod
        ]
        for name, fact in self._additions.namespaces.items():
            known = rerun.state.objects["Namespace"].get(name)
            labels = {**(known.fact["labels"] if known else {}), **fact["labels"], "kubernetes.io/metadata.name": name}
            rerun.agenda.tell("namespace.observed", {**fact, "labels": labels, "version": 0})
        by_namespace: defaultdict[str, dict[str, SimulatedPod]] = defaultdict(dict)
        for each in rerun.pods.by_uid.values():
            by_namespace[each.pod["namespace"]][each.pod["name"]] = each
        for manifest, fault in self._additions.budgets.values():
            pods = [each.pod for each in by_namespace[manifest["metadata"]["namespace"]].values()]
            rerun.agenda.tell("pdb.observed", _budget(manifest, pods, fault))
        rerun.victims.clear()
        arrivals = 0
        for workload in self._additions.workloads.values():
            if workload.declared:
                fleet = FleetChange(workload, rerun)
                arrivals = _within_limit(arrivals + fleet.wanted)
                fleet.declare()
                self._changes.append((fleet, []))
                continue
            if workload.kind == "DaemonSet":
                rerun.agenda.tell("daemonset.observed", _daemon_set(workload, rerun))
            pods_by_name = by_namespace[workload.namespace]
            others = (each for each in pods_by_name.values() if not each.pod["uid"].startswith("added:") or each.homes)
            running = [each for each in others if is_pod_of(workload, each.pod) and "terminating" not in each.pod]
            rollout = WorkloadRollout(workload, running, rerun.pods.our_name_for)
            change = rollout.plan(rerun.pods.nodes, pods_by_name.keys())
            arrivals = _within_limit(arrivals + len(change.new))
            self._changes.append((change, self._carry_out(change, rerun, pods_by_name)))

    def _carry_out(
        self, change: WorkloadChange, rerun: Rerun, pods_by_name: dict[str, SimulatedPod]
    ) -> list[SimulatedPod]:
        """Returns all the pods that the workload then has."""
        cause, pods = str(change.workload), list(change.kept)
        rerun.pods.take_pending(change.kept)
        for each in change.removed:
            rerun.pods.end(pods_by_name.pop(each.pod["name"]))
            each.removed, self.causes[each.recorded_pod] = True, cause
        change.notes += _make_claims(change, rerun)
        for pod in change.new:
            if namesake := pods_by_name.get(pod["name"]):
                if "terminating" not in namesake.pod:
                    raise change.workload.fault(f"{cause} needs the name {quoted(pod['name'])}, which another pod has")
                rerun.pods.end(namesake)
            # Among equal priorities, in the order of the manifests.
            arrived = rerun.pods.arrive(RecordedPod({**pod, "created": rerun.agenda.now + len(self.causes)}))
            pods_by_name[pod["name"]], self.causes[arrived.recorded_pod] = arrived, cause
            pods.append(arrived)
        return pods

    def report(self, rerun: Rerun) -> Json:
        """Once, after the run. It completes `causes`."""
        workloads = [
            _outcome(change, change.settled(self.causes) if isinstance(change, FleetChange) else pods, rerun)
            for change, pods in self._changes
        ]
        uncounted = [f"the pods of {each}, a kind that is not read" for each in self._additions.uncounted]
        if not self._recording.shows_pods:
            uncounted.append("the pods that already run: the source has none, so every node looks empty")
        on_node = Counter(each.pod.get("node") for each in rerun.pods.by_uid.values() if not each.pod.get("resident"))
        return {
            "fits": not uncounted and not any(each["pending"] for each in workloads),
            "notCounted": uncounted,
            "warnings": list(self._recording.notes),
            "otherSchedulers": {"pending": len(self._taken), "placedFirst": self._placed_first},
            "workloads": workloads,
            "nodes": [
                {
                    "name": node.fact["name"],
                    "like": node.like or None,
                    "daemons": [f"{pod['namespace']}/{pod['name']}" for pod in node.daemons],
                    "pods": on_node[node.fact["name"]],
                }
                for node in self._nodes
            ],
            "skipped": dict(sorted(self._additions.skipped.items())),
        }


def _make_claims(change: WorkloadChange, rerun: Rerun) -> list[str]:
    """For its new pods. Returns what the answer has to say about them."""
    workload, unchecked = change.workload, defaultdict[str, dict[str, None]](dict)
    for pod in change.new:
        try:
            rerun.made_claims.make_for(pod, workload.spec, workload.claim_templates)
        except BadInput as error:
            raise workload.fault(f"{workload}: {error}") from None
        for claim, why in rerun.made_claims.drop_unchecked(pod).items():
            unchecked[why][claim] = None
    notes = [f"Volumes are not checked for {words.listed(list(claims))}: {why}." for why, claims in unchecked.items()]
    for name in sorted({name for pod in change.new for name in rerun.made_claims.immediate_classes(pod)}):
        notes.append(
            f"The StorageClass {quoted(name)} binds at once, and the zone that it would choose is not checked."
        )
    are_sold = any(pool.declared.get("devices") for pool in rerun.model.concern(Market).pools.rows.values())
    if workload.spec.get("resourceClaims") and not (are_sold or rerun.objects.of(RESOURCE_SLICE.name)):
        notes.append("The source has no ResourceSlice, so no node has a device. A dump needs `resourceslices`.")
    return notes


def _daemon_set(workload: AddedWorkload, rerun: Rerun) -> Json:
    """Its fact, so that the nodes which are bought from now on run it too."""
    metadata = {"name": workload.name, "namespace": workload.namespace}
    template = {"metadata": {"labels": workload.labels}, "spec": workload.spec}
    try:
        fact = fact_of("DaemonSet", {"metadata": metadata, "spec": {"template": template}})
    except BadInput as error:
        raise workload.fault(error) from None
    return {**fact, "version": rerun.agenda.serial()}


def _within_limit(arrivals: int) -> int:
    if arrivals > _MOST_PODS:
        raise BadInput("--add", f"the workloads come to more than {_MOST_PODS:,} new pods")
    return arrivals


def _outcome(change: WorkloadChange | FleetChange, pods: list[SimulatedPod], rerun: Rerun) -> Json:
    workload = change.workload
    placed = [each for each in pods if "node" in each.pod and not each.gone]
    pending = [each for each in pods if "node" not in each.pod or each.gone]
    held = rerun.state.not_acting_reason()
    untried = (
        f"It is not tried, since the history ends while we are not acting: {held}." if held else "It is not tried."
    )
    reasons = Counter("It is preempted." if each.lost else each.message or untried for each in pending)
    if uncreated := max(change.wanted - len(pods), 0):
        reasons[untried if held else "Its room is not created until the rollout's earlier rooms are ready."] += (
            uncreated
        )
    victims = (victim for each in pods for victim in rerun.victims.get(f"{workload.namespace}/{each.pod['name']}", ()))
    return {
        "kind": workload.kind,
        "namespace": workload.namespace,
        "name": workload.name,
        "change": change.change,
        "runningBefore": change.running_before,
        "wanted": len(pods) + uncreated,
        "fit": len(placed),
        "pending": len(pending) + uncreated,
        "nodes": dict(sorted(Counter(each.pod["node"] for each in placed).items())),
        "preempts": [f"{each.pod['namespace']}/{each.pod['name']}" for each in dict.fromkeys(victims)],
        "whyPending": [{"pods": count, "message": message} for message, count in reasons.most_common()],
        "notes": change.notes,
    }


def _budget(manifest: Json, pods: list[Json], fault: Fault) -> Json:
    """Its fact, with the status that its controller would give it."""
    selector, spec = fact_of("PodDisruptionBudget", manifest)["selector"], manifest.get("spec", {})
    covered = [pod for pod in pods if matches(selector, pod.get("labels", {})) and "terminating" not in pod]
    healthy = sum("ready" in pod for pod in covered)

    def amount(key: str) -> int:
        if not _COUNT_OR_SHARE.fullmatch(text := str(spec.get(key, 0))):
            raise fault(f"spec.{key}: should be a count or a percentage, not {quoted(text)}")
        return math.ceil(Fraction(len(covered) * int(text[:-1]), 100)) if text.endswith("%") else int(text)

    desired = max(len(covered) - amount("maxUnavailable"), 0) if "maxUnavailable" in spec else amount("minAvailable")
    status = {"expectedPods": len(covered), "currentHealthy": healthy, "desiredHealthy": desired}
    status["disruptionsAllowed"] = max(healthy - desired, 0)
    return {**fact_of("PodDisruptionBudget", {**manifest, "status": status}), "version": 0}
