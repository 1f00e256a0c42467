"""Which kind an object is, when it does not say or says it wrongly."""

import unicodedata
from difflib import get_close_matches

from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.python_client import in_api_spelling

# A field that none of Kubernetes' own kinds has, except those on earlier lines.
_TELLING_FIELDS = (
    ("Pod", "spec", "containers"),
    ("Node", "status", "allocatable"),
    ("Node", "status", "nodeInfo"),
    ("PersistentVolume", "spec", "capacity"),
    ("PersistentVolumeClaim", "spec", "accessModes"),
    ("PodDisruptionBudget", "spec", "minAvailable"),
    ("PodDisruptionBudget", "spec", "maxUnavailable"),
    ("PodDisruptionBudget", "status", "disruptionsAllowed"),
    ("Namespace", "spec", "finalizers"),
    ("Node", "status", "capacity"),
    ("DaemonSet", "status", "desiredNumberScheduled"),
    ("VolumeAttachment", "spec", "attacher"),
)
_NAMES = {name.casefold(): name for name in (*KINDS, "Fleet", "NodePool", "List")}
_SPELLINGS = {
    **{spelling: kind.name for kind in KINDS.values() for spelling in (kind.word, kind.plural)},
    **{f"{name}list": f"{kind}List" for name, kind in _NAMES.items()},
    **_NAMES,
}
# Kubernetes' own kinds that are spelt nearly as one of ours.
_LOOK_ALIKES = ("APIGroup",)
_BUILT_IN_VERSIONS = (None, *{version for kind in KINDS.values() if not kind.apis for version in kind.api_versions})


def api_version_of(found: Json) -> object:
    return found.get("apiVersion") or found.get("api_version") or None


def kind_by_fields(found: Json) -> str:
    """Empty if it is none that we read. Typed clients leave `kind` out of a list's items and an informer's objects."""
    found = in_api_spelling(found)
    for kind, part, field in _TELLING_FIELDS:
        if isinstance(found.get(part), dict) and field in found[part]:
            return kind
    return "StorageClass" if "provisioner" in found else ""


def kind_meant_by(stated: str, found: Json) -> str:
    """The kind of ours that `stated` is a misspelling of. Empty if it may well be a kind of its own."""
    plain = unicodedata.normalize("NFKC", stated[:64]).strip(" .,").casefold()
    if meant := _SPELLINGS.get(plain):
        return "" if meant == stated else meant
    # A custom resource may have any name.
    if api_version_of(found) not in _BUILT_IN_VERSIONS or stated.removesuffix("List") in _LOOK_ALIKES:
        return ""
    item, suffix = (plain.removesuffix("list"), "List") if plain.endswith("list") else (plain, "")
    similar = get_close_matches(item, _NAMES, 1, cutoff=0.75) or [n for n in _NAMES if sorted(n) == sorted(item)]
    return _NAMES[similar[0]] + suffix if similar else kind_by_fields(found)
