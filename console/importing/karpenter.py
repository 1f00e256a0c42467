"""Karpenter's NodePool as ours. It has no types of its own, so its requirements choose from a catalogue."""

import re
from typing import Any

from deadreckon.console.importing.fields import REQUIRED, Fields, Strings, without_empty
from deadreckon.console.importing.karpenter_disruption import disruption_of, seconds_of
from deadreckon.console.importing.pool_manifests import expand, notes_on_size
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.pools.catalogue_columns import plain
from deadreckon.schemas.pools.catalogue_rows import CatalogueFault, table_in
from deadreckon.schemas.pools.declaration import POOL_KIND
from deadreckon.schemas.pools.objects import POOL_API_VERSION, CatalogueText

_KNOWN_LABELS = (names.ARCHITECTURE, names.OPERATING_SYSTEM, names.INSTANCE_TYPE, names.CAPACITY_TYPE)
_PROVIDERS_LABEL = re.compile(r"karpenter\.[^/]+/(?:instance-|sku-)?(.+)")
# Columns that have what a provider's label has, under another name.
_COLUMNS = {"cpu": "vcpu", "memory": "memory_mib", "gpu-count": "gpus", "gpu-name": "gpu_model"}
# On AWS, a type's name is its family and its size.
_NAME_PATTERNS = {"karpenter.k8s.aws/instance-family": "{}.*", "karpenter.k8s.aws/instance-size": "*.{}"}


def from_karpenter(found: Fields, catalogue: CatalogueText) -> Json:
    metadata, given = found.child("metadata", REQUIRED), found.child("spec", REQUIRED)
    name = metadata.take("name", str, REQUIRED)
    labels = metadata.take("labels", Strings)
    # The rest is the API server's and Karpenter's own.
    metadata.rest()
    found.take_each(apiVersion=Any, kind=Any, status=Any)
    template = given.child("template", REQUIRED)
    of_nodes, node = template.child("metadata"), template.child("spec", REQUIRED)
    of_nodes.lose("annotations", "a pool gives its nodes no annotations; the provider can")
    spec: Json = {"zones": [], "labels": of_nodes.take("labels", Strings, {}), "catalogue": {"requirements": []}}
    columns = _columns_of(catalogue)
    for requirement in node.children("requirements"):
        _add_requirement(requirement, spec, columns)
    spec |= {key: list(map(_taint, node.children(key))) for key in ("taints", "startupTaints")}
    spec |= _provider_of(node) | disruption_of(given.child("disruption"))
    # Karpenter buys for kube-scheduler's pods.
    spec["buysFor"] = ["default-scheduler"]
    spec["expireAfterSeconds"] = node.checked("expireAfter", seconds_of, "720h")
    node.lose("terminationGracePeriod", "a drain never overrides a disruption budget")
    given.lose("weight", "the cheapest node of any pool is bought")
    given.lose("replicas", "a pool has no fixed size; headroom keeps spare space")
    manifest = {"apiVersion": POOL_API_VERSION, "kind": POOL_KIND}
    whole: Json = {**manifest, "metadata": without_empty({"name": name, "labels": labels}), "spec": without_empty(spec)}
    try:
        types = expand(whole, catalogue).manifest["spec"]["types"]
        whole["spec"] |= without_empty({"limits": _limits_of(given.child("limits"), types)})
        pool = expand(whole, catalogue)
    except BadInput as error:
        raise found.source.fault((), BadInput("", f"it would give an invalid NodePool: {error}")) from None
    if "zones" not in pool.manifest["spec"]:
        pool.notes.append("Neither it nor the catalogue names zones; add spec.zones, or its nodes have none.")
    pool.notes.append("It buys for kube-scheduler's pods too; add spec.dryRun: true while Karpenter still runs.")
    for note in (*pool.notes, *notes_on_size(pool.manifest)):
        found.note(None, note)
    found.name_unread()
    return pool.manifest


def _columns_of(catalogue: CatalogueText) -> set[str]:
    try:
        return {plain(column) for row in table_in(catalogue.text).rows for column in row.cells}
    except CatalogueFault as fault:
        raise BadInput("", f"{catalogue.source}, {fault}") from None


def _add_requirement(given: Fields, spec: Json, columns: set[str]) -> None:
    key, operator = given.take("key", str, REQUIRED), given.take("operator", str, REQUIRED)
    values = given.take("values", list[str], [])
    given.lose("minValues", "one type is launched, and another if that is sold out")
    short = found[1] if (found := _PROVIDERS_LABEL.fullmatch(key)) else ""
    column = next((each for each in (key, _COLUMNS.get(short, short)) if each and plain(each) in columns), "")
    if key == names.ZONE and operator == "In":
        spec["zones"] = [zone for zone in values if zone in (spec["zones"] or values)]
        return
    if key in _NAME_PATTERNS and not column and operator in ("In", "NotIn"):
        key, values = names.INSTANCE_TYPE, [_NAME_PATTERNS[key].format(value) for value in values]
    elif column and short == "gpu-count" and not values:
        # A type without GPUs lacks the label, but has a zero in the column.
        key, operator, values = column, "Gte" if operator == "Exists" else "Lt", ["1"]
    elif column and key not in (*_KNOWN_LABELS, names.ZONE):
        key = column
    elif key not in _KNOWN_LABELS:
        if operator == "In" and len(values) == 1 and not short and not re.search(r"(kubernetes|k8s)\.(io|aws)/", key):
            spec["labels"][key] = values[0]
        else:
            given.lost(None, f"the catalogue has no column for {key}, so the pool may have types that this ruled out")
        return
    spec["catalogue"]["requirements"].append(without_empty({"key": key, "operator": operator, "values": values}))


def _taint(given: Fields) -> Json:
    given.take("timeAdded", Any)
    return given.take_each(key=str, value=str, effect=str)


def _provider_of(node: Fields) -> Json:
    reference = node.child("nodeClassRef")
    reference.take_each(group=Any, kind=Any, apiVersion=Any)
    if not (name := reference.take("name", str)):
        return {}
    node.lost("nodeClassRef", "images, subnets and roles are up to the hook, which gets its name as nodeClass")
    return {"provider": {"parameters": {"nodeClass": name}}}


def _limits_of(given: Fields, types: list[Json]) -> Json:
    limits: dict[str, Any] = given.take_each(nodes=int)
    for resource, amount in given.take_each(**dict.fromkeys(given.keys(), str)).items():
        if resource == "pods" or any(resource in kind["allocatable"] for kind in types):
            limits[resource] = amount
        else:
            given.note(resource, "is left out, since no type of the pool has it")
    return limits
