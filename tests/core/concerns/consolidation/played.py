"""A cluster that obeys a story's commands: its provider, its kubelets and its controllers."""

import itertools

from tests.support.pools import TYPES, bought, joins, pool_node
from tests.support.story import Story, event, gone, pod, stamp


class Played:
    """`nodes` maps each name to its type and the CPUs of its pods. Without `boot`, no machine joins by itself."""

    def __init__(self, *events, nodes, boot=20, **policy):
        self.boot, self.second, self._done, self._numbers = boot, 0, 0, itertools.count()
        self.nodes, self.pods, self.types, self._booting, self._known = {}, {}, {}, {}, set()
        self.refuses_evictions = False
        first = []
        for name, (kind, *cpus) in nodes.items():
            first += [
                self.add_node(name, kind),
                *(self.add_pod(f"{name}-{i}", cpu, on=name) for i, cpu in enumerate(cpus)),
            ]
        self.story = Story(*events, *first, **policy)

    def add_node(self, name, kind, **fields):
        self.nodes[name], self.types[name] = lambda **more: pool_node(name, kind, **fields, **more), kind
        return self.nodes[name]()

    def add_pod(self, name, cpu, **fields):
        self.pods[name] = {"cpu": cpu, "owner": f"ReplicaSet/{name}", **fields}
        return pod(name, **self.pods[name])

    def end_pod(self, name):
        return gone(pod(name, **self.pods.pop(name)))

    def join(self, create, **fields):
        name = create.launch
        self.nodes[name], self.types[name] = lambda **more: joins(create, **fields | more), create.data["type"]
        seen = self.nodes[name]()
        seen["data"]["metadata"]["creationTimestamp"] = stamp(self.second)
        return seen

    @property
    def kinds(self):
        return sorted(self.types.values())

    @property
    def price(self):
        return round(sum(TYPES[kind][1] for kind in self.types.values()), 6)

    @property
    def bought(self):
        return bought(self.story)

    def run(self, until, *events):
        """The events come at once. Then time passes, and each command is obeyed a second after it at the latest."""
        events = list(events)
        while True:
            self.story.at(self.second, *events)
            commands, self._done = self.story.commands[self._done :], len(self.story.commands)
            events = [each for command in commands for each in self._obey(command)]
            if events:
                continue
            if self.second >= until:
                return self
            state = self.story.model.state
            deadline = self.story.model.next_deadline()
            next_decision = self.second + max(-(-(deadline - state.cluster.time) // 10**6), 1) if deadline else until
            self.second = min(until, next_decision, *(at for at, _ in self._booting.values()))
            due = [launch for launch, (at, _) in self._booting.items() if at <= self.second]
            events = [self.join(self._booting.pop(launch)[1]) for launch in due]

    def _obey(self, command):
        data = command.data
        if command.type == "node.create" and command.launch not in self._known:
            self._known.add(command.launch)
            if self.boot:
                self._booting[command.launch] = self.second + self.boot, command
            yield event("node.created", launch=command.launch)
        elif command.type == "node.abandon":
            self._booting.pop(command.launch, None)
            yield from self.remove(command.launch)
            yield event("node.failed", launch=command.launch, code="Abandoned")
        elif command.type == "node.cordon" and data["node"] in self.nodes:
            taint = {"key": "deadreckon.io/disrupted", "value": command.plan, "effect": "NoSchedule"}
            yield self.nodes[command.node](taints=[taint])
        elif command.type == "node.uncordon" and data["node"] in self.nodes:
            yield self.nodes[command.node]()
        elif command.type == "node.remove":
            assert all(each.get("on") != command.node for each in self.pods.values())
            yield from self.remove(command.node)
        elif command.type == "pod.evict" and command.name in self.pods and not self.refuses_evictions:
            yield from self.restart(command.name)
        elif command.type == "pod.bind" and command.name in self.pods:
            yield self.add_pod(command.name, **self.pods[command.name] | {"on": command.node})

    def restart(self, name):
        fields = self.pods[name] | {"on": None}
        return [self.end_pod(name), self.add_pod(f"{name.partition('.')[0]}.{next(self._numbers)}", **fields)]

    def remove(self, name):
        self.types.pop(name, None)
        return [gone(self.nodes.pop(name)())] if name in self.nodes else []

    def warnings(self, code):
        return self.story.sent("object.warn", code=code)
