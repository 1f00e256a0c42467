"""Kubernetes objects as the journal keeps them: flat, defaulted, with quantities already summed.

A key that is absent has its empty value. These are plain dicts so that replay needs no validation.
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from deadreckon.schemas.base import Json

# key, operator, values. A selector is all of its requirements; None selects nothing.
Requirement = tuple[str, str, tuple[str, ...]]
Selector = list[Requirement]
# Stands for `matchFields: metadata.name` among node requirements; no real label has a space.
NODE_NAME = "node name"
# Starts the UID given to a manifest that has none.
DERIVED_UID = "manifest:"


class Term(TypedDict):
    """Pods that a pod wants to be near or far from."""

    topologyKey: str
    selector: Selector | None
    namespaces: list[str]
    namespaceSelector: NotRequired[Selector]
    weight: NotRequired[int]


class Spread(TypedDict):
    topologyKey: str
    selector: Selector | None
    maxSkew: int
    minDomains: int
    hard: bool
    honorAffinity: bool
    honorTaints: bool


class ShapeFact(TypedDict, total=False):
    """What placement reads of a pod's spec. Replicas share one."""

    requests: dict[str, int]
    priority: int
    neverPreempts: bool
    # key, operator, value, effect
    tolerations: list[tuple[str, str, str, str]]
    nodeSelector: Selector
    # Any one of the selectors must match.
    nodeAffinity: list[Selector]
    preferredNodes: list[tuple[int, Selector]]
    # protocol, port, address ("" for every address)
    ports: list[tuple[str, int, str]]
    affinity: list[Term]
    antiAffinity: list[Term]
    # A negative weight repels.
    preferredPods: list[Term]
    spread: list[Spread]
    claims: list[str]
    unsupported: list[str]


class Checks(TypedDict):
    workload: str
    version: str
    names: list[str]
    keptn: NotRequired[bool]
    problem: NotRequired[str]


class ObjectFact(TypedDict):
    name: str
    uid: str
    version: int
    # The tagged list that this observation is part of.
    list: NotRequired[str]


class PodFact(ObjectFact):
    namespace: str
    scheduler: str
    phase: str
    shape: ShapeFact
    labels: NotRequired[dict[str, str]]
    node: NotRequired[str]
    created: NotRequired[int]
    ready: NotRequired[bool]
    started: NotRequired[bool]
    terminating: NotRequired[bool]
    # kind, name, uid of its controller
    owner: NotRequired[tuple[str, str, str]]
    # A DaemonSet or mirror pod: it belongs to its node, and neither moves nor needs a VM.
    resident: NotRequired[bool]
    protected: NotRequired[bool]
    gates: NotRequired[list[str]]
    checks: NotRequired[Checks]
    graceSeconds: NotRequired[int]
    image: NotRequired[str]
    # name, host port, protocol; only for a room
    playerPorts: NotRequired[list[tuple[str, int, str]]]


class NodeFact(ObjectFact):
    labels: dict[str, str]
    allocatable: dict[str, int]
    # key, value, effect
    taints: list[tuple[str, str, str]]
    unschedulable: bool
    ready: bool
    address: str
    protected: bool
    drained: Literal["", "removing", "true"]


class BudgetFact(ObjectFact):
    namespace: str
    selector: Selector | None
    allowed: int


class ClaimFact(ObjectFact):
    namespace: str
    # Empty until the claim is bound.
    volume: str
    singlePod: bool


class VolumeFact(ObjectFact):
    nodeAffinity: list[Selector] | None


class NamespaceFact(ObjectFact):
    labels: dict[str, str]


class Fact(TypedDict):
    """One validated event in a journal entry."""

    type: str
    data: Json
    # topic, partition, offset, and position within that record
    source: NotRequired[tuple[str, int, int, int]]
