"""Row keys that are computed. They are functions of stored facts alone, and must never change."""

import hashlib
from typing import Any

import orjson

from deadreckon.schemas.kinds.pod import PodFact

# ((namespace, shape, labels, owner, checks), resident, terminating)
Traits = tuple[tuple[Any, Any, Any, Any, Any], bool, bool]


def traits_of(fact: PodFact) -> Traits:
    """What makes pods alike. A new trait goes into the shape, where an older fact lacks it and so keeps its key."""
    parts = fact["namespace"], fact["shape"], fact.get("labels"), fact.get("owner"), fact.get("checks")
    return parts, "resident" in fact, "terminating" in fact


def canonical(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def key_of(content: bytes) -> str:
    """Of a pod's canonical traits, this is the key of its line."""
    return hashlib.blake2b(content, digest_size=12).hexdigest()
