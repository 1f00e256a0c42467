"""What the API server itself says, to judge deadreckon by."""

from collections import Counter

from deadreckon.schemas.quantity import thousandths


def placement(kube, query=""):
    """Each pod's node, or None."""
    return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in kube.items("Pod", query=query)}


def bound(kube, query=""):
    return [name for name, node in placement(kube, query).items() if node]


def scheduled_condition(pod):
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == "PodScheduled"), {})


def pending_for(kube, reason):
    return [pod["metadata"]["name"] for pod in kube.items("Pod") if scheduled_condition(pod).get("reason") == reason]


class Ledger:
    """The most CPU, in millicores, that was ever bound to each node. It is fed every change of every pod."""

    def __init__(self):
        self.peak = Counter()
        self._now = Counter()
        self._charged = set()

    def __call__(self, change, pod):
        node, uid = pod["spec"].get("nodeName"), pod["metadata"]["uid"]
        cpu = thousandths(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
        if change == "DELETED" and uid in self._charged:
            self._charged.remove(uid)
            self._now[node] -= cpu
        elif change != "DELETED" and node and uid not in self._charged:
            self._charged.add(uid)
            self._now[node] += cpu
            self.peak[node] = max(self.peak[node], self._now[node])
