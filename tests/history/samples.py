"""Small events and objects, and a way to read any bytes as a history."""

import json

from deadreckon.history.replay import read_history
from deadreckon.schemas.base import SECOND, format_time, parse_time

START = parse_time("2026-01-01T00:00:00Z")


def stamp(seconds):
    return format_time(START + int(seconds * SECOND))


def node(name, cpu="4", **metadata):
    status = {"allocatable": {"cpu": cpu, "memory": "16Gi", "pods": "110"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, **metadata}, "status": status}


def pod(name, cpu="1", **metadata):
    container = {"name": "main", "resources": {"requests": {"cpu": cpu}}}
    spec = {"schedulerName": "deadreckon", "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}, "spec": spec}


def observed(found, at=None, **fields):
    return event(f"{found['kind'].lower()}.observed", found, at, **fields)


def event(kind, data, at=None, **fields):
    return {"type": kind, "data": data, **({} if at is None else {"time": stamp(at)}), **fields}


def lines(*documents):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in documents)


def saved(folder, content, name="events"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def entries_in(folder, *contents, cluster=None):
    paths = [saved(folder, content, f"events{number or ''}") for number, content in enumerate(contents)]
    return list(read_history(paths, cluster).entries())
