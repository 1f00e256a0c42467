"""Pods. Their spec, shape and checks have a file each beside this one."""

from typing import Annotated, NotRequired

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, parse_time
from deadreckon.schemas.kinds.images import image_key
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import Condition, ObjectFact, identity_of
from deadreckon.schemas.kinds.pod_checks import Checks, annotated_checks_of, checks_of, images_of
from deadreckon.schemas.kinds.pod_containers import ContainerFact, containers_of, drop_container_states
from deadreckon.schemas.kinds.pod_devices import without_devices
from deadreckon.schemas.kinds.pod_disruption import DisruptionFact, disruption_of
from deadreckon.schemas.kinds.pod_gang import SPEC_FIELDS, membership_of, run_seconds_of, stray_topology_of
from deadreckon.schemas.kinds.pod_ports import player_ports_of
from deadreckon.schemas.kinds.pod_shape import ShapeFact, shape_of
from deadreckon.schemas.kinds.pod_spec import Pod
from deadreckon.schemas.stored.fields import Since

_LONGEST_REASON = 128
_LONGEST_GRACE = 10**8
_MOST_OTHER_IMAGES = 15


class PodFact(ObjectFact):
    namespace: str
    scheduler: str
    phase: str
    shape: ShapeFact
    labels: NotRequired[dict[str, str]]
    node: NotRequired[str]
    created: NotRequired[int]
    ready: NotRequired[bool]
    started: NotRequired[bool]
    terminating: NotRequired[bool]
    # kind, name, uid of its controller
    owner: NotRequired[tuple[str, str, str]]
    # A DaemonSet or mirror pod: it belongs to its node, and neither moves nor needs a VM.
    resident: NotRequired[bool]
    protected: NotRequired[bool]
    gates: NotRequired[list[str]]
    checks: NotRequired[Checks]
    # Where labels name checks too: `checks` as older logics read it, and empty if they read none.
    annotatedChecks: NotRequired[Annotated[Json, Since(5)]]
    # Only of a pod with checks.
    images: NotRequired[Annotated[list[str], Since(5)]]
    graceSeconds: NotRequired[int]
    image: NotRequired[str]
    # The `image_key` of each further container and init container.
    otherImages: NotRequired[Annotated[list[int], Since(6)]]
    # name, host port, protocol; only for a room
    playerPorts: NotRequired[list[tuple[str, int, str]]]
    startedAt: NotRequired[Annotated[int, Since(3)]]
    # The status's reason of a pod that failed, such as OutOfcpu.
    failure: NotRequired[Annotated[str, Since(3)]]
    disruption: NotRequired[Annotated[DisruptionFact, Since(3)]]
    # Only for a room, and only while one of them waits or has exited.
    containers: NotRequired[Annotated[list[ContainerFact], Since(5)]]
    # Its scheduler has said that it fits no node.
    unschedulable: NotRequired[Annotated[bool, Since(6)]]
    # A topology annotation of a pod that is in no group.
    strayTopology: NotRequired[Annotated[str, Since(6)]]


