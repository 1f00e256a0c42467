"""A pod's spec, which is carried over whole, fields that we do not know included."""

from typing import Any

from pydantic import Field

from deadreckon.console.importing.fields import REQUIRED, Fields
from deadreckon.schemas.base import BadInput, Json, Schema, validate
from deadreckon.schemas.kinds.pod_spec import Named

# Our YAML loader keeps `yes` as text, while kubectl reads it as true. These are a pod's boolean fields.
_SWITCHES = frozenset(
    {"hostNetwork", "hostPID", "hostIPC", "hostUsers", "shareProcessNamespace", "setHostnameAsFQDN"}
    | {"automountServiceAccountToken", "enableServiceLinks", "stdin", "stdinOnce", "tty", "readOnly", "optional"}
    | {"privileged", "runAsNonRoot", "readOnlyRootFilesystem", "allowPrivilegeEscalation", "hostProcess"}
)
_SPELLINGS = dict.fromkeys(("y", "yes", "on"), True) | dict.fromkeys(("n", "no", "off"), False)
_TEXT_MAPS = frozenset({"nodeSelector", "matchLabels", "volumeAttributes", "labels", "annotations", "options"})


class _ImportedContainer(Schema):
    name: str
    image: str
    env: tuple[Named, ...] = ()


class _ImportedPod(Schema):
    containers: tuple[_ImportedContainer, ...] = Field(min_length=1)


def pod_spec_of(template: Fields) -> Json:
    spec: Json = _as_kubectl_reads(template.take("spec", Json, REQUIRED))
    try:
        validate(_ImportedPod, spec)
    except BadInput as error:
        raise template.fault("spec", str(error)) from None
    return spec


def _as_kubectl_reads(value: Any, key: str = "") -> Any:
    """A copy, without nulls."""
    if isinstance(value, dict):
        items = ((name, item) for name, item in value.items() if item is not None)
        return {name: item if key in _TEXT_MAPS else _as_kubectl_reads(item, name) for name, item in items}
    if isinstance(value, list):
        return [_as_kubectl_reads(item) for item in value]
    return _SPELLINGS.get(value.lower(), value) if key in _SWITCHES and isinstance(value, str) else value
