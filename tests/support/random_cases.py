"""Seeded nodes and pods that use every constraint, valid enough for a real API server."""

import random

ZONE, RACK, HOST = "topology.kubernetes.io/zone", "example.com/rack", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = {"red": {"team": "x"}, "green": {"team": "x"}, "blue": {"team": "y"}}
APPS = ["web", "db", "cache"]
GPU = "example.com/gpu"
REGION = "topology.kubernetes.io/region"
OLD_ZONE, OLD_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"
CLAIMS = "abcdef"


class Cases:
    def __init__(self, seed, node_count=8):
        self.random = random.Random(seed)
        self.node_names = [f"n{number}" for number in range(node_count)]

    def sometimes(self, chance):
        return self.random.random() < chance

    def some(self, choices, most=2):
        return self.random.sample(list(choices), self.random.randint(1, most))

    def namespaces(self):
        return [
            {"kind": "Namespace", "metadata": {"name": name, "labels": labels}} for name, labels in NAMESPACES.items()
        ]

    def volumes(self):
        """In each namespace, bound claims whose volumes state where they are by affinity, by labels, or by both."""
        size = {"storage": "1Gi"}
        for namespace in NAMESPACES:
            for claim in CLAIMS:
                name, modes = f"{namespace}-{claim}", {"accessModes": ["ReadWriteMany"]}
                terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": self.some("abc")}]}]
                where = {"hostPath": {"path": "/data"}}
                if self.sometimes(0.4):
                    where["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
                places = {ZONE: "abc", OLD_ZONE: "abc", REGION: "xy", OLD_REGION: "xy"}
                labels = {key: "__".join(self.some(each)) for key, each in places.items() if self.sometimes(0.3)}
                yield {
                    "kind": "PersistentVolume",
                    "metadata": {"name": name, "labels": labels},
                    "spec": {"capacity": size, **modes, **where},
                }
                metadata = {
                    "name": claim,
                    "namespace": namespace,
                    "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
                }
                spec = {"volumeName": name, "resources": {"requests": size}, **modes}
                yield {
                    "kind": "PersistentVolumeClaim",
                    "metadata": metadata,
                    "spec": spec,
                    "status": {"phase": "Bound"},
                }

    def node(self, name):
        pick = self.random.choice
        labels = {HOST: name, ZONE: pick("abc"), RACK: pick("1234")}
        labels = {key: value for key, value in labels.items() if key == HOST or self.sometimes(0.85)}
        if self.sometimes(0.85 if ZONE in labels else 0.3):
            places = {OLD_ZONE: "abc", REGION: "xy", OLD_REGION: "xy"}
            labels |= {key: pick(each) for key, each in places.items() if self.sometimes(0.5)}
        effects = ["NoSchedule", "PreferNoSchedule", "NoExecute"]
        taints = [{"key": key, "value": pick("uv"), "effect": pick(effects)} for key in "st" if self.sometimes(0.15)]
        allocatable = {"cpu": pick(["4", "7910m", "16"]), "memory": pick(["8Gi", "32G"]), "pods": pick(["6", "110"])}
        if self.sometimes(0.4):
            allocatable[GPU] = pick("124")
        return {
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": self.sometimes(0.08)},
            "status": {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
        }

    def pod(self, name, constrained=0.25):
        pick = self.random.choice
        spec = {"containers": [self._container("main", with_port=self.sometimes(constrained / 2))]}
        if self.sometimes(0.15):
            sidecar = {"restartPolicy": "Always"}
            spec["initContainers"] = [self._container(f"i{i}") | pick([{}, sidecar]) for i in range(pick([1, 2]))]
        if self.sometimes(0.25):
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": pick(CLAIMS)}}]
        if self.sometimes(0.4):
            spec["tolerations"] = [self._toleration() for _ in range(pick([1, 2]))]
        if self.sometimes(constrained / 2):
            spec["nodeSelector"] = {ZONE: pick("abc")}
        if self.sometimes(constrained):
            spec["topologySpreadConstraints"] = [self._spread(key) for key in self.some([ZONE, RACK, HOST])]
        kinds = {
            "nodeAffinity": self._node_affinity,
            "podAffinity": self._pod_affinity,
            "podAntiAffinity": self._pod_affinity,
        }
        spec["affinity"] = {kind: make() for kind, make in kinds.items() if self.sometimes(constrained)}
        labels = {"app": pick(APPS), **({"track": pick(["stable", "canary"])} if self.sometimes(0.5) else {})}
        return {
            "kind": "Pod",
            "metadata": {"name": name, "namespace": pick(list(NAMESPACES)), "labels": labels},
            "spec": spec,
        }

    def resize(self):
        """The status of a pod whose main container holds other amounts than its spec asks for."""
        actual, allocated = (self._container("main")["resources"]["requests"] for _ in range(2))
        container = {"name": "main", "resources": {"requests": actual}, "allocatedResources": allocated}
        reason = self.random.choice(["Infeasible", "Infeasible", "Deferred"])
        pending = [{"type": "PodResizePending", "status": "True", "reason": reason}] if self.sometimes(0.8) else []
        return {"containerStatuses": [container], "conditions": pending}

    def _container(self, name, with_port=False):
        pick = self.random.choice
        requests = {"cpu": pick(["0", "100m", "500m", "1", "3"]), "memory": pick(["0", "256Mi", "1Gi", "3G"])}
        resources = {"requests": requests, "limits": {GPU: pick("12")} if self.sometimes(0.1) else {}}
        port = {"containerPort": 80, "hostPort": pick([80, 81]), "protocol": pick(["TCP", "TCP", "UDP"])}
        ports = [{**port, "hostIP": pick(["", "0.0.0.0", "127.0.0.1", "127.0.0.2"])}] if with_port else []
        return {"name": name, "image": "example.invalid/app:1", "resources": resources, "ports": ports}

    def _toleration(self):
        pick = self.random.choice
        effect = pick([{}, {"effect": "NoSchedule"}, {"effect": "NoExecute"}])
        by_value = {"key": pick("st"), "operator": "Equal", "value": pick("uv")}
        return pick([{"operator": "Exists"}, {"key": pick("st"), "operator": "Exists"}, by_value]) | effect

    def _requirement(self, key, values, operators=("In", "In", "NotIn", "Exists", "DoesNotExist")):
        operator = self.random.choice(operators)
        count = {"In": 2, "NotIn": 2, "Gt": 1, "Lt": 1}.get(operator)
        return {"key": key, "operator": operator, **({"values": self.some(values, count)} if count else {})}

    def _node_term(self):
        if self.sometimes(0.2):
            return {
                "matchFields": [{"key": "metadata.name", "operator": "In", "values": self.some(self.node_names, 1)}]
            }
        choices = [self._requirement(ZONE, "abc"), self._requirement(RACK, "1234", ("In", "Gt", "Lt"))]
        return {"matchExpressions": self.some(choices)}

    def _node_affinity(self):
        terms = [self._node_term() for _ in range(self.random.randint(1, 2))]
        if self.sometimes(0.6):
            return {REQUIRED: {"nodeSelectorTerms": terms}}
        return {PREFERRED: [{"weight": self.random.randint(1, 100), "preference": term} for term in terms]}

    def _selecting(self):
        by_label = {"matchLabels": {"app": self.random.choice(APPS)}}
        by_expression = {"matchExpressions": [self._requirement("app", APPS)]}
        selector = self.random.choices([by_label, by_expression, {}, None], [10, 5, 1, 1])[0]
        if selector is None:
            return {}
        return {"labelSelector": selector, **({"matchLabelKeys": ["track"]} if self.sometimes(0.2) else {})}

    def _pod_term(self):
        team = {"matchLabels": {"team": self.random.choice("xy")}}
        scopes = [{}, {}, {"namespaces": self.some(NAMESPACES)}, {"namespaceSelector": {}}, {"namespaceSelector": team}]
        return {
            "topologyKey": self.random.choice([ZONE, RACK, HOST]),
            **self._selecting(),
            **self.random.choice(scopes),
        }

    def _pod_affinity(self):
        terms = [self._pod_term() for _ in range(self.random.choice([1, 1, 2]))]
        if self.sometimes(0.6):
            return {REQUIRED: terms}
        return {PREFERRED: [{"weight": self.random.randint(1, 100), "podAffinityTerm": term} for term in terms]}

    def _spread(self, key):
        pick = self.random.choice
        hard = self.sometimes(0.7)
        return {
            "topologyKey": key,
            "maxSkew": pick([1, 1, 2]),
            "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
            "nodeAffinityPolicy": pick(["Honor", "Ignore"]),
            "nodeTaintsPolicy": pick(["Honor", "Ignore"]),
            **({"minDomains": pick([2, 4])} if hard and self.sometimes(0.3) else {}),
            **self._selecting(),
        }
