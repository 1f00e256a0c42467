"""What placement knows of a pod. Pods that are alike share one profile, and so share its cached work."""

import hashlib
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import orjson

from deadreckon.core.inventory.selectors import ANY_POD, PodSelector, Query, Selector, frozen, label_tag, namespace_tag
from deadreckon.schemas import facts, names

# Counted like resources. No real resource has a space in its name.
PODS = "pods"
VM_SLOT = "vm slot"

_REPLICA_OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")


class Term(NamedTuple):
    topology_key: str
    query: Query
    # Zero for a required term.
    weight: int
    # The pods that carry this term.
    carriers: Query


class Spread(NamedTuple):
    topology_key: str
    query: Query
    max_skew: int
    min_domains: int
    honor_affinity: bool
    honor_taints: bool


class NodeRules(NamedTuple):
    """The constraints that depend on a node alone, not on what runs there."""

    tolerations: tuple[tuple[str, ...], ...]
    selector: Selector
    # Any one must match; None leaves every node.
    affinity: tuple[Selector, ...] | None
    preferred: tuple[tuple[int, Selector], ...]
    volumes: tuple[tuple[Selector, ...], ...] = ()


class Profile:
    def __init__(self, key: bytes, traits: object, fact: facts.PodFact) -> None:
        shape = fact["shape"]
        owner = fact.get("owner")
        # What makes pods alike, and the same as bytes.
        self.traits, self.key = traits, key
        self.shape = shape
        self.namespace = namespace = fact["namespace"]
        self.labels = labels = fact.get("labels", {})
        self.owner = owner
        self.terminating = fact.get("terminating", False)
        self.priority = shape.get("priority", 0)
        self.preempts = not shape.get("neverPreempts")
        needs = {**shape["requests"], PODS: 1, VM_SLOT: 0 if fact.get("resident") else 1}
        self.needs = tuple(sorted((resource, amount) for resource, amount in needs.items() if amount))
        self.affinity = tuple(map(_term, shape.get("affinity", ())))
        self.anti_affinity = tuple(map(_term, shape.get("antiAffinity", ())))
        self.preferred_pods = tuple(map(_term, shape.get("preferredPods", ())))
        spread = shape.get("spread", ())
        self.hard_spread = tuple(_spread(each, namespace) for each in spread if each["hard"])
        self.soft_spread = tuple(_spread(each, namespace) for each in spread if not each["hard"])
        ports = shape.get("ports", ())
        self.port_rivals = tuple(_port_rivals(*port) for port in ports)
        # Whose replacement it can be.
        self.group = f"{namespace}/{labels[names.FLEET]}" if names.FLEET in labels else owner[2] if owner else ""
        owner_tags = (f" owner {owner[2]}",) if owner and owner[0] in _REPLICA_OWNERS else ()
        self.replicas = Query(owner_tags, (), True) if owner_tags and not spread else None
        # The terms that act on later pods too.
        self.carried = tuple(dict.fromkeys((*self.anti_affinity, *self.preferred_pods)))
        self.tags = (
            ANY_POD,
            namespace_tag(namespace),
            *owner_tags,
            *(label_tag(*label) for label in labels.items()),
            *(term.carriers.tags[0] for term in self.carried),
            *{tag for protocol, port, address in ports for tag in _port_tags(protocol, port, address)},
        )

    @cached_property
    def has_neighbour_rules(self) -> bool:
        return bool(self.affinity or self.anti_affinity or self.hard_spread or self.soft_spread or self.preferred_pods)

    @cached_property
    def size_order(self) -> tuple[int, int, int]:
        """Sorts the hardest to place first: by extended resources such as GPUs, then CPU, then memory."""
        requests = self.shape["requests"]
        extended = sum(amount for resource, amount in requests.items() if "/" in resource)
        return -extended, -requests.get("cpu", 0), -requests.get("memory", 0)

    @cached_property
    def digest(self) -> str:
        return _digest(self.key)

    @cached_property
    def node_rules(self) -> NodeRules:
        shape = self.shape
        affinity = shape.get("nodeAffinity")
        return NodeRules(
            tuple(map(tuple, shape.get("tolerations", ()))),
            frozen(shape.get("nodeSelector", ())),
            None if affinity is None else tuple(map(frozen, affinity)),
            tuple((weight, frozen(selector)) for weight, selector in shape.get("preferredNodes", ())),
        )


class Profiles:
    def __init__(self) -> None:
        self._known: WeakValueDictionary[bytes, Profile] = WeakValueDictionary()

    def of(self, fact: facts.PodFact, likely: Profile | None = None) -> Profile:
        parts = fact["namespace"], fact["shape"], fact.get("labels"), fact.get("owner"), fact.get("checks")
        traits = parts, "resident" in fact, "terminating" in fact
        profile = likely
        if profile is None or traits != profile.traits:
            key = orjson.dumps(traits, option=orjson.OPT_SORT_KEYS)
            if (profile := self._known.get(key)) is None:
                # A copy, because orjson's result keeps its whole buffer of several kilobytes.
                key = bytes(memoryview(key))
                profile = self._known[key] = Profile(key, traits, fact)
        # Equal values, so that a thousand replicas keep one copy.
        fact["shape"], fact["namespace"] = profile.shape, profile.namespace
        if profile.labels:
            fact["labels"] = profile.labels
        if profile.owner:
            fact["owner"] = profile.owner
        return profile


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=12).hexdigest()


def _term(term: facts.Term) -> Term:
    labels, namespace_labels = term["selector"], term.get("namespaceSelector")
    selector = PodSelector(
        None if labels is None else frozen(labels),
        tuple(term["namespaces"]),
        None if namespace_labels is None else frozen(namespace_labels),
    )
    carriers = Query((f" carries {_digest(orjson.dumps(term, option=orjson.OPT_SORT_KEYS))}",))
    return Term(term["topologyKey"], Query.of(selector), term.get("weight", 0), carriers)


def _spread(spread: facts.Spread, namespace: str) -> Spread:
    # kube-scheduler counts no pods for an empty selector here.
    selector = PodSelector(frozen(spread["selector"]) if spread["selector"] else None, (namespace,))
    query = Query.of(selector, skip_terminating=True)
    return Spread(
        spread["topologyKey"],
        query,
        spread["maxSkew"],
        spread["minDomains"],
        spread["honorAffinity"],
        spread["honorTaints"],
    )


def _port_tags(protocol: str, port: int, address: str) -> tuple[str, str]:
    """The port on whatever address, and on exactly this one."""
    return f" port {protocol} {port}", f" port {protocol} {port} on {address}"


def _port_rivals(protocol: str, port: int, address: str) -> Query:
    anywhere, here = _port_tags(protocol, port, address)
    return Query((here, _port_tags(protocol, port, "")[1]) if address else (anywhere,))
