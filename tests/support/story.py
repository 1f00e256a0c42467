"""Tell the core a story, entry by entry, and read its commands.

Every entry is also a test of the tables: a twin restored from the checkpointed rows must decide exactly the same.
"""

import itertools
from dataclasses import dataclass

import orjson

from deadreckon.core.model import Model
from deadreckon.core.placement.plugins.building import no_plugins
from deadreckon.core.summary import summarize
from deadreckon.schemas.base import SECOND, format_time, parse_time
from deadreckon.schemas.commands import COMMANDS
from deadreckon.schemas.intake import admit, as_of
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import LOGIC

EPOCH = parse_time("2030-06-01T00:00:00Z")
_resource_versions = itertools.count(1)


@dataclass(frozen=True)
class Sent:
    type: str
    second: float
    id: str
    shadow: bool
    data: dict

    def __getattr__(self, field):
        return self.data[field]


class Story:
    def __init__(self, *events, live=False, logic=LOGIC, plugins=no_plugins, **policy):
        self.model, self.plugins = Model("test", plugins=plugins), plugins
        self.live, self.logic = live, logic
        self.entries = []
        self.commands = []
        self.rows = {}
        self.at(0, *([event("policy.changed", **policy)] if policy else []), *events)

    def at(self, second, *events, behind=False, logic=None):
        logic = logic or self.logic
        facts = [each["fact"] if "fact" in each else as_of(logic, admit(each).fact) for each in events]
        entry = Entry("test", len(self.entries), EPOCH + round(second * SECOND), facts, behind, self.live, logic)
        stored = entry.encode()
        self.entries.append(Entry.decode(stored, entry.offset))
        twin = Model.restore("test", reversed(self.rows.items()), self.plugins)
        twin.parts.concerns.skip_nothing()
        assert twin.next_deadline() == self.model.next_deadline()
        commands = self.model.step(entry)
        assert _wire(twin.step(Entry.decode(stored, entry.offset))) == _wire(commands)
        for key, row in self.model.changed_rows().items():
            self.rows.pop(key, None) if row is None else self.rows.update({key: row})
        assert self.rows == dict(self.model.rows()), "a row changed without being marked"
        assert self.rows == dict(twin.rows())
        for command in commands:
            assert COMMANDS[command.type][0].model_validate(command.data, extra="forbid").reason
            second = (command.time - EPOCH) / SECOND
            self.commands.append(Sent(command.type, second, command.id, command.shadow, command.data))
        return self

    def sent(self, kind, **fields):
        return [each for each in self.commands if each.type == kind and fields.items() <= each.data.items()]

    def times(self, kind, **fields):
        return [each.second for each in self.sent(kind, **fields)]

    def firsts(self, kind, subject="name"):
        return {each.data[subject]: each.second for each in reversed(self.sent(kind))}

    @property
    def placed(self):
        """Where each pod was last bound."""
        return {each.name: each.node for each in self.sent("pod.bind")}

    def why_pending(self, name):
        return self.sent("pod.unschedulable", name=name)[-1].message

    @property
    def state(self):
        return summarize(self.model)

    def cpu(self, node):
        return self.state["nodes"][node]["requested"]["cpu"]


def _wire(commands):
    return [orjson.dumps(command.to_json()) for command in commands]


def stamp(second):
    return format_time(EPOCH + round(second * SECOND))


def event(kind, /, **data):
    return {"type": kind, "data": data}


def next_version():
    return str(next(_resource_versions))


def observed(word, name, *, uid=None, labels=None, annotations=None, metadata=None, **rest):
    identity = {"name": name, "uid": uid or name, "resourceVersion": next_version()}
    details = {"labels": labels or {}, "annotations": annotations or {}, **(metadata or {})}
    return event(f"{word}.observed", metadata=identity | details, **rest)


def gone(seen):
    metadata = {**seen["data"]["metadata"], "resourceVersion": next_version()}
    return event(seen["type"].replace("observed", "deleted"), **{**seen["data"], "metadata": metadata})


def node(name, cpu=8, *, labels=None, annotations=None, uid=None, has=None, status=None, **spec):
    status = {"allocatable": {"cpu": cpu, "memory": "32Gi", "pods": 110, **(has or {})}, **(status or {})}
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return observed("node", name, uid=uid, labels=labels, annotations=annotations, spec=spec, status=status)


def pod(name, cpu=1, *, on=None, phase=None, ready=None, uid=None, labels=None, annotations=None, **spec):
    """Further keywords are fields of its spec, but for: owner, namespace, created, terminating, wants, ports."""
    metadata = {"namespace": spec.pop("namespace", "default")}
    if owner := spec.pop("owner", f"ReplicaSet/{name}"):
        kind, owner_name = owner.split("/")
        metadata["ownerReferences"] = [{"kind": kind, "name": owner_name, "uid": owner, "controller": True}]
    if (created := spec.pop("created", None)) is not None:
        metadata["creationTimestamp"] = stamp(created)
    if spec.pop("terminating", False):
        metadata["deletionTimestamp"] = stamp(0)
    requests = {"cpu": cpu, **spec.pop("wants", {})}
    container = {"name": "app", "image": "app:7", "resources": {"requests": requests}, "ports": spec.pop("ports", [])}
    spec = {"schedulerName": "deadreckon", "containers": [container], "nodeName": on, **spec}
    phase = phase or ("Running" if on else "Pending")
    is_ready = phase == "Running" if ready is None else ready
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(is_ready)}]}
    details = {"uid": uid, "labels": labels, "annotations": annotations, "metadata": metadata}
    return observed("pod", name, **details, spec=spec, status=status)


def budget(name, allowed, **labels):
    return observed("pdb", name, spec={"selector": {"matchLabels": labels}}, status={"disruptionsAllowed": allowed})


def listed(kind, *objects):
    """A complete list that holds just these."""
    marker = {"kind": kind, "list": next_version(), "resourceVersion": next_version()}
    return [event("list.started", **marker), *objects, event("list.ended", **marker)]


def answer(outcome, uid, on, **fields):
    return event(f"binding.{outcome}", uid=uid, node=on, **fields)


def fleet(version, replicas, **fields):
    container = {"name": "server", "image": f"game:{version}", "ports": [{"name": "play", "containerPort": 7777}]}
    template = {"spec": {"containers": [container]}}
    return event("fleet.declared", name="duel", version=version, replicas=replicas, template=template, **fields)


def room_pod(name, version="v1", on="n1", **fields):
    labels = {"deadreckon.io/fleet": "duel", "deadreckon.io/fleet-version": version}
    return pod(name, "500m", on=on, labels=labels, owner="Fleet/duel", **fields)


def ping(name, status="ready", **fields):
    return event("room.reported", fleet="duel", room=name, status=status, **fields)


def serving(*names, version="v1", status="ready", on="n1"):
    return [each for name in names for each in (room_pod(name, version, on), ping(name, status))]


def ask(key, **fields):
    return event("room.requested", fleet="duel", request=key, **fields)
