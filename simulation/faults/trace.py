"""A run told line by line: what changed in the cluster, what was journaled, and what was commanded."""

from collections.abc import Callable

import orjson

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import claims, fit, reading
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.faults.kafka import MemoryKafka, command_in
from deadreckon.streams.log import Record

_TELLING = (
    *("kind", "name", "room", "uid", "node", "phase", "terminating", "status", "state", "request"),
    *("version", "check", "sequence", "plan", "pool", "launch", "type", "zone", "code", "reason", "message"),
)


def follow(cluster: SimulatedCluster, kafka: MemoryKafka, say: Callable[[str, str], None]) -> None:
    def on_change(change: Change) -> None:
        found = change.new
        state = "gone" if change.deleted else _state(found)
        cause = f" (our {change.request})" if change.request else ""
        say("cluster", f"{change.kind} {reading.name(found)} {reading.uid(found)} @{change.version}: {state}{cause}")

    def on_entry(record: Record) -> None:
        entry = orjson.loads(record.value or b"")
        place = f"{record.offset}{' behind' if entry['behind'] else ''}"
        for fact in entry["events"] or [{"type": "(a deadline)", "data": {}}]:
            say("journal", f"{place}: {fact['type']} {_gist(fact['data'])}")

    def on_command(record: Record) -> None:
        command = command_in(record)
        prefix = "shadow." if command.shadow else ""
        say("command", f"{command.offset}/{command.index}: {prefix}{command.type} {_gist(command.data)}")

    for kind in ("Node", "Pod", "Fleet", "NodePool", "PodGroup", claims.VOLUME, claims.CLAIM, claims.DEVICE_CLAIM):
        cluster.store.observe(kind, on_change, first=True)
    cluster.machines.observers.insert(0, lambda host, uid: say("cluster", f"{host} starts the VM of {uid}"))
    cluster.games.observers.insert(0, lambda room, match: say("cluster", f"{match} goes to {reading.name(room.pod)}"))
    cluster.cloud.start_observers.insert(0, lambda each: say("cloud", f"{each.name} starts, for {each.launch}"))
    cluster.cloud.delete_observers.insert(0, lambda each: say("cloud", f"{each.name} is deleted"))
    kafka.observe("journal", on_entry)
    kafka.observe("commands", on_command)


def _state(found: Json) -> str:
    ending = ", terminating" if reading.terminating(found) else ""
    if found["kind"] == "Pod":
        unready = ", not ready" if reading.phase(found) == "Running" and not reading.ready(found) else ""
        return f"{reading.phase(found)} on {reading.node_of(found) or 'no node'}{unready}{ending}"
    if found["kind"] == "Node":
        state = "cordoned" if fit.is_cordoned(found) else "ready" if reading.ready(found) else "not ready"
        return ", ".join([state, *(taint["key"] for taint in reading.taints(found) if taint["key"] != names.DISRUPTED)])
    if found["kind"] == "NodePool":
        prices = {each["name"] + "/" + each["capacityType"]: each["price"] for each in found["spec"]["types"]}
        return f"{prices} {[found['spec'].get(key) for key in ('limits', 'headroom', 'provider')]}"
    if found["kind"] == "PersistentVolume":
        return f"on {reading.volume_host(found)}, for {found['spec'].get('claimRef', {}).get('name', 'no claim')}"
    if found["kind"] == claims.CLAIM:
        volume, selected = found["spec"].get("volumeName", "no volume"), reading.selected_node(found) or "no node"
        return f"{claims.class_of(found)} {reading.phase(found)}, has {volume}, {selected} is selected"
    if found["kind"] == claims.DEVICE_CLAIM:
        return f"has {claims.devices_of(found)} for {claims.consumers_of(found)}{ending}"
    if found["kind"] == "PodGroup":
        return f"needs {found['spec']['minMember']} {reading.annotations(found) or ''}"
    return f"{found['spec']['version']}, replicas {found['spec'].get('replicas', 'by autoscaling')}{ending}"


def _gist(data: Json) -> str:
    return " ".join(f"{key}={data[key]}" for key in _TELLING if data.get(key))
