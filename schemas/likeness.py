"""What a pod has in common with its replicas, so that they can share the work of validating it.

This changes speed, never a result: whatever is unusual or wrong has no likeness, and takes the plain way.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Annotated, Any, TypeVar, get_args, get_origin

import orjson
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from deadreckon.schemas import names
from deadreckon.schemas.base import Identifier, Json, Name, compact, parse_time
from deadreckon.schemas.kinds.metadata import Metadata
from deadreckon.schemas.kinds.pod_spec import Pod, PodSpec, PodStatus, TerminatedState, Volume

T = TypeVar("T")

MOST_PATTERNS = 4096
_LONGEST_KEY = 4096

# The labels that bear on more of a fact than its `labels`, unless it has checks or `matchLabelKeys`.
READ_LABELS = frozenset(
    {names.CHECKS, *names.KEPTN_CHECKS, names.FLEET, *names.GANG_KEYS, names.VOLCANO_TASK, names.KUEUE_MAX_RUN}
)

_ShortText = Annotated[str, Field(min_length=1, max_length=64)]
# These stay out of the likeness, so they are checked for each pod, at least as strictly as their models do.
_CHECKED: dict[type[BaseModel], Json] = {
    Metadata: {
        "name": Name,
        "uid": Name,
        "resourceVersion": Annotated[str, Field(pattern="^[0-9]{1,18}$")],
        "creationTimestamp": _ShortText,
        "deletionTimestamp": _ShortText,
        "labels": dict[Name, Identifier],
        "annotations": dict[Name, Annotated[str, Field(max_length=2**20)]],
    },
    Pod: {"list": Any},
    PodSpec: {"nodeName": Identifier},
    PodStatus: {"startTime": _ShortText},
    Volume: {"name": Identifier},
    TerminatedState: {"finishedAt": _ShortText},
}
# Replicas agree in all of these, read or not, so they are taken whole.
_ALIKE = ("affinity", "tolerations", "topologySpreadConstraints", "ownerReferences", "resources", "ports")

time_of = lru_cache(maxsize=1024)(parse_time)


def _outline(hint: Any) -> Any:
    """A type with a model's fields and no others, which leaves their values unchecked."""
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        fields = {f.alias: Any if f.alias in _ALIKE else _outline(f.annotation) for f in hint.model_fields.values()}
        outline = TypedDict(hint.__name__, fields | _CHECKED.get(hint, {}), total=False)  # type: ignore[misc]
        return with_config(ConfigDict(strict=True))(outline)
    parts = () if get_origin(hint) is dict else get_args(hint)
    inner = next((found for found in map(_outline, parts) if found is not Any), Any)
    return list[inner] if get_origin(hint) is tuple and inner is not Any else inner  # type: ignore[valid-type]


@cache
def _read_fields() -> Callable[[Json], Json]:
    return TypeAdapter(_outline(Pod)).validator.validate_python


def likeness_of(raw: Json) -> tuple[bytes, Json] | None:
    """A key that is equal for replicas, and the pod's own fields, by their names in the object."""
    try:
        pod = _read_fields()(raw)
        metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
        own = {
            "name": metadata.pop("name"),
            "uid": metadata.pop("uid"),
            "resourceVersion": metadata.pop("resourceVersion"),
        }
        if labels := metadata.pop("labels", None):
            own["labels"] = labels
            if not READ_LABELS.isdisjoint(labels):
                metadata["labels"] = {key: labels[key] for key in sorted(READ_LABELS.intersection(labels))}
        if node := spec.pop("nodeName", None):
            own["nodeName"] = node
        for part, field in (metadata, "creationTimestamp"), (metadata, "deletionTimestamp"), (status, "startTime"):
            if field in part:
                time_of(own.setdefault(field, part.pop(field)))
        if "annotations" in metadata:
            metadata["annotations"] = {k: v for k, v in metadata["annotations"].items() if k in names.READ_ANNOTATIONS}
        if "volumes" in spec:
            # The volume of a pod's token has a random name, and nothing that we read.
            spec["volumes"] = [volume for volume in spec["volumes"] if volume.keys() - {"name"}]
        if "containerStatuses" in status and not (labels and names.FLEET in labels):
            _drop_exit_times(status)
        key = orjson.dumps((pod, [*own]), option=orjson.OPT_PASSTHROUGH_DATETIME)
    except (KeyError, TypeError, ValueError):
        return None
    return key + orjson.dumps(labels) if b"atchLabelKeys" in key else key, own


def _drop_exit_times(status: Json) -> None:
    for container in (*status["containerStatuses"], *status.get("initContainerStatuses", ())):
        for state in container.get("state"), container.get("lastState"):
            if state and (time := state.get("terminated", {}).pop("finishedAt", None)):
                time_of(time)


def keep(patterns: dict[bytes, T], key: bytes, pattern: T) -> None:
    # JSON writes YAML's `.nan` as null too.
    if len(key) <= _LONGEST_KEY and b"null" not in key:
        if len(patterns) >= MOST_PATTERNS:
            patterns.clear()
        patterns[compact(key)] = pattern
