"""The objects of a story, with the API server, the controllers and the provider that obey its commands."""

import copy
import random

from deadreckon.schemas.commands import COMMAND_TYPES
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.names import DISRUPTED
from tests.support import devices, volumes
from tests.support.pools import ZONE, joins
from tests.support.story import answer, event, gone, listed, next_version, ping, room_pod, stamp

_WORDS = {name: kind.word for name, kind in KINDS.items()} | {"NodePool": "pool", "Fleet": "fleet"}


class PlayedCluster:
    """Methods return the events that tell of what they did. A subclass sets `story`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.second, self._obeyed, self._count = self.random.choice, 0, 0, 0
        # The last event of each object by its kind's word and its name, and the pool of each machine by its launch.
        self.objects, self.machines, self._launched = {}, {}, set()
        self.due, self._chance = [], 1.0

    def sometimes(self, chance):
        return self.random.random() < chance

    def some(self, chance=0.3, **fields):
        return {name: value for name, value in fields.items() if self.sometimes(chance)}

    def new_name(self, prefix):
        self._count += 1
        return f"{prefix}{self._count}"

    def names(self, word):
        return [name for each, name in self.objects if each == word]

    def any_name(self, word):
        return self.pick(self.names(word) or [None])

    def get(self, word, name):
        return self.objects.get((word, name), {}).get("data")

    def node_of(self, pod):
        return self.get("pod", pod)["spec"].get("nodeName")

    def put(self, *events):
        for each in events:
            metadata = each["data"].get("metadata", each["data"])
            self.objects[each["type"].partition(".")[0], metadata["name"]] = each
            if each["type"] == "node.observed" and (launch := metadata["labels"].get("deadreckon.io/launch")):
                self.machines[launch] = metadata["labels"]["deadreckon.io/pool"]
        return list(events)

    def change(self, word, name, **parts):
        if (word, name) not in self.objects:
            return []
        seen = volumes.rewritten(self.objects[word, name])
        for part, fields in parts.items():
            seen["data"][part] = seen["data"].get(part, {}) | fields
        return self.put(seen)

    def delete(self, word, name):
        if (seen := self.objects.pop((word, name), None)) is None:
            return []
        if word == "pod":
            self.due.append(lambda: self._clean_up_after(seen["data"]["metadata"]))
        return [gone(seen) if "metadata" in seen["data"] else event(f"{word}.deleted", name=name)]

    def lists(self):
        of_kinds = {kind: [self.objects[word, name] for name in self.names(word)] for kind, word in _WORDS.items()}
        return [each for kind, objects in of_kinds.items() for each in listed(kind, *objects)]

    def with_own_claims(self, seen):
        metadata, spec = seen["data"]["metadata"], seen["data"]["spec"]
        name, made = metadata["name"], [seen]
        if any("ephemeral" in each for each in spec.get("volumes", ())):
            made.append(volumes.claim(f"{name}-data", owner=(name, metadata["uid"])))
        if any("resourceClaimTemplateName" in each for each in spec.get("resourceClaims", ())):
            seen["data"]["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": f"{name}-gpu"}]
            made.append(devices.claim(f"{name}-gpu", owner=name))
        return made

    def _clean_up_after(self, pod):
        events = self.delete("pvc", f"{pod['name']}-data") + self.delete("resourceclaim", f"{pod['name']}-gpu")
        for name in self.names("resourceclaim"):
            users = self.get("resourceclaim", name)["status"].get("reservedFor", [])
            if (staying := [each for each in users if each["uid"] != pod["uid"]]) != users:
                events += self._reserve(name, staying)
        return events

    def _reserve(self, claim, users, allocation=None):
        status = {"reservedFor": users} | ({"allocation": allocation} if allocation or not users else {})
        return self.change("resourceclaim", claim, status=status)

    def restart(self, name):
        """Its controller makes another."""
        if not (old := self.get("pod", name)) or "deadreckon.io/fleet" in old["metadata"]["labels"]:
            return self.delete("pod", name)
        new, successor = copy.deepcopy(old), self.new_name(f"{name.partition('.')[0]}.")
        new["metadata"] |= {"name": successor, "uid": successor, "resourceVersion": next_version()}
        new["metadata"].pop("deletionTimestamp", None)
        new["spec"]["nodeName"], new["status"] = None, {"phase": "Pending"}
        return self.delete("pod", name) + self.put(*self.with_own_claims(event("pod.observed", **new)))

    def lose_node(self, name):
        if not (found := self.get("node", name)):
            return []
        self.machines.pop(found["metadata"]["labels"].get("deadreckon.io/launch"), None)
        events = self.delete("node", name) + self.delete("resourceslice", f"{name}-{devices.DRIVER}")
        return events + [each for pod in self.names("pod") if self.node_of(pod) == name for each in self.restart(pod)]

    def obey(self, chance=1.0):
        """Below a chance of 1, work is late and out of order, and some of it fails."""
        commands, self._obeyed = self.story.commands[self._obeyed :], len(self.story.commands)
        self.due += [lambda each=each: self._effects(each) for each in commands if not each.shadow]
        self._chance, due, self.due, events = chance, self.due, [], []
        for work in due:
            events.extend(work()) if self.sometimes(chance) else self.due.append(work)
        return events

    def _effects(self, command):
        obey = getattr(self, f"_{command.type.replace('.', '_')}", None)
        if "version" in command.data and "podUid" in command.data:
            found = self.get(_WORDS[command.data.get("kind") or COMMAND_TYPES[command.type].KIND], command.name)
            if not found or found["metadata"]["resourceVersion"] != str(command.version):
                return []
        return obey(command) if obey else []

    def _pod_bind(self, command):
        if not self.get("pod", command.name) or self.node_of(command.name) or not self.sometimes(self._chance + 0.1):
            return [answer("rejected", command.uid, command.node)]
        if not self.get("node", command.node):
            return [answer("rejected", command.uid, command.node)]
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        events = self.change("pod", command.name, spec={"nodeName": command.node}, status=status)
        return events + [ping(command.name)] * command.name.startswith("duel")

    def _pod_evict(self, command):
        self.due.append(lambda: self.restart(command.name))
        return self.change("pod", command.name, metadata={"deletionTimestamp": stamp(self.second)})

    def _room_create(self, command):
        return [] if self.get("pod", command.room) else self.put(room_pod(command.room, command.version, None))

    def _room_delete(self, command):
        return self.delete("pod", command.room)

    def _node_cordon(self, command):
        taint = {"key": DISRUPTED, "value": command.data.get("plan", ""), "effect": "NoSchedule"}
        return self.change("node", command.node, spec={"taints": [taint]})

    def _node_uncordon(self, command):
        return self.change("node", command.node, spec={"taints": []})

    def _node_remove(self, command):
        return self.lose_node(command.node)

    def _node_create(self, command):
        if command.launch in self._launched:
            return []
        self._launched.add(command.launch)
        if not self.sometimes(self._chance):
            return [event("node.failed", launch=command.launch, code="NoCapacity")]
        self.machines[command.launch] = command.pool
        self.due.append(lambda: self._join(command))
        return [event("node.created", launch=command.launch)]

    def _join(self, command):
        if command.launch not in self.machines:
            return []
        seen = joins(command)
        seen["data"]["metadata"]["creationTimestamp"] = stamp(self.second)
        return self.put(seen, *[devices.gpus(command.launch, 2)] * (command.pool == "gpu"))

    def _node_abandon(self, command):
        self.machines.pop(command.launch, None)
        return [*self.lose_node(command.launch), event("node.failed", launch=command.launch, code="Abandoned")]

    def _machines_list(self, command):
        found = [{"launch": launch} for launch, pool in self.machines.items() if pool == command.pool]
        return [event("machines.listed", pool=command.pool, asked=command.asked, machines=found)]

    def _volume_bind(self, command):
        reference = {"namespace": "default", "name": command.claim, "uid": command.claimUid}
        self.due.append(lambda: self._complete(command.claim, command.name))
        return self.change("pv", command.name, spec={"claimRef": reference})

    def _complete(self, claim, volume):
        bound = {"phase": "Bound"}
        return self.change("pv", volume, status=bound) + self.change(
            "pvc", claim, spec={"volumeName": volume}, status=bound
        )

    def _volume_provision(self, command):
        self.due.append(lambda: self._provision(command))
        return self.change("pvc", command.name, metadata={"annotations": {volumes.SELECTED_NODE: command.node}})

    def _provision(self, command):
        if not (node := self.get("node", command.node)) or not self.sometimes(self._chance):
            return self._volume_unselect(command)
        zone, name = node["metadata"]["labels"].get(ZONE), self.new_name("pv")
        made = volumes.volume(name, "fast", zone=zone, claimed=command.name, driver=volumes.DRIVER)
        return self.put(made) + self._complete(command.name, name)

    def _volume_unselect(self, command):
        return self.change("pvc", command.name, metadata={"annotations": {}})

    def _write_withdraw(self, command):
        return self.change(_WORDS[command.kind], command.name)

    def _resourceclaim_protect(self, command):
        return self.change("resourceclaim", command.name, metadata={"finalizers": command.finalizers})

    def _resourceclaim_reserve(self, command):
        return self._reserve(command.name, list(command.reservedFor), command.data.get("allocation"))

    _resourceclaim_release = _resourceclaim_reserve

    def _podgroup_status(self, command):
        return self.change("podgroup", command.name, status={"phase": "Inqueue"})

    def _cluster_barrier(self, command):
        return [event("barrier.reached", barrier=command.barrier)]

    def _cluster_relist(self, _):
        return self.lists()
