"""The manifests that `--add` names, sorted by kind. A fault raises BadInput that names the file, line and field."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field

from deadreckon.history.documents import Document, read_documents
from deadreckon.history.text import TextFile
from deadreckon.history.whatif.additions.controllers import WORKLOAD_GROUPS, AddedWorkload, workload_of
from deadreckon.history.whatif.additions.fleets import fleet_of
from deadreckon.history.whatif.additions.pools import PoolManifests, is_pool_event
from deadreckon.history.whatif.additions.unknown_kinds import may_make_pods
from deadreckon.history.whatif.presence import FOLLOWED_KINDS
from deadreckon.history.whatif.recorded_claims import key_of
from deadreckon.schemas.base import BadInput, Json, Schema, quoted, validate, without_nulls
from deadreckon.schemas.kinds.metadata import Int32, KubeObject
from deadreckon.schemas.kinds.node import Node
from deadreckon.schemas.kinds.pod_group import POD_GROUP
from deadreckon.schemas.kinds.storage import ATTACHMENT
from deadreckon.schemas.objects import fact_of
from deadreckon.schemas.pools.declaration import POOL_KIND
from deadreckon.schemas.python_client import in_api_spelling

MOST_NODES = 5_000

_OBJECT_KINDS = {kind.name: kind for kind in FOLLOWED_KINDS if kind is not ATTACHMENT}
# Each kind that is read as a PodGroup, with an API group.
_GANG_KINDS = {(api.kind, version.partition("/")[0]) for api in POD_GROUP.apis for version in api.versions}
_GROUPS = WORKLOAD_GROUPS | {
    "Fleet": "deadreckon.io",
    "Node": "",
    "Namespace": "",
    "PodDisruptionBudget": "policy",
    "PriorityClass": "scheduling.k8s.io",
    **{name: kind.api_group for name, kind in _OBJECT_KINDS.items()},
}
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
# Helm runs a hook with none of these neither on an install nor on an upgrade.
_APPLIED_HOOKS = {"pre-install", "post-install", "pre-upgrade", "post-upgrade"}

Fault = Callable[[BadInput | str], BadInput]
# A file of manifests, or one manifest.
Manifests = str | os.PathLike[str] | Mapping[str, Any]


class _PriorityClass(KubeObject):
    value: Int32
    global_default: bool = False
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = "PreemptLowerPriority"


class _Copies(Schema):
    like: str = Field("", alias="deadreckon.io/like")
    count: Annotated[int, Field(ge=0, le=MOST_NODES)] | None = Field(None, alias="deadreckon.io/count")


@dataclass
class NodeRequest:
    # What it states itself. With `like`, this amends that node.
    fact: Json
    like: str
    # None for one node, under the name as it is.
    count: int | None
    fault: Fault


@dataclass
class AddedObject:
    """Of storage, devices or gangs."""

    kind: str
    manifest: Json
    fact: Json
    fault: Fault


@dataclass
class Additions:
    """By kind and name, so that of two manifests for one object the later counts, as with `kubectl apply`."""

    workloads: dict[str, AddedWorkload] = field(default_factory=dict)
    nodes: dict[str, NodeRequest] = field(default_factory=dict)
    namespaces: dict[str, Json] = field(default_factory=dict)
    objects: dict[str, AddedObject] = field(default_factory=dict)
    # The data of `pool.declared`.
    pools: dict[str, Json] = field(default_factory=dict)
    # Manifests, since a budget's fact needs a status.
    budgets: dict[str, tuple[Json, Fault]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    # The skipped objects that would lead to pods, as kind and name.
    uncounted: list[str] = field(default_factory=list)


def read_additions(
    given: Collection[Manifests], more_like: Mapping[str, int], namespace: str | None = None
) -> Additions | None:
    """`more_like` has how many copies to add of each of the source's nodes. None if nothing is asked for."""
    if namespace is not None and not (given and namespace):
        raise BadInput("--namespace", "should be a name, for the manifests of --add")
    if not (given or more_like):
        return None
    additions, pools = Additions(), PoolManifests()
    classes: dict[str, _PriorityClass] = {}
    for manifest, fault in _manifests(given, "add"):
        try:
            if not pools.take(manifest, fault):
                _add(additions, classes, manifest, namespace or "default", fault)
        except BadInput as error:
            raise fault(error) from None
    additions.pools = pools.declared()
    for workload in additions.workloads.values():
        _give_priority(workload, classes)
    for name, count in more_like.items():
        if type(count) is not int or not 0 <= count <= MOST_NODES:
            raise BadInput("--add-like", f"the count should be from 0 to {MOST_NODES}, not {quoted(count)}")
        fact = {"name": f"{name}-copy", "labels": {}, "allocatable": {}, "taints": [], "unschedulable": False}
        additions.nodes[f"{name}-copy"] = NodeRequest(
            fact, name, count, lambda error: BadInput("--add-like", str(error))
        )
    settings = additions.namespaces or additions.budgets or additions.pools or additions.objects
    if not (additions.workloads or additions.nodes or settings):
        kinds = ", ".join(sorted([*additions.skipped, *(["PriorityClass"] if classes else [])]))
        raise BadInput("--add", f"there is no workload or node to add, only {kinds}")
    return additions


