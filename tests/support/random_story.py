"""A seeded cluster of fleets, VM hosts and checked pods. It obeys most commands, late, and anything else may happen."""

import copy
import random

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit, as_of
from deadreckon.schemas.names import DISRUPTED
from deadreckon.schemas.room_events import Allocation
from tests.support.rooms import RUNNING, exited, waiting, with_containers
from tests.support.story import Story, answer, event, gone, listed, node, pod

FLEETS, NODES, HOSTS = ("duel", "raid"), ("n1", "n2", "n3"), ("mac1", "mac2")
_MAC = {"kubernetes.io/os": "darwin"}
_DRAINABLE = {"deadreckon.io/consolidate": "true"}
_SERVER = {"name": "server", "image": "game", "ports": [{"name": "play", "containerPort": 7777}]}
_SERVER_STATES = (exited(0), exited(3), waiting("ImagePullBackOff"), RUNNING | {"restartCount": 1})


class RandomStory:
    def __init__(self, seed, logic, may_raise=True):
        self.random, self.may_raise = random.Random(seed), may_raise
        self.pick, self.second, self._obeyed, self._count = self.random.choice, 0, 0, 0
        # By name: the last event of each that exists, and the arguments that each pod is made from.
        self.nodes, self.pods, self.fleets, self._specs = {}, {}, {}, {}
        # What becomes of a room with the image game:2, and the names of those rooms.
        self._fault, self._faulty = self.pick(["", "pull", "crash", "late crash", "refusal"]), set()
        self.story = Story(live=self.sometimes(0.5), logic=logic)
        self.tell(self.policy(), *map(self.node, NODES + HOSTS), *self.lists(), *map(self.fleet, FLEETS))

    def sometimes(self, chance):
        return self.random.random() < chance

    def some(self, chance=0.3, **fields):
        return {name: value for name, value in fields.items() if self.sometimes(chance)}

    def newer(self, chance=0.3, **fields):
        """Fields of logic 5."""
        return self.some(chance, **fields) if self.story.logic >= 5 else {}

    def new_name(self, prefix):
        self._count += 1
        return f"{prefix}{self._count}"

    def tell(self, *events, after=0, behind=False):
        self.second += after
        self.story.at(self.second, *filter(self._is_known, events), behind=behind)

    def _is_known(self, each):
        fact = admit(each).fact
        try:
            return bool(as_of(self.story.logic, fact))
        except BadInput:
            return False

    def policy(self):
        rooms = self.some(holdSeconds=20, silenceSeconds=50, startupSeconds=15, cooldownSeconds=0)
        permits = {"retentionSeconds": 3600, **self.some(timeoutSeconds=20)}
        placement = {"strategy": self.pick(["pack", "spread"])}
        drains = {"enabled": self.sometimes(0.5), "quietSeconds": 5, "recheckSeconds": 2}
        return event("policy.changed", rooms=rooms, permits=permits, placement=placement, consolidation=drains)

    def lists(self):
        def again(each):
            return event(each["type"], **copy.deepcopy(each["data"]))

        events = [*listed("Node", *map(again, self.nodes.values())), *listed("Pod", *map(again, self.pods.values()))]
        return events + list(self.fleets.values())

    def node(self, name, chance=0.0, **fields):
        down = {"conditions": [{"type": "Ready", "status": "False"}]}
        labels = _MAC | self.some(0.6, **{"deadreckon.io/launcher": "true"}) if name in HOSTS else _DRAINABLE
        labels = {} if self.sometimes(chance / 2) else labels
        fields |= self.some(chance, unschedulable=True, status=down)
        self.nodes[name] = node(name, 4, labels=labels, uid=self._uid_of(name), **fields)
        return self.nodes[name]

    def _uid_of(self, name):
        return self.nodes[name]["data"]["metadata"]["uid"] if name in self.nodes else self.new_name("node")

    def fleet(self, name):
        timeouts = self.some(0.5, holdSeconds=10, silenceSeconds=30, startupSeconds=5, pullSeconds=20)
        fields = self.newer(
            0.5,
            sdk="agones",
            counters={"players": {"capacity": 4}, **self.some(matches={"capacity": 2})},
            lists={"players": {"capacity": 3}},
            timeouts=timeouts,
            minReadySeconds=self.pick([0, 5, 100]),
            forwarders=[{"name": "matcher", "address": "matcher:1"}],
        )
        scalings = [{"buffer": 1}, {"readyTarget": 0.5, "min": 1}]
        scalings += [{"buffer": 3, "counter": "players"}] if "counters" in fields else []
        fields |= self.some(autoscaling=self.pick(scalings) | {"max": 5}, portRange="7000-7002", maxSurge=2)
        template = {"spec": {"containers": [_SERVER | self.some(0.4, image="game:2")]}}
        before = self.fleets.get(name, {"data": self.some(0.5, uid=self.new_name("fleet"))})["data"]
        fields |= {"uid": before.get("uid"), "version": self.pick(["v1", "v1", "v2"]), "template": template}
        self.fleets[name] = event("fleet.declared", name=name, replicas=self.pick([0, 2, 3, 3]), **fields)
        return self.fleets[name]

    def delete_fleet(self, name):
        return event("fleet.deleted", name=name, uid=self.fleets.pop(name, {"data": {}})["data"].get("uid"))

    def pod(self, name, server=None, **changes):
        spec = self._specs[name] = self._specs.get(name, {}) | changes
        seen = pod(name, "500m", **spec)
        if spec.get("phase") == "Running":
            seen["data"]["status"]["startTime"] = "2030-06-01T00:00:00Z"
        self.pods[name] = with_containers(seen, server=server) if server else seen
        return self.pods[name]

    def delete_pod(self, name):
        self._specs.pop(name, None)
        return [gone(self.pods.pop(name))] if name in self.pods else []

    def room_pod(self, fleet, name, version, **changes):
        labels = {"deadreckon.io/fleet": fleet, "deadreckon.io/fleet-version": version}
        return self.pod(name, labels=labels, owner=f"Fleet/{fleet}", **changes)

    def rooms(self):
        labels = {name: spec.get("labels", {}) for name, spec in self._specs.items()}
        return [
            {"fleet": each["deadreckon.io/fleet"], "room": name}
            for name, each in labels.items()
            if "deadreckon.io/fleet" in each
        ]

    def room(self):
        made = [{"fleet": each.fleet, "room": each.room} for each in self.story.sent("room.create")[-3:]]
        return self.pick([*self.rooms() * 4, *made, {"fleet": self.pick([*FLEETS, "other"]), "room": "stray"}])

    def report(self):
        statuses = ["ready", "occupied"] * 5 + ["terminating", "terminated", "reserved", "reserved", "starting"]
        number = self.random.randrange
        fields = self.newer(
            seen=number(4),
            counters={"players": {"count": number(6), "capacity": 4}},
            lists={"players": {"values": self.random.sample("abcd", number(3)), "capacity": 3}},
            labels=self.some(0.7, map=self.pick("xy")),
            maestro={"call": self.pick(["ping", "status"]), "runningMatches": number(3), "metadata": {"b": 1, "a": 2}},
        )
        sequence = self.some(sequence=int(self.second) - number(3))
        return event("room.reported", **self.room(), status=self.pick(statuses), **sequence, **fields)

    def request(self):
        labels = self.some(0.2, matchLabels={"map": "x"}, counters={"players": {"minAvailable": 2}}, fleet="*")
        fields = self.newer(
            0.5,
            selectors=[{"state": "occupied", **labels}, {"state": "ready"}][: self.pick([1, 2])],
            counters={"players": {"add": self.pick([1, 2, -1]), **self.some(0.1, capacity=3)}},
        ) | self.newer(
            lists={"players": {"add": [self.pick("abcd")], **self.some(remove=["a"])}},
            metadata={"labels": {"map": self.pick("xy")}, "annotations": {"party": "1"}},
            priorities=[{"key": "players"}],
        )
        key = f"q{self.random.randrange(self._count + 1)}" if self.sometimes(0.1) else self.new_name("q")
        return event("room.requested", fleet=self.pick(FLEETS), request=key, **fields)

    def room_event(self):
        player = {"event": self.pick(["playerJoin", "playerLeft"]), "player": self.pick("abcd")}
        kind = self.pick(["asked", "released", "refused", "announced", "announced"])
        return event(f"room.{kind}", **self.room(), **player if kind == "announced" else {})

    def new_pod(self):
        name = self.new_name("p")
        if self.sometimes(0.2):
            return self.room_pod(self.pick(FLEETS), name, "v1", on=self.pick(NODES), phase="Running")
        if self.sometimes(0.5):
            return self.pod(name, nodeSelector=_MAC, phase="Pending", **self.some(on=self.pick(HOSTS)))
        checks = {"deadreckon.io/checks": self.pick(["scan", "scan,load", "scan", "not a name!"])}
        fields = self.some(
            schedulerName="other",
            schedulingGates=[{"name": "deadreckon.io/checks"}],
            nodeSelector={"fits": "nowhere"},
            ports=[{"containerPort": 1, "hostPort": 7001}],
            priority=100,
        )
        labels = {"app.kubernetes.io/name": "shop", "app.kubernetes.io/version": self.pick("12")}
        return self.pod(name, labels=labels, annotations=checks, phase="Pending", **fields)

    def pod_event(self):
        if not self.pods:
            return []
        name = self.pick(list(self.pods))
        changes = [{"terminating": True}, {"schedulingGates": []}, {"labels": {}}, {"uid": self.new_name("uid")}]
        if self._specs[name].get("on"):
            changes += [{"phase": phase, "ready": None} for phase in ("Running", "Running", "Failed", "Succeeded")]
            changes += [{"on": self.pick(NODES + HOSTS)}, {"ready": False}, {"server": self.pick(_SERVER_STATES)}]
        return self.delete_pod(name) if self.sometimes(0.3) else [self.pod(name, **self.pick(changes))]

    def node_event(self):
        name = self.pick(NODES + HOSTS)
        return gone(self.nodes.pop(name)) if name in self.nodes and self.sometimes(0.2) else self.node(name, 0.3)

    def vm_event(self):
        if self.sometimes(0.3):
            return event(self.pick(["host.released", "host.readmitted"]), node=self.pick(HOSTS))
        uids = [each.uid for each in self.story.sent("vm.launch")[-4:]] or ["none"]
        return event(self.pick(["vm.started", "vm.failed", "vm.failed", "vm.stopped"]), uid=self.pick(uids))

    def verdict(self):
        names = {"workload": "shop", "version": self.pick("12"), "check": self.pick(["scan", "load"])}
        status = self.pick(["succeeded", "succeeded", "failed", "pending"])
        return event("check.reported", **names, status=status, **self.some(sequence=self.random.randrange(5)))

    def control(self):
        if self.may_raise and self.story.logic < 5 and self.sometimes(0.5):
            self.story.logic = 5
            return []
        if self.sometimes(0.15):
            self.tell(event("history.lost", reason="a test", policy=self.policy()["data"]))
            return [] if self.story.live else self.lists()
        return [self.pick([self.policy(), event("acting.paused"), event("mode.changed", mode="shadow")])]

    def surprise(self):
        single = [self.report] * 8 + [self.request] * 6 + [self.room_event, self.new_pod, self.vm_event] * 2
        single += [self.node_event, self.verdict, lambda: self.fleet(self.pick(FLEETS))]
        if self.sometimes(0.01):
            return [self.delete_fleet(self.pick(FLEETS))]
        if self.sometimes(0.14):
            return self.pick([self.pod_event, self.pod_event, self.control])()
        return [self.pick(single)()]

    def obey(self, chance=1.0):
        commands, self._obeyed = self.story.commands[self._obeyed :], len(self.story.commands)
        obeyed = [each for each in commands if not each.shadow and self.sometimes(chance)]
        running = [name for name, spec in self._specs.items() if name in self._faulty and spec["phase"] == "Running"]
        crashes = [self.pod(name, exited(1), phase="Failed") for name in running if self.sometimes(0.5)]
        return crashes + [each for command in obeyed for each in self._effects(command, self.sometimes(chance))]

    def _effects(self, command, is_sound):
        kind, name = command.type, command.data.get("room") or command.data.get("name")
        if kind == "room.create" and name not in self.pods:
            if self._fault and command.template["spec"]["containers"][0]["image"] == "game:2":
                self._faulty.add(name)
                if self._fault == "refusal":
                    return [event("room.refused", fleet=command.fleet, room=name)]
            ports = [{"containerPort": each["containerPort"], "hostPort": each["hostPort"]} for each in command.ports]
            return [self.room_pod(command.fleet, name, command.version, ports=ports, phase="Pending")]
        if kind == "pod.bind" and name in self.pods and not self._specs[name].get("on"):
            if name in self._faulty and self._fault != "late crash":
                server = waiting("ImagePullBackOff") if self._fault == "pull" else exited(1)
                return [self.pod(name, server, on=command.node)]
            runs = is_sound and self._specs[name].get("nodeSelector") != _MAC
            bound = self.pod(name, on=command.node, phase="Running" if runs else "Pending")
            outcome = [answer("succeeded", command.uid, command.node)] if self.sometimes(0.5) else []
            rooms = [each for each in self.rooms() if runs and each["room"] == name]
            return [*outcome, bound, *(event("room.reported", **each, status="ready") for each in rooms)]
        if kind in ("room.delete", "pod.evict", "pod.preempt", "pod.abandon") and name in self.pods:
            return self.delete_pod(name) if is_sound else [self.pod(name, terminating=True)]
        if kind in ("node.cordon", "node.uncordon") and command.node in self.nodes:
            taints = [{"key": DISRUPTED, "effect": "NoSchedule"}] if kind == "node.cordon" else []
            return [self.node(command.node, taints=taints)]
        if kind == "vm.stop":
            return [event("vm.stopped", uid=command.uid)]
        if kind == "cluster.barrier":
            fields = [each.alias for each in Allocation.model_fields.values()][: None if is_sound else 4]
            answers = {each.request: each for each in self.story.sent("room.allocate")[-4:]}.values()
            published = [{field: each.data.get(field) for field in fields} for each in answers]
            return [event("barrier.reached", barrier=command.barrier, allocations=published)]
        return self.lists() if kind == "cluster.relist" else []

    def resume(self):
        return [event("acting.resumed"), event("mode.changed", mode="live")]

    def step(self):
        surprises = [each for _ in range(self.pick([0, 1, 2, 3, 4])) for each in self.surprise()]
        events = [*surprises, *self.obey(0.9), *(self.resume() if self.sometimes(0.2) else ())]
        self.tell(*events, after=self.pick([0, 0.3, 1, 1, 1, 2, 5, 5, 20, 70]), behind=self.sometimes(0.03))

    def calm(self, steps):
        """Every command is obeyed, and every server is ready."""
        for _ in range(steps):
            running = [each for each in self.rooms() if self._specs[each["room"]].get("phase") == "Running"]
            pings = [event("room.reported", **each, status="ready") for each in running]
            self.tell(*self.resume(), *pings, *self.obey(), after=4)

    def delete_everything(self):
        self.tell(*self.resume(), *map(self.delete_fleet, FLEETS), *self.obey())
        for after in (1, 1, 150, 150, 1):
            events = self.obey() + [each for name in list(self.pods) for each in self.delete_pod(name)]
            events += [gone(self.nodes.pop(name)) for name in list(self.nodes)]
            self.tell(*events, *(event("host.released", node=name) for name in HOSTS), after=after)
        self.tell(after=25 * 3600)
