"""The stated limits on one object, each well above real ones. docs/reference/limits.md says what happens past them.

The core applies them from logic 4 on, so changing one changes decisions.
"""

from collections.abc import Iterable
from typing import NamedTuple

import orjson

# Starts the words for a limit, which a pod's shape keeps among its `unreadable` fields.
PAST_LIMIT = "more than the limit of "


class Limit(NamedTuple):
    most: int
    what: str

    def __str__(self) -> str:
        return f"{PAST_LIMIT}{self.most} {self.what}"


# Of an object's fact as JSON: what we read of it, so no environment values, commands or other annotations.
POD_BYTES = Limit(64 * 1024, "bytes")
OBJECT_BYTES = Limit(256 * 1024, "bytes")
LABELS = Limit(256, "labels")
RESOURCES = Limit(64, "resources")
HOST_PORTS = Limit(128, "host ports")
CLAIMS = Limit(256, "volume claims")
TOLERATIONS = Limit(128, "tolerations")
GATES = Limit(64, "scheduling gates")
CHECKS = Limit(64, "checks")
POD_TERMS = Limit(32, "pod affinity terms and spread constraints")
# Over all of an object's selectors.
REQUIREMENTS = Limit(256, "selector requirements")
POD_SELECTOR_VALUES = Limit(1024, "values and namespaces in pod selectors")
NODE_LABELS = Limit(1024, "labels")
NODE_RESOURCES = Limit(256, "resources")
TAINTS = Limit(64, "taints")
DEVICE_CLAIMS = Limit(32, "resource claims")
# These are Kubernetes' own.
SLICE_DEVICES = Limit(128, "devices")
DEVICE_TRAITS = Limit(32, "attributes and capacities of a device")
DEVICE_TEXT = Limit(64, "characters in a name or a value of a device")
DEVICE_REQUESTS = Limit(288, "requests, sub-requests and constraints")
DEVICE_SELECTORS = Limit(32, "selectors")
SELECTOR_BYTES = Limit(10 * 1024, "bytes")
SELECTOR_COST = Limit(1_000_000, "steps for one device")
CLAIM_DEVICES = Limit(32, "devices")
CLAIM_CONSUMERS = Limit(256, "consumers")
# A selector's cost times the devices of the cluster; and of the search for one pod's devices on one node.
SELECTOR_WORK = Limit(200_000_000, "steps for all devices")
SEARCH_STEPS = Limit(2000, "steps")
POD_DEVICES = Limit(128, "devices")
GROUP_PARTS = Limit(256, "tasks or groups")
# Of one version of a workload. Those that its pods wait for are kept whatever their number.
VERDICTS = Limit(256, "verdicts")
# Of one pool, applied where events are read. Its event and its row then fit a topic of Kafka's default size.
POOL_TYPES = Limit(2000, "types")
POOL_OFFERS = Limit(6000, "types, counted in each of their zones")
POOL_BYTES = Limit(500 * 1024, "bytes")
# Of all pools together, deleted ones that still have nodes included.
POOLS = Limit(100, "pools")
OFFERS = Limit(20_000, "types, counted in each of their pools and zones")
# Every checkpoint has each cluster's policy. This one is applied where events are read.
POLICY_BYTES = Limit(16 * 1024, "bytes")


def size_of(value: object) -> int:
    return len(orjson.dumps(value))


def first_passed(amounts: Iterable[tuple[Limit, int]]) -> Limit | None:
    for limit, amount in amounts:
        if amount > limit.most:
            return limit
    return None
