"""An event or a command as an item of an answer's trail, and as a row of its table."""

from deadreckon.core import words
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.launch_history import ORDERS
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.stored.entry import Entry, Fact

_PROVENANCE = {
    "sent": ("> ", ""),
    "sent-only": ("> ", " [a replay differs]"),
    "never-sent": ("~ ", " [never sent]"),
    "recomputed": ("~ ", ""),
}


def item_row(item: Json) -> list[str]:
    source = "{topic}[{partition}]@{offset}".format(**item["source"]) if item.get("source") else ""
    repeats = f" (x{item['repeats'] + 1})" if "repeats" in item else ""
    sign, remark = _PROVENANCE[item["provenance"]] if "id" in item else ("", "")
    what = f"{sign}{item['type']} {item['summary']}".rstrip() + repeats + remark
    return [str(item["offset"]), item["time"][11:23].removesuffix("Z"), what, source]


def event_item(entry: Entry, position: int, event: Fact) -> Json:
    source = event.get("source")
    return {
        "offset": entry.offset,
        "order": position,
        "time": format_time(entry.time),
        "type": event["type"],
        "summary": _gist(event["type"], event["data"]),
        "source": source and dict(zip(("topic", "partition", "offset", "position"), source, strict=True)),
    }


def command_item(decision: Decision, order: int) -> Json:
    command, data = decision.command, decision.command.data
    target = " on ".join(filter(None, (data.get("name") or data.get("room") or data.get("request"), data.get("node"))))
    if command.type == "room.status":
        target += f" is {data['state']}"
    elif command.type in ORDERS:
        target = f"{data['launch']}: {words.offer(data)}"
    target = target or data.get("launch", "")
    return {
        "offset": command.offset,
        "order": order,
        "provenance": decision.provenance,
        "id": command.id,
        "time": format_time(command.time),
        "type": f"shadow.{command.type}" if command.shadow else command.type,
        "summary": f"{target} ({data.get('message') or data['reason']})".lstrip(),
    }


def _gist(kind: str, data: Json) -> str:
    if kind.startswith("pod."):
        marks = [data["phase"], *(mark for mark in ("ready", "terminating") if mark in data)]
        return f"{data['name']}{' on ' + data['node'] if 'node' in data else ''} ({', '.join(marks)})"
    if kind == "pool.declared":
        return f"{data['name']} ({words.counted(len(data['types']), 'type')})"
    if kind == "machines.listed":
        return f"{data['pool']} ({words.counted(len(data['machines']), 'machine')})"
    if kind in ("node.observed", "node.deleted"):
        marks = [taint[0] for taint in data["taints"]] + ["cordoned"] * data["unschedulable"]
        marks += ["not ready"] * (not data["ready"])
        size = words.amounts({key: units for key, units in data["allocatable"].items() if key in ("cpu", "memory")})
        return f"{data['name']} ({', '.join([size, *marks])})"
    if kind == "fleet.declared":
        size = "autoscaled" if "autoscaling" in data else f"{data['replicas']} replicas"
        return f"{data['name']} ({data['version']}, {size})"
    fields = (
        "kind",
        "name",
        "check",
        "room",
        "request",
        "node",
        "launch",
        "machine",
        "code",
        "mode",
        "logic",
        "status",
        "event",
        "reason",
        "message",
    )
    return " ".join(str(data[field]) for field in fields if data.get(field))
