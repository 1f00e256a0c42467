"""Placement written the slow, obvious way, from facts alone: no arrays, caches or indexes.

The fast one must choose the same node every time.
"""

from collections import Counter
from fractions import Fraction

from deadreckon.schemas.kinds.selectors import NODE_NAME
from deadreckon.schemas.names import ZONE


def holds(selector, labels):
    if selector is None:
        return False
    for key, operator, values in selector:
        value = labels.get(key)
        met = {
            "In": lambda value, values: value in values,
            "NotIn": lambda value, values: value not in values,
            "Exists": lambda value, values: value is not None,
            "DoesNotExist": lambda value, values: value is None,
            "Gt": lambda value, values: value is not None and int(value) > int(values[0]),
            "Lt": lambda value, values: value is not None and int(value) < int(values[0]),
        }[operator](value, values)
        if not met:
            return False
    return True


def node_holds(selector, node):
    return holds(selector, {**node["labels"], NODE_NAME: node["name"]})


def tolerates(pod, key, value, effect):
    return any(
        (not their_key or their_key == key)
        and (not their_effect or their_effect == effect)
        and (operator == "Exists" or their_value == value)
        for their_key, operator, their_value, their_effect in pod["shape"].get("tolerations", [])
    )


def untolerated(pod, node, *effects):
    return [taint for taint in node["taints"] if taint[2] in effects and not tolerates(pod, *taint)]


def selected(pod, node):
    terms = pod["shape"].get("nodeAffinity", [[]])
    return node_holds(pod["shape"].get("nodeSelector", []), node) and any(node_holds(term, node) for term in terms)


