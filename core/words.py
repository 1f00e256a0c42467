"""Amounts, durations, taints and selectors as an operator would write them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from deadreckon.core.inventory.selectors import Query, Requirement
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.kinds.selectors import NODE_NAME
from deadreckon.schemas.pools.declaration import as_price, in_millionths
from deadreckon.schemas.quantity import format_quantity

_BYTES = ("memory", "ephemeral-storage", "hugepages-")


def amount(resource: str, units: int) -> str:
    """Rounded to be read; `format_quantity` is exact."""
    if resource.startswith(_BYTES):
        for suffix, size in (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20)):
            if units >= size:
                return f"{round(units / size, 2):g}{suffix}"
    return format_quantity(resource, units)


def amounts(units: Mapping[str, int]) -> str:
    return ", ".join(f"{resource} {amount(resource, each)}" for resource, each in sorted(units.items())) or "nothing"


def price(millionths: int) -> str:
    """Without a currency, since pools state none. Rounded to be read."""
    digits = 2 if abs(millionths) >= 100_000_000 else 4 if abs(millionths) >= 10_000 else 6
    whole, _, fraction = f"{as_price(millionths):,.{digits}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(2, '0')}"


def node_type(name: str, capacity_type: str) -> str:
    return name if capacity_type == "on-demand" else f"{name} {capacity_type}"


def offer(data: Mapping[str, Any]) -> str:
    """Of a command or a summary that has a node's `type`, `capacityType`, `zone` and `price`."""
    zone = f" in {data['zone']}" if data.get("zone") else ""
    cost = f" at {price(in_millionths(data['price']))} an hour" if data.get("price") is not None else ""
    return f"{node_type(data['type'], data.get('capacityType', 'on-demand'))}{zone}{cost}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], total: int | None = None, most: int = 3) -> str:
    hidden = (len(items) if total is None else total) - len(items[:most])
    return ", ".join(items[:most]) + (f" and {hidden:,} more" if hidden else "")


def duration(microseconds: int) -> str:
    seconds = max(microseconds, 0) / SECOND
    if seconds < 120:
        return f"{round(seconds, 1):g} s"
    return f"{round(seconds / 60)} min" if seconds < 7200 else f"{round(seconds / 3600):,} h"


def sentence(text: str) -> str:
    """Only for text that starts with a word of ours: a name must keep its case."""
    return text and text[0].upper() + text[1:].removesuffix(".") + "."


def taint(parts: Sequence[str]) -> str:
    key, value, effect = parts
    return f"{key}={value}:{effect}" if value else f"{key}:{effect}"


def requirement(wanted: Requirement) -> str:
    key, operator, values = wanted
    key = "metadata.name" if key == NODE_NAME else key
    if operator in ("In", "NotIn") and len(values) == 1:
        return f"{key}{'=' if operator == 'In' else '!='}{values[0]}"
    return f"{key} {operator} ({', '.join(values)})" if values else f"{key} {operator}"


def selector(requirements: Iterable[Requirement]) -> str:
    return ", ".join(map(requirement, requirements))


def pods_of(query: Query) -> str:
    labels = selector(each for pods in query.selectors for each in pods.labels or ())
    return f"pods with {labels}" if labels else "the pods that its selector takes in"
