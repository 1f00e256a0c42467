"""The Event of a crashed room. Its log lines go from the pod to the Event, and never through Kafka."""

from deadreckon.cluster.actuator.notices import Notice
from deadreckon.cluster.messages import MOST_MESSAGE_BYTES, printable
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_commands import RoomCrash, RoomDelete


def crash_notice(order: RoomDelete, crash: RoomCrash, pod: Json | None) -> Notice:
    """On the Fleet, which outlives the pod. A fleet that was declared by an event has no object."""
    note = printable(crash.message)
    if output := _last_output(pod or {}, crash.container):
        note += " Its last output: "
        space = max(MOST_MESSAGE_BYTES - len(note.encode()), 1)
        note += output.encode(errors="replace")[-space:].decode(errors="ignore")
    kind, name, uid = ("Fleet", order.fleet, crash.fleet_uid) if crash.fleet_uid else ("Pod", order.room, order.uid)
    subject = {"namespace": order.namespace, "name": name, "uid": uid}
    return Notice(kind, subject, "RoomCrashed", "Deleting", note, warning=True, cause=order.room)


def _last_output(pod: Json, container: str) -> str:
    """Its termination message, which with `FallbackToLogsOnError` is the end of its log."""
    status = pod.get("status") or {}
    for each in (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())):
        for field in ("state", "lastState") if each["name"] == container else ():
            if ended := (each.get(field) or {}).get("terminated"):
                return " | ".join(filter(None, map(str.strip, ended.get("message", "").splitlines())))
    return ""
