"""What each kind of workload asks its controller for: a pod template, and how many pods of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from deadreckon.schemas.base import BadInput, Json, Name, Schema, validate
from deadreckon.schemas.kinds.metadata import Strings

MOST_REPLICAS = 10_000

# Each kind, with its API group.
WORKLOAD_GROUPS = {
    "Pod": "",
    "ReplicationController": "",
    "Deployment": "apps",
    "ReplicaSet": "apps",
    "StatefulSet": "apps",
    "DaemonSet": "apps",
    "Job": "batch",
    "CronJob": "batch",
}

Count = Annotated[int, Field(ge=0, le=MOST_REPLICAS)]


class _WorkloadName(Schema):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""


class _TemplateMetadata(Schema):
    labels: Strings
    annotations: Strings


class _Template(Schema):
    metadata: _TemplateMetadata = _TemplateMetadata.model_construct(labels={}, annotations={})
    spec: Json


class _ClaimName(Schema):
    name: Name
    annotations: Strings


class _ClaimTemplate(Schema):
    metadata: _ClaimName
    spec: Json = Field(default_factory=dict)


class _Ordinals(Schema):
    start: int = Field(0, ge=0, lt=2**31)


class _ControllerSpec(Schema):
    """The fields of all kinds."""

    template: _Template
    replicas: Count | None = None
    volume_claim_templates: tuple[_ClaimTemplate, ...] = ()
    ordinals: _Ordinals = _Ordinals.model_construct()
    parallelism: Count = 1
    completions: int | None = Field(None, ge=0)
    suspend: bool = False


class _Controller(Schema):
    spec: _ControllerSpec


class _CronSpec(Schema):
    job_template: _Controller


class _CronJob(Schema):
    spec: _CronSpec


class _NamedWorkload(Schema):
    metadata: _WorkloadName


@dataclass
class AddedWorkload:
    kind: str
    namespace: str
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    # Its pods' spec, and the path of their template in the manifest.
    spec: Json
    template_path: str
    # Names the manifest's file and line.
    fault: Callable[[BadInput | str], BadInput]
    # None leaves it at as many as run, or else one. A DaemonSet's follows from the nodes.
    replicas: int | None = None
    # By name.
    claim_templates: dict[str, Json] = field(default_factory=dict)
    first_ordinal: int = 0
    # A Fleet's `fleet.declared`.
    declared: Json = field(default_factory=dict)
    # What the answer assumes about it.
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def workload_of(manifest: Json, namespace: str, fault: Callable[[BadInput | str], BadInput]) -> AddedWorkload:
    """`namespace` is for a manifest that names none."""
    kind, identity = manifest["kind"], validate(_NamedWorkload, manifest).metadata
    if not (name := identity.name or identity.generate_name.rstrip("-")):
        raise BadInput("metadata.name", "is required")
    if kind == "Pod":
        spec, path = _ControllerSpec.model_construct(template=validate(_Template, manifest), replicas=1), ""
    elif kind == "CronJob":
        spec, path = validate(_CronJob, manifest).spec.job_template.spec, "spec.jobTemplate.spec.template"
    else:
        spec, path = validate(_Controller, manifest).spec, "spec.template"
    labels, annotations = dict(spec.template.metadata.labels), spec.template.metadata.annotations
    found = AddedWorkload(
        kind, identity.namespace or namespace, name, labels, annotations, spec.template.spec, path, fault
    )
    if kind in ("Job", "CronJob"):
        found.replicas = spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)
        labels |= {"job-name": name, "batch.kubernetes.io/job-name": name}
        if kind == "CronJob":
            found.notes.append("One run is counted.")
        if spec.suspend or manifest["spec"].get("suspend"):
            found.notes.append("It is suspended, and counted as if it were resumed.")
    else:
        found.replicas = spec.replicas
    if kind == "StatefulSet":
        found.claim_templates = {
            each.metadata.name: {"metadata": {"annotations": each.metadata.annotations}, "spec": each.spec}
            for each in spec.volume_claim_templates
        }
        found.first_ordinal = spec.ordinals.start
    return found


def is_pod_of(workload: AddedWorkload, pod: Json) -> bool:
    """Of a pod in its namespace. The journal has only a pod's own controller, so the rest goes by name."""
    owner: tuple[str, str, str] = pod.get("owner", ("", "", ""))
    kind, name, _ = owner
    if workload.kind == "Pod":
        return bool(pod["name"] == workload.name)
    if (kind, name) == (workload.kind, workload.name):
        return True
    parent, _, suffix = name.rpartition("-")
    labels: dict[str, str] = pod.get("labels", {})
    if (workload.kind, kind) == ("Deployment", "ReplicaSet"):
        return name == workload.name or (parent == workload.name and labels.get("pod-template-hash", suffix) == suffix)
    return (workload.kind, kind) == ("CronJob", "Job") and parent == workload.name and suffix.isdigit()
