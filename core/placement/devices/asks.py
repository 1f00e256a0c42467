"""What a claim asks for, with its classes filled in. Claims from one template ask the same, and share their work."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from deadreckon.core.placement.devices.cel.selector import compiled
from deadreckon.core.placement.devices.pools import Reads
from deadreckon.schemas.base import Json
from deadreckon.schemas.stored.rows import ObjectRow


class Alternative(NamedTuple):
    # REQUEST, or REQUEST/SUBREQUEST.
    name: str
    device_class: str
    # The class's, then its own.
    selectors: tuple[str, ...]
    # Or ALL.
    wanted: int
    is_admin: bool
    # The claim's constraints that apply to it: each one's number and attribute.
    agrees_on: tuple[tuple[int, str], ...]


# Of each request of one claim, the alternatives.
Requests = tuple[tuple[Alternative, ...], ...]
# Of each claim of a pod that has no devices yet.
Ask = tuple[Requests, ...]


def requests_of(spec: Json, classes: Mapping[str, ObjectRow]) -> Requests:
    """Its classes must exist."""

    def alternative(fact: Json) -> Alternative:
        name = fact["name"]
        agrees_on = [
            (number, attribute)
            for number, (attribute, names) in enumerate(spec["constraints"])
            if not names or name in names or name.partition("/")[0] in names
        ]
        selectors = (*classes[fact["deviceClass"]].fact["selectors"], *fact["selectors"])
        return Alternative(name, fact["deviceClass"], selectors, fact["count"], "admin" in fact, tuple(agrees_on))

    return tuple([tuple(map(alternative, request)) for request in spec["requests"]])


def alternatives_in(ask: Ask) -> Iterator[Alternative]:
    return (alternative for requests in ask for request in requests for alternative in request)


def reads_of(ask: Ask) -> Reads:
    names: set[str] = set()
    for alternative in alternatives_in(ask):
        names.update(attribute.rpartition("/")[2] for _, attribute in alternative.agrees_on)
        for expression in alternative.selectors:
            if (reads := compiled(expression).reads) is None:
                return None
            names |= reads
    return frozenset(names)