def _fact(pod: Pod, raw: Json) -> PodFact:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    namespace = metadata.namespace or "default"
    identity = identity_of(metadata, namespace)
    fact: PodFact = {
        "name": identity["name"],
        "uid": identity["uid"],
        "version": identity["version"],
        "namespace": namespace,
        "scheduler": spec.scheduler_name or "default-scheduler",
        "phase": status.phase or "Pending",
        "shape": shape_of(pod, namespace),
    }
    if metadata.labels:
        fact["labels"] = dict(sorted(metadata.labels.items()))
    if spec.node_name:
        fact["node"] = spec.node_name
    if metadata.creation_timestamp:
        fact["created"] = parse_time(metadata.creation_timestamp)
    if any(condition.type == "Ready" and condition.holds for condition in status.conditions):
        fact["ready"] = True
    if not spec.node_name and any(_says_unschedulable(condition) for condition in status.conditions):
        fact["unschedulable"] = True
    if status.start_time or status.phase == "Running":
        fact["started"] = True
    if status.start_time:
        fact["startedAt"] = parse_time(status.start_time)
    if status.phase == "Failed" and status.reason:
        fact["failure"] = status.reason[:_LONGEST_REASON]
    if disruption := disruption_of(pod):
        fact["disruption"] = disruption
    if metadata.deletion_timestamp:
        fact["terminating"] = True
    for owner in metadata.owner_references:
        if owner.controller:
            fact["owner"] = (owner.kind, owner.name, owner.uid or f"{namespace}/{owner.kind}/{owner.name}")
    if names.MIRROR_POD in metadata.annotations or fact.get("owner", ("",))[0] in ("DaemonSet", "Node"):
        fact["resident"] = True
    if metadata.annotations.get(names.DO_NOT_DISRUPT) == "true":
        fact["protected"] = True
    if spec.scheduling_gates:
        fact["gates"] = [gate.name for gate in spec.scheduling_gates]
    if checks := checks_of(pod, raw):
        fact["checks"], fact["images"] = checks, images_of(pod)
        if ("keptn" in checks or names.CHECKS in metadata.labels) and (
            annotated := annotated_checks_of(pod, raw)
        ) != checks:
            fact["annotatedChecks"] = dict(annotated or {})
    if grace := max(spec.termination_grace_period_seconds, metadata.deletion_grace_period_seconds or 0, 0):
        fact["graceSeconds"] = min(grace, _LONGEST_GRACE)
    if spec.containers and spec.containers[0].image:
        fact["image"] = spec.containers[0].image
        if others := (*spec.containers[1:], *spec.init_containers)[:_MOST_OTHER_IMAGES]:
            fact["otherImages"] = [image_key(container.image) for container in others]
    if names.FLEET in metadata.labels:
        fact["playerPorts"] = player_ports_of(pod)
        if containers := containers_of(pod):
            fact["containers"] = containers
    _add_gang(fact, pod)
    return fact


def _add_gang(fact: PodFact, pod: Pod) -> None:
    shape = fact["shape"]
    if seconds := run_seconds_of(pod):
        shape["runSeconds"] = seconds
    if membership := membership_of(pod):
        shape["gang"] = membership
        if field := SPEC_FIELDS.get(membership["api"]):
            shape["unsupported"].remove(field)
            if not shape["unsupported"]:
                del shape["unsupported"]
    elif pod.metadata.annotations and (stray := stray_topology_of(pod)):
        fact["strayTopology"] = stray


def _before_gangs(fact: Json, logic: int) -> Json:
    shape = fact["shape"]
    if logic >= 6 or (field := SPEC_FIELDS.get(shape.get("gang", {}).get("api"))) is None:
        return fact
    stated = shape.get("unsupported", [])
    named = len(stated) - len(shape.get("unreadable", ()))
    later = {key: shape[key] for key in ("features", "unreadable") if key in shape}
    earlier = {key: value for key, value in shape.items() if key not in later}
    return {**fact, "shape": {**earlier, "unsupported": [*sorted([*stated[:named], field]), *stated[named:]], **later}}


def _says_unschedulable(condition: Condition) -> bool:
    return condition.type == "PodScheduled" and condition.reason == "Unschedulable" and not condition.holds


def _before_logic_5(fact: Json, logic: int) -> Json:
    if logic >= 5 or "annotatedChecks" not in fact:
        return fact
    rest = {key: value for key, value in fact.items() if key != "checks"}
    return {**fact, "checks": fact["annotatedChecks"]} if fact["annotatedChecks"] else rest


def _trim(trimmed: Json, pod: Pod, raw: Json) -> None:
    if checks := checks_of(pod, raw):
        trimmed["metadata"].setdefault("annotations", {})[names.TEMPLATE_HASH] = checks["version"]
    if names.FLEET not in pod.metadata.labels:
        drop_container_states(trimmed)
    drop_unread_volumes(trimmed.get("spec", {}))


def drop_unread_volumes(spec: Json) -> None:
    """From a trimmed pod spec: the volumes and mounts of which nothing but a name is left."""
    if volumes := [volume for volume in spec.pop("volumes", ()) if volume.keys() - {"name"}]:
        spec["volumes"] = volumes
    for key in ("containers", "initContainers"):
        for container in spec.get(key, ()):
            if mounts := [mount for mount in container.pop("volumeMounts", ()) if mount]:
                container["volumeMounts"] = mounts


POD = Kind(
    name="Pod",
    word="pod",
    plural="pods",
    model=Pod,
    fact=PodFact,
    to_fact=_fact,
    is_needed=True,
    # It counts with all that is readable, and `unreadable` keeps it from being placed or moved.
    stand_in=lambda readable: readable,
    trim_further=_trim,
    as_read_by=lambda fact, logic: _before_logic_5(_before_gangs(without_devices(fact, logic), logic), logic),
)
