"""A command as one line for people."""

from deadreckon.console.logs import printable
from deadreckon.console.write_words import what_it_writes
from deadreckon.core import words
from deadreckon.schemas.base import format_time
from deadreckon.schemas.commands import Command


def describe(command: Command) -> str:
    data = command.data
    name = data.get("name") or "/".join(str(data[key]) for key in ("fleet", "room", "workload", "check") if key in data)
    subject = "/".join(filter(None, [str(data.get("namespace", "")), str(name)]))
    subject = " -> ".join(filter(None, [subject, str(data.get("node", ""))]))
    if "launch" in data and "node" not in data:
        subject = f"{data['launch']}: {words.offer(data)}" if "type" in data else str(data["launch"])
    subject = subject or str(data.get("pool", ""))
    if "request" in data:
        subject += f" for {data['request']}"
    subject = what_it_writes(command.type, data) or subject
    kind = f"shadow.{command.type}" if command.shadow else command.type
    why = data.get("message") or data.get("reason", "")
    return printable(f"{format_time(command.time)}  {kind:<17}  {subject or command.cluster}  ({why})")