def scaled(values):
    low, high = min(values.values(), default=0), max(values.values(), default=0)
    return {name: (value - low) * 200 // (high - low) if high > low else 0 for name, value in values.items()}


class Plain:
    def __init__(self, nodes, placed, namespaces, volume_terms, closed=(), images=None):
        """`placed` is (pod fact, node name) pairs; `volume_terms` is keyed by namespace and claim.

        `images` has each node's sizes in MiB, by image name.
        """
        self.images = images or {}
        self.nodes = nodes
        self.placed = [(pod, nodes[name]) for pod, name in placed if name in nodes]
        self.namespaces = namespaces
        self.volume_terms = volume_terms
        self.closed = closed

    def targets(self, term, pod):
        in_scope = pod["namespace"] in term["namespaces"] or holds(
            term.get("namespaceSelector"), self.namespaces.get(pod["namespace"], {})
        )
        return in_scope and holds(term["selector"], pod.get("labels", {}))

    def near(self, node, key):
        domain = node["labels"].get(key)
        return [pod for pod, host in self.placed if domain is not None and host["labels"].get(key) == domain]

    def on(self, node):
        return [pod for pod, host in self.placed if host is node]

    def left(self, pod, node, resource):
        amounts = [
            1 if resource == "pods" else each["shape"]["requests"].get(resource, 0) for each in (pod, *self.on(node))
        ]
        return max(node["allocatable"].get(resource, 0) - sum(amounts[1:]), 0) - amounts[0]

    def allowed(self, pod, node):
        cordoned = node["unschedulable"] and not tolerates(pod, "node.kubernetes.io/unschedulable", "", "NoSchedule")
        volumes = [self.volume_terms[pod["namespace"], claim] for claim in pod["shape"].get("claims", [])]
        reachable = all(any(node_holds(term, node) for term in terms) for terms in volumes if terms is not None)
        return selected(pod, node) and reachable and not (cordoned or untolerated(pod, node, "NoSchedule", "NoExecute"))

    def port_is_taken(self, pod, node):
        return any(
            (protocol, port) == (their_protocol, their_port) and (address == theirs or "" in (address, theirs))
            for protocol, port, address in pod["shape"].get("ports", [])
            for other in self.on(node)
            for their_protocol, their_port, theirs in other["shape"].get("ports", [])
        )

    def domain_counts(self, pod, spread):
        keys = [each["topologyKey"] for each in pod["shape"]["spread"] if each["hard"] == spread["hard"]]
        counts = Counter()
        for node in self.nodes.values():
            if any(key not in node["labels"] for key in keys) or (spread["honorAffinity"] and not selected(pod, node)):
                continue
            if not (spread["honorTaints"] and untolerated(pod, node, "NoSchedule", "NoExecute")):
                peers = [
                    each
                    for each in self.on(node)
                    if each["namespace"] == pod["namespace"] and "terminating" not in each
                ]
                counted = sum(holds(spread["selector"] or None, each.get("labels", {})) for each in peers)
                counts[node["labels"][spread["topologyKey"]]] += counted
        return counts

    def too_skewed(self, pod, node, spread):
        if spread["topologyKey"] not in node["labels"]:
            return True
        counts = self.domain_counts(pod, spread)
        fewest = min(counts.values()) if len(counts) >= spread["minDomains"] else 0
        here = counts[node["labels"][spread["topologyKey"]]] + holds(spread["selector"], pod.get("labels", {}))
        return here - fewest > spread["maxSkew"]

    def has_company(self, pod, node):
        terms = pod["shape"].get("affinity", [])

        def is_company(other):
            return all(self.targets(term, other) for term in terms)

        def found(host, term):
            return any(map(is_company, self.near(host, term["topologyKey"])))

        if any(term["topologyKey"] not in node["labels"] for term in terms):
            return False
        is_first = is_company(pod) and not any(found(host, term) for host in self.nodes.values() for term in terms)
        return is_first or all(found(node, term) for term in terms)

    def encounters(self, pod, node, field):
        """The terms, its own and its neighbours', that a placement here would trigger; once per neighbour."""
        own = [
            term
            for term in pod["shape"].get(field, [])
            for other in self.near(node, term["topologyKey"])
            if self.targets(term, other)
        ]
        return own + [
            term
            for other, host in self.placed
            for term in other["shape"].get(field, [])
            if self.targets(term, pod)
            and host["labels"].get(term["topologyKey"], 0) == node["labels"].get(term["topologyKey"], 1)
        ]

    def fits(self, pod, node):
        return (
            node["name"] not in self.closed
            and self.allowed(pod, node)
            and all(self.left(pod, node, resource) >= 0 for resource in (*pod["shape"]["requests"], "pods"))
            and not self.port_is_taken(pod, node)
            and not any(self.too_skewed(pod, node, each) for each in pod["shape"].get("spread", []) if each["hard"])
            and self.has_company(pod, node)
            and not self.encounters(pod, node, "antiAffinity")
        )

    def preferences(self, pod, fitting):
        def liking(node):
            return sum(weight for weight, term in pod["shape"].get("preferredNodes", []) if node_holds(term, node))

        most_liked = max([1, *(liking(node) for node in self.nodes.values() if self.allowed(pod, node))])
        total = Counter({node["name"]: 200 * liking(node) // most_liked for node in fitting})
        total.subtract(
            {node["name"]: 300 * min(len(untolerated(pod, node, "PreferNoSchedule")), 3) for node in fitting}
        )
        pull = {node["name"]: sum(t["weight"] for t in self.encounters(pod, node, "preferredPods")) for node in fitting}
        total.update(scaled(pull))
        if soft := [each for each in pod["shape"].get("spread", []) if not each["hard"]]:
            sparseness = {
                node["name"]: -sum(self.domain_counts(pod, each)[node["labels"][each["topologyKey"]]] for each in soft)
                for node in fitting
                if all(each["topologyKey"] in node["labels"] for each in soft)
            }
            total.update({name: score + 1 for name, score in scaled(sparseness).items()})
        return total

    def free_share(self, pod, node):
        weights = {**dict.fromkeys(("cpu", "memory", *pod["shape"]["requests"]), 4), "pods": 1}
        return sum(
            weight * 100 // sum(weights.values()) * (self.left(pod, node, name) * 1000 // node["allocatable"][name])
            for name, weight in weights.items()
        )

    def replicas(self, pod, node):
        if pod.get("owner", [""])[0] != "ReplicaSet" or "spread" in pod["shape"]:
            return 0
        return sum(
            "terminating" not in other and other.get("owner", "???")[2] == pod["owner"][2] for other in self.on(node)
        )

    def crowding(self, pod, node):
        zone = [each for each in self.nodes.values() if each["labels"].get(ZONE) == node["labels"].get(ZONE)]
        return 3 * self.replicas(pod, node) + sum(self.replicas(pod, each) for each in zone)

    def image_points(self, pod, node):
        image, count = pod.get("image"), len(self.nodes)
        holders = sum(image in self.images.get(name, ()) for name in self.nodes)
        worth = Fraction(self.images.get(node["name"], {}).get(image, 0) * holders, count)
        most = 1000 * (1 + len(pod.get("otherImages", ())))
        return (min(max(worth, 23), most) - 23) * 100 // (most - 23)

    def best(self, pod, pack):
        fitting = [node for node in self.nodes.values() if self.fits(pod, node)]
        preferences = self.preferences(pod, fitting)

        def badness(node):
            share, points = self.free_share(pod, node), self.image_points(pod, node)
            return (
                -preferences[node["name"]],
                0 if pack else self.crowding(pod, node),
                share - points if pack else -share - 1000 * points,
                node["name"],
            )

        return min(fitting, key=badness)["name"] if fitting else None
