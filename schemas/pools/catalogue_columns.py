"""What each column of a catalogue means."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from deadreckon.schemas import names
from deadreckon.schemas.pools.declaration import NodeType
from deadreckon.schemas.pools.syntax import is_native_resource

# By meaning. Of several in one catalogue, the first counts: allocatable amounts come before the machine's own.
ALIASES: dict[str, tuple[str, ...]] = {
    "name": ("instance_type", names.INSTANCE_TYPE, "name", "machine_type", "type"),
    "price": ("price", "usd_per_hour", "eur_per_hour", "price_per_hour", "hourly_price", "price_hour", "price_usd"),
    "cpu": ("allocatable_cpu_m", "allocatable_cpu", "cpu_m", "cpu", "cpus", "vcpu", "vcpus"),
    "memory": (
        *("allocatable_memory_mib", "allocatable_memory_gib", "allocatable_memory"),
        *("memory", "memory_mib", "memory_gib"),
    ),
    "pods": ("pods", "max_pods"),
    "ephemeral-storage": ("ephemeral-storage",),
    "gpus": ("gpus", "gpu"),
    "arch": ("arch", "architecture", names.ARCHITECTURE),
    "os": ("os", names.OPERATING_SYSTEM),
    "zones": ("zones", "zone", names.ZONE),
    "capacityType": ("capacity_type", names.CAPACITY_TYPE),
    "labels": ("labels",),
}
_OTHER_FIELDS = [
    field.alias or name
    for name, field in NodeType.model_fields.items()
    if (field.alias or name) not in (*ALIASES, "allocatable")
]
LABEL_PREFIX = "label:"
# No extended resource is in these domains.
_LABEL_DOMAINS = re.compile(r"([^/]*\.)?(kubernetes\.io|k8s\.io|karpenter\.[^/]+)/")
_QUALIFIED = re.compile(r"[a-z0-9.-]+\.[a-z0-9-]+/")


def plain(column: str) -> str:
    """`Max pods`, `max_pods` and `maxPods` are one column."""
    return re.sub(r"[^a-z0-9]", "", column.lower())


class CatalogueColumns(NamedTuple):
    """Each maps to columns, as the catalogue spells them."""

    by_meaning: dict[str, str]
    # Further fields of a type, such as maxNodes.
    fields: dict[str, str]
    resources: dict[str, str]
    labels: dict[str, str]

    @classmethod
    def among(cls, columns: Iterable[str]) -> "CatalogueColumns":
        found = cls({}, {}, {}, {})
        rest = {plain(column): column for column in columns if not _is_label(column)}
        for meaning, aliases in ALIASES.items():
            if column := next((rest[plain(each)] for each in aliases if plain(each) in rest), None):
                found.by_meaning[meaning] = column
        found.fields.update({name: rest[plain(name)] for name in _OTHER_FIELDS if plain(name) in rest})
        for column in columns:
            if _is_label(column):
                found.labels[column[len(LABEL_PREFIX) :].strip()] = column
            elif column in found.by_meaning.values():
                continue
            elif _LABEL_DOMAINS.match(column):
                found.labels[column] = column
            elif _QUALIFIED.match(column) or (is_native_resource(column) and column not in ALIASES):
                found.resources[column] = column
        return found

    def used(self) -> set[str]:
        return {column for part in self for column in part.values()}


def _is_label(column: str) -> bool:
    return column.lower().startswith(LABEL_PREFIX)
