"""Which pre-deployment checks a pod waits for, and under which workload and version."""

import hashlib
import re
from typing import NotRequired

import orjson
from typing_extensions import TypedDict

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.kinds.metadata import Metadata
from deadreckon.schemas.kinds.pod_spec import Pod

_LISTS = (names.CHECKS, *names.KEPTN_CHECKS)
_CHECK_NAME = re.compile(r"\w[\w./:-]{0,252}")
_CONTROLLER_HASHES = ("pod-template-hash", "controller-revision-hash")


class Checks(TypedDict):
    workload: str
    version: str
    names: list[str]
    keptn: NotRequired[bool]
    problem: NotRequired[str]


def checks_of(pod: Pod, raw: Json) -> Checks | None:
    annotations = pod.metadata.annotations
    lists = [key for key in _LISTS if key in annotations] if annotations else []
    if not lists and not any(gate.name == names.CHECKS for gate in pod.spec.scheduling_gates):
        return None
    listed = {name.strip() for key in lists for name in annotations[key].split(",")} - {""}
    if not listed and lists and names.CHECKS not in lists and not pod.spec.scheduling_gates:
        # Keptn reads an empty list as no tasks.
        return None
    owner = next((each.name for each in pod.metadata.owner_references if each.controller), pod.metadata.name)
    checks: Checks = {
        "workload": _first(pod.metadata, names.WORKLOAD_KEYS) or owner,
        "version": _first(pod.metadata, (*names.VERSION_KEYS, *_CONTROLLER_HASHES, names.TEMPLATE_HASH))
        or template_hash(raw),
        "names": sorted(name for name in listed if _CHECK_NAME.fullmatch(name)),
    }
    if any(key in names.KEPTN_CHECKS for key in lists):
        checks["keptn"] = True
    if bad := sorted(listed.difference(checks["names"])):
        checks["problem"] = f"{quoted(bad[0])} is not a check's name; {names.CHECKS} takes a comma list"
    elif not listed:
        checks["problem"] = f"the annotation {names.CHECKS} names no check"
    return checks


def _first(metadata: Metadata, keys: tuple[str, ...]) -> str:
    return next((value for key in keys if (value := metadata.annotations.get(key) or metadata.labels.get(key))), "")


def template_hash(raw_pod: Json) -> str:
    """A version for a pod that states none: a hash of what it runs."""
    spec = raw_pod.get("spec") or {}
    runs = [
        [container.get(field) for field in ("name", "image", "command", "args", "env", "envFrom")]
        for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ()))
    ]
    return hashlib.sha256(orjson.dumps(runs, option=orjson.OPT_SORT_KEYS, default=str)).hexdigest()[:10]