def read_pools(given: Collection[Manifests]) -> list[Json]:
    """Those that `--pool` names, as the data of `pool.declared`."""
    pools = PoolManifests()
    for manifest, fault in _manifests(given, "pool"):
        if not pools.take(manifest, fault) and manifest["kind"] != "ConfigMap":
            found = " of ".join(quoted(manifest[key]) for key in ("kind", "apiVersion") if key in manifest)
            raise fault(f"--pool takes a NodePool of deadreckon.io or a pool.declared event, not {found}")
    if not (declared := pools.declared()) and given:
        raise BadInput("--pool", "there is no NodePool, only ConfigMaps")
    return list(declared.values())


def _manifests(given: Iterable[Manifests], option: str) -> Iterator[tuple[Json, Fault]]:
    for index, each in enumerate(given):
        (origin, documents), is_empty = _documents(each, f"{option}[{index}]"), True
        for document in documents:
            for manifest in _objects(document, document.value):
                is_empty = False
                yield manifest, partial(_fault, document, manifest)
        if is_empty:
            raise BadInput(f"--{option}", f"{origin} holds no manifest")


def _documents(given: Manifests, name: str) -> tuple[str, Iterable[Document]]:
    if not isinstance(given, Mapping):
        file = TextFile.at(given)
        return file.name, read_documents(file)
    try:
        text = orjson.dumps(dict(given)).decode()
    except orjson.JSONEncodeError as error:
        raise BadInput(name, f"is not JSON: {error}") from None
    # A copy, since reading fills in its kind and namespace.
    return name, [Document(orjson.loads(text), name, 1, text)]


def _fault(document: Document, manifest: Json, error: BadInput | str) -> BadInput:
    return document.fault(error, manifest)


def _objects(document: Document, found: object, listed_kind: str = "") -> Iterator[Json]:
    if not isinstance(found, dict | list):
        raise document.fault(f"a manifest is an object with a `kind`, not {quoted(found)}")
    if isinstance(found, dict) and is_pool_event(found):
        document.check_depth()
        yield found
        return
    kind = "List" if isinstance(found, list) else found.get("kind") or listed_kind
    if not (kind and isinstance(kind, str)):
        raise document.fault("kind: is required", found)
    items = found if isinstance(found, list) else found.get("items") if kind.endswith("List") else None
    # Nothing recurses into other kinds, and a CustomResourceDefinition can be very deep.
    if found is document.value and (items or kind in (*_GROUPS, POOL_KIND, "Workload")):
        document.check_depth()
    if isinstance(items, list):
        for item in items:
            yield from _objects(document, item, kind.removesuffix("List"))
    elif isinstance(found, dict):
        found["kind"] = kind
        yield found


