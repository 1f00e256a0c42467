"""The rows of the page's list of decisions."""

from deadreckon.console.write_words import what_it_writes
from deadreckon.core import words
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.launch_history import ORDERS
from deadreckon.history.travel.playback import Playback
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.registry import KINDS

_SUBJECT_OF_KIND = {"NodePool": "pool", "Workload": "podgroup"}
_NOT_EXPLAINED = tuple(KINDS.keys() - {"Pod", "Node", "PodGroup"})


def decisions_of(playback: Playback) -> Json:
    """These change when a command is published, even if the model does not."""
    return {
        "feed": [_decision(decision) for decision in reversed(playback.recent.feed())],
        "disputedFrom": playback.recent.disputed_from(),
    }


def _decision(decision: Decision) -> Json:
    command, data = decision.command, decision.command.data
    # A recorded command of a later release may name things in any way.
    namespace = data.get("namespace", "")
    reason, node = data.get("message") or data["reason"], data.get("node", "") if "name" in data else ""
    if written := what_it_writes(command.type, data):
        subject, node, reason = f"pod/{data['pod']}" if data.get("pod") else "", "", f"{written} ({reason})"
    elif data.get("kind") in _NOT_EXPLAINED and "name" in data:
        subject, reason = "", f"{data['kind']} {'/'.join(filter(None, (namespace, data['name'])))}: {reason}"
    elif "room" in data or "fleet" in data:
        kind = "room" if "room" in data else "fleet"
        subject = f"{kind}/{namespace}/{data[kind]}"
    elif "name" in data:
        kind = _SUBJECT_OF_KIND.get(data.get("kind", "")) or data.get("kind", "pod").lower()
        subject = "/".join(filter(None, (kind, namespace, data["name"])))
    else:
        subject = next((f"{kind}/{data[kind]}" for kind in ("node", "launch", "pool") if kind in data), "")
    return {
        "id": command.id,
        "time": command.time,
        "type": command.type,
        "shadow": command.shadow,
        "provenance": decision.provenance,
        "subject": subject,
        "node": node,
        "reason": f"{words.offer(data)}: {reason}" if command.type in ORDERS else reason,
    }
