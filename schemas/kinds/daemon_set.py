"""DaemonSets, for what their pods will take of a node that is yet to be bought."""

from typing import NotRequired

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, Strings, identity_of
from deadreckon.schemas.kinds.pod import drop_unread_volumes
from deadreckon.schemas.kinds.pod_shape import ShapeFact, shape_of
from deadreckon.schemas.kinds.pod_spec import Pod, PodSpec


class TemplateMetadata(Schema):
    labels: Strings


class DaemonTemplate(Schema):
    metadata: TemplateMetadata = TemplateMetadata.model_construct(labels={})
    spec: PodSpec = PodSpec.model_construct(overhead={}, node_selector={})


class DaemonSetSpec(Schema):
    template: DaemonTemplate = DaemonTemplate.model_construct()


class DaemonSet(KubeObject):
    spec: DaemonSetSpec = DaemonSetSpec.model_construct()


class DaemonSetFact(ObjectFact):
    namespace: str
    # Of its pods.
    shape: ShapeFact
    labels: NotRequired[dict[str, str]]
    # It is being deleted, and makes no more pods.
    terminating: NotRequired[bool]


def _fact(daemon_set: DaemonSet, _: Json) -> DaemonSetFact:
    namespace, template = daemon_set.metadata.namespace or "default", daemon_set.spec.template
    metadata = daemon_set.metadata.model_copy(update={"labels": template.metadata.labels, "annotations": {}})
    identity = identity_of(daemon_set.metadata, namespace)
    fact: DaemonSetFact = {
        "name": identity["name"],
        "uid": identity["uid"],
        "version": identity["version"],
        "namespace": namespace,
        "shape": shape_of(Pod.model_construct(metadata=metadata, spec=template.spec), namespace),
    }
    if template.metadata.labels:
        fact["labels"] = dict(sorted(template.metadata.labels.items()))
    if daemon_set.metadata.deletion_timestamp:
        fact["terminating"] = True
    return fact


def _trim(trimmed: Json, _: DaemonSet, __: Json) -> None:
    drop_unread_volumes(trimmed.get("spec", {}).get("template", {}).get("spec", {}))


DAEMON_SET = Kind(
    name="DaemonSet",
    word="daemonset",
    api_versions=("apps/v1",),
    plural="daemonsets",
    topic="nodes",
    model=DaemonSet,
    fact=DaemonSetFact,
    to_fact=_fact,
    since_logic=6,
    is_optional=True,
    # Its pods take at least what is readable.
    stand_in=lambda readable: readable,
    trim_further=_trim,
)