def _add(additions: Additions, classes: dict[str, _PriorityClass], found: Json, namespace: str, fault: Fault) -> None:
    if skipped_as := _skipped_as(found):
        additions.skipped[skipped_as] += 1
        if not _unapplied_hooks(found) and may_make_pods(found):
            name = _metadata(found).get("name")
            additions.uncounted.append(f"{skipped_as} {quoted(name)}" if name else skipped_as)
        return
    kind, manifest = found["kind"], without_nulls(in_api_spelling(found))
    assert isinstance(manifest, dict)
    if kind in WORKLOAD_GROUPS or kind == "Fleet":
        workload = fleet_of(found, namespace, fault) if kind == "Fleet" else workload_of(manifest, namespace, fault)
        additions.workloads[str(workload)] = workload
        return
    metadata = validate(KubeObject, manifest).metadata
    if kind == "PriorityClass":
        classes[metadata.name] = validate(_PriorityClass, manifest)
    elif kind == "Namespace":
        additions.namespaces[metadata.name] = fact_of(kind, manifest)
    elif kind == "PodDisruptionBudget":
        manifest["metadata"]["namespace"] = metadata.namespace or namespace
        fact = fact_of(kind, manifest)
        additions.budgets[f"{fact['namespace']}/{fact['name']}"] = manifest, fault
    elif kind != "Node":
        added = _object(manifest, namespace, fault)
        additions.objects[f"{added.kind}/{key_of(added.fact)}"] = added
    else:
        copies, fact = validate(_Copies, metadata.annotations), fact_of(kind, manifest)
        stated = validate(Node, manifest).status
        # The default number of pods must not go over that of the node that it is like.
        if copies.like and "pods" not in (stated.allocatable or stated.capacity):
            fact["allocatable"].pop("pods", None)
        additions.nodes[metadata.name] = NodeRequest(fact, copies.like, copies.count, fault)


def _object(manifest: Json, namespace: str, fault: Fault) -> AddedObject:
    kind = _OBJECT_KINDS.get(manifest["kind"], POD_GROUP)
    if not kind.apis and (version := manifest.get("apiVersion") or kind.api_versions[0]) not in kind.api_versions:
        raise BadInput("apiVersion", f"{quoted(version)} is not read; give it as {kind.api_versions[0]}")
    if "namespace" in fact_of(kind.name, manifest):
        manifest["metadata"]["namespace"] = manifest["metadata"].get("namespace") or namespace
    return AddedObject(kind.name, manifest, fact_of(kind.name, manifest), fault)


def _skipped_as(manifest: Json) -> str:
    """Empty for one that is read."""
    kind, version = manifest["kind"], manifest.get("apiVersion") or manifest.get("api_version")
    group = version.rpartition("/")[0] if isinstance(version, str) else None
    is_gang = (kind, group) in _GANG_KINDS
    if kind not in _GROUPS and not is_gang:
        # A misspelt workload would be skipped, and the rest would seem to fit.
        similar = get_close_matches(kind[:64].lower(), [each.lower() for each in _GROUPS], 1, 0.85)
        for meant, its_group in _GROUPS.items():
            if [meant.lower()] == similar and group in (None, "", its_group):
                raise BadInput("kind", f"{quoted(kind)} is not a kind; did you mean {meant}?")
        return str(kind)
    if not is_gang and group not in (None, "", "extensions", _GROUPS[kind]):
        return f"{kind} of {version}"
    hooks = _unapplied_hooks(manifest)
    return f"{kind} of the Helm hook {hooks}" if hooks else ""


def _metadata(manifest: Json) -> Json:
    metadata = manifest.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _unapplied_hooks(manifest: Json) -> str:
    annotations = _metadata(manifest).get("annotations")
    hooks = annotations.get("helm.sh/hook") if isinstance(annotations, dict) else None
    return hooks if isinstance(hooks, str) and _APPLIED_HOOKS.isdisjoint(map(str.strip, hooks.split(","))) else ""


def _give_priority(workload: AddedWorkload, classes: Mapping[str, _PriorityClass]) -> None:
    """As the API server's admission does."""
    spec = workload.spec
    name = str(spec.get("priorityClassName") or "")
    defaults = (each for each in classes.values() if each.global_default and "priority" not in spec)
    if found := classes.get(name) if name else min(defaults, key=lambda each: each.value, default=None):
        workload.spec = {**spec, "priority": found.value, "preemptionPolicy": found.preemption_policy}
    elif name in _SYSTEM_PRIORITIES:
        workload.spec = {**spec, "priority": _SYSTEM_PRIORITIES[name]}
    elif name and "priority" not in spec:
        raise workload.fault(
            f"{workload} names the PriorityClass {quoted(name)}, and a history holds no such objects; "
            "also --add the output of `kubectl get priorityclasses -o yaml`"
        )
