"""From whatever a producer or a file holds to validated facts. Kafka records and files share this one path."""

import re
from difflib import get_close_matches
from typing import NamedTuple

from deadreckon.schemas.base import BadInput, Json, format_time, parse_time, quoted, validate
from deadreckon.schemas.events import EVENTS, HistoryLost
from deadreckon.schemas.foreign_types import remedy_for
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.limits import POLICY_BYTES, size_of
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.schemas.objects import fact_of, trim
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.python_client import in_api_spelling
from deadreckon.schemas.replicas import pod_fact
from deadreckon.schemas.stored.entry import Fact
from deadreckon.schemas.stored.fields import fields_after, first_field_after, without
from deadreckon.schemas.unwrapping import Unreadable, unwrap as unwrap

_CLUSTER_NAME = re.compile(r"[^\x00-\x1f\x7f]{1,253}")


class Admitted(NamedTuple):
    cluster: str
    # The event's own time. Files go by it; live, the sequencer's clock counts.
    time: int | None
    fact: Fact


def admit(event: object, default_cluster: str = DEFAULT_CLUSTER) -> Admitted:
    """Validate one event and reduce it to its fact. Raises BadInput, naming the field."""
    if isinstance(event, Unreadable):
        raise event.error
    if not isinstance(event, dict):
        raise BadInput("", f"an event is an object with `type` and `data`, not {quoted(event)}")
    name = event.get("type")
    if not isinstance(name, str) or name not in EVENTS:
        raise BadInput("type", _unknown_type(name, event.get("data")))
    cluster = event.get("cluster") or default_cluster
    if not isinstance(cluster, str) or not _CLUSTER_NAME.fullmatch(cluster):
        raise BadInput("cluster", f"{quoted(cluster)} is not a name of 1 to 253 printable characters")
    try:
        time = None if event.get("time") is None else parse_time(event["time"])
    except BadInput as error:
        raise error.within("time") from None
    try:
        return Admitted(cluster, time, {"type": name, "data": _data(name, event.get("data"))})
    except BadInput as error:
        raise error.within("data") from None


def trimmed_event(event: Json, admitted: Admitted) -> Json:
    """Without its cluster, and the fields that nobody reads. It is admitted as the same fact."""
    data = admitted.fact["data"]
    if kind := EVENTS[event["type"]].kind:
        # Without its tag, an object would be deleted at the end of its own list.
        tag = {"list": data["list"]} if "list" in data else {}
        data = trim(kind, event["data"]) | tag
    trimmed = {"type": event["type"], "data": data}
    if admitted.time is not None:
        trimmed["time"] = format_time(admitted.time)
    return trimmed


def _data(name: str, data: object) -> Json:
    event_type = EVENTS[name]
    if data is None and not event_type.schema.model_fields:
        return {}
    if not isinstance(data, dict):
        raise BadInput("", "is required" if data is None else f"should be an object, not {quoted(data)}")
    if event_type.kind:
        data = in_api_spelling(data)
        return pod_fact(data) if event_type.kind == "Pod" else fact_of(event_type.kind, data)
    parsed = validate(event_type.schema, data)
    if isinstance(parsed, Policy):
        return _within_limit(parsed.stated())
    if isinstance(parsed, HistoryLost) and parsed.policy:
        return parsed.to_json() | {"policy": _within_limit(parsed.policy.stated())}
    return parsed.to_json()


def _within_limit(policy: Json) -> Json:
    if size_of(policy) > POLICY_BYTES.most:
        raise BadInput("", f"the policy has {POLICY_BYTES}")
    return policy


def _unknown_type(name: object, data: object) -> str:
    if name is None:
        return "is required"
    similar = get_close_matches(str(name)[:64], EVENTS, n=1)
    remedy = remedy_for(name, data) or (f"did you mean {similar[0]}?" if similar else "")
    return f"{quoted(name)} is not an event type" + (f"; {remedy}" if remedy else "")


def can_wait_for_raise(logic: int, fact: Fact) -> bool:
    """Whether to drop it without a dead letter: every cluster has such objects, and nobody sent them on purpose."""
    event_type = EVENTS[fact["type"]]
    return event_type.since_logic > logic and bool(event_type.kind) and KINDS[event_type.kind].is_optional


def as_of(logic: int, fact: Fact) -> Fact:
    """For the journal of a cluster under an older logic. Raises BadInput for an event or field that it lacks."""
    event_type = EVENTS[fact["type"]]
    if event_type.since_logic > logic:
        raise BadInput("type", f"{fact['type']} needs logic {event_type.since_logic}; run `deadreckon upgrade`")
    if event_type.kind and (later := fields_after(KINDS[event_type.kind].fact, logic)):
        return {**fact, "data": without(KINDS[event_type.kind].as_read_by(fact["data"], logic), later)}
    if event_type.kind or not (found := first_field_after(event_type.schema, logic, fact["data"])):
        return fact
    error = BadInput(".".join(found[0]), f"needs logic {found[1].logic}; run `deadreckon upgrade`")
    if event_type.refusal is None:
        raise error.within("data")
    name, data = event_type.refusal(fact["data"], error)
    return {**fact, "type": name, "data": data}
