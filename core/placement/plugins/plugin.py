"""The public form of a plug-in: plain methods that judge one pod against one node."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn


class _WithoutAnnotations:
    __slots__ = ()

    @property
    def annotations(self) -> NoReturn:
        """Raises AttributeError."""
        raise AttributeError("annotations are not kept in the journal, so a plug-in cannot read them; use a label")


@dataclass(frozen=True, slots=True)
class PluginPod(_WithoutAnnotations):
    """A pod as a plug-in sees it. It has no name, because replicas are judged once for all."""

    namespace: str
    labels: Mapping[str, str]
    # CPU in millicores, memory in bytes.
    requests: Mapping[str, int]
    priority: int
    # Of its controller, such as "ReplicaSet"; empty if it has none.
    owner_kind: str


@dataclass(frozen=True, slots=True)
class PluginNode(_WithoutAnnotations):
    """A node as a plug-in sees it, without the pods on it."""

    name: str
    labels: Mapping[str, str]
    # In the units of `PluginPod.requests`.
    allocatable: Mapping[str, int]


class Plugin:
    """A filter, a score or both. The policy's `settings` are the keyword arguments of its constructor.

    Answers are cached and history is replayed, so each must follow from the arguments and the settings alone.
    """

    def applies_to(self, pod: PluginPod) -> bool:
        """False spares such pods a call for every node."""
        return True

    def reject(self, pod: PluginPod, node: PluginNode) -> str | None:
        """Why the pod may not go there, in words for `why`; None if it may."""
        return None

    def score(self, pod: PluginPod, node: PluginNode) -> int:
        """From 0 to 100; higher is better. Asked only of nodes that `reject` lets pass."""
        return 0
