"""A released import path. The code is in `schemas.kinds`."""

from deadreckon.schemas.kinds import registry
from deadreckon.schemas.kinds.budget import BudgetSpec, BudgetStatus, PodDisruptionBudget
from deadreckon.schemas.kinds.claim import ClaimSpec, ClaimStatus, PersistentVolumeClaim
from deadreckon.schemas.kinds.metadata import (
    Condition,
    Int32,
    KubeObject,
    Metadata,
    Owner,
    Port,
    Quantities,
    ResourceVersion,
    Strings,
    Time,
)
from deadreckon.schemas.kinds.namespace import Namespace
from deadreckon.schemas.kinds.node import Address, Node, NodeSpec, NodeStatus, Taint
from deadreckon.schemas.kinds.pod_spec import (
    Affinity,
    ClaimSource,
    Container,
    ContainerPort,
    ContainerStatus,
    Named,
    NodeAffinity,
    Pod,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    PodStatus,
    PreferredNodes,
    PreferredPods,
    Present,
    Resources,
    SpreadConstraint,
    Toleration,
    Volume,
)
from deadreckon.schemas.kinds.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement
from deadreckon.schemas.kinds.volume import PersistentVolume, VolumeNodeAffinity, VolumeSpec

# Kubernetes kind: (the first word of its event types, its model).
KINDS = {name: (kind.word, kind.model) for name, kind in registry.KINDS.items()}

__all__ = [
    "KINDS",
    "Address",
    "Affinity",
    "BudgetSpec",
    "BudgetStatus",
    "ClaimSource",
    "ClaimSpec",
    "ClaimStatus",
    "Condition",
    "Container",
    "ContainerPort",
    "ContainerStatus",
    "Int32",
    "KubeObject",
    "LabelSelector",
    "Metadata",
    "Named",
    "Namespace",
    "Node",
    "NodeAffinity",
    "NodeSelector",
    "NodeSelectorTerm",
    "NodeSpec",
    "NodeStatus",
    "Owner",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodAffinity",
    "PodAffinityTerm",
    "PodDisruptionBudget",
    "PodSpec",
    "PodStatus",
    "Port",
    "PreferredNodes",
    "PreferredPods",
    "Present",
    "Quantities",
    "Requirement",
    "ResourceVersion",
    "Resources",
    "SpreadConstraint",
    "Strings",
    "Taint",
    "Time",
    "Toleration",
    "Volume",
    "VolumeNodeAffinity",
    "VolumeSpec",
]
