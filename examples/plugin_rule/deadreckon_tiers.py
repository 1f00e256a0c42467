"""Keeps a pod that states a tier on nodes of that tier, and prefers spot nodes. See docs/reference/plugins.md."""

from deadreckon.api import Plugin, PluginNode, PluginPod


class Tiers(Plugin):
    def __init__(self, label: str = "tier") -> None:
        self.label = label

    def reject(self, pod: PluginPod, node: PluginNode) -> str | None:
        tier = pod.labels.get(self.label)
        return None if tier in (None, node.labels.get(self.label)) else f"it needs a node of the tier {tier}"

    def score(self, pod: PluginPod, node: PluginNode) -> int:
        return 100 if node.labels.get("capacity") == "spot" else 0
