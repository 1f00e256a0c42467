"""Which pre-deployment checks a pod waits for, and under which workload and version."""

import hashlib
import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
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
_ALIKE = 0.9
_MOST_IMAGES = 16
_LONGEST_IMAGE = 512


class Checks(TypedDict):
    workload: str
    version: str
    names: list[str]
    keptn: NotRequired[bool]
    problem: NotRequired[str]


def check_lists(annotations: Mapping[str, str], labels: Mapping[str, str]) -> dict[str, str]:
    """Each comma list by its key. As in Keptn, a label counts where the annotation is absent or empty."""
    lists = {key: annotations[key] for key in _LISTS if key in annotations}
    for key in _LISTS:
        if labels.get(key) and not lists.get(key):
            lists[key] = labels[key]
    return lists


@lru_cache(maxsize=4096)
def list_key_like(key: str) -> str | None:
    """The key of a list of checks that this one misspells, if any."""
    # Keptn's post-deployment lists are as close, and are no mistake.
    if key in _LISTS or "post-deployment" in key:
        return None
    return next(iter(get_close_matches(key.lower(), _LISTS, 1, _ALIKE)), None)


def is_check_name(name: str) -> bool:
    return _CHECK_NAME.fullmatch(name) is not None


def names_in(lists: Mapping[str, str]) -> set[str]:
    return {name.strip() for text in lists.values() for name in text.split(",")} - {""}


def checks_of(pod: Pod, raw: Json) -> Checks | None:
    return _checks(pod, raw, check_lists(pod.metadata.annotations, pod.metadata.labels))


def annotated_checks_of(pod: Pod, raw: Json) -> Checks | None:
    """As logics 1 to 4 read them."""
    return _checks(pod, raw, check_lists(pod.metadata.annotations, {}))


def _checks(pod: Pod, raw: Json, lists: Mapping[str, str]) -> Checks | None:
    if not lists and not any(gate.name == names.CHECKS for gate in pod.spec.scheduling_gates):
        return None
    listed = names_in(lists)
    if not listed and lists and names.CHECKS not in lists and not pod.spec.scheduling_gates:
        # Keptn reads an empty list as no tasks.
        return None
    owner = next((each.name for each in pod.metadata.owner_references if each.controller), pod.metadata.name)
    checks: Checks = {
        "workload": _first(pod.metadata, names.WORKLOAD_KEYS) or owner,
        "version": _first(pod.metadata, (*names.VERSION_KEYS, *_CONTROLLER_HASHES, names.TEMPLATE_HASH))
        or template_hash(raw),
        "names": sorted(name for name in listed if is_check_name(name)),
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


def images_of(pod: Pod) -> list[str]:
    images = (each.image[:_LONGEST_IMAGE] for each in (*pod.spec.containers, *pod.spec.init_containers) if each.image)
    return list(dict.fromkeys(images))[:_MOST_IMAGES]


def template_hash(raw_pod: Json) -> str:
    """A version for a pod that states none: a hash of what it runs."""
    spec = raw_pod.get("spec") or {}
    runs = [
        [container.get(field) for field in ("name", "image", "command", "args", "env", "envFrom")]
        for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ()))
    ]
    return hashlib.sha256(orjson.dumps(runs, option=orjson.OPT_SORT_KEYS, default=str)).hexdigest()[:10]
