"""This host's Node object and its Lease, kept as a kubelet keeps them."""

import asyncio
import logging
import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from deadreckon.cluster.client.api import NODES, STRATEGIC_PATCH, ConnectionLost, KubeApi, Reply, Resource
from deadreckon.cluster.launcher.kubelet.endpoint import endpoint_patch
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, BadInput, Json, format_time, parse_time, quoted
from deadreckon.schemas.quantity import thousandths
from deadreckon.streams.retrying import Retry

log = logging.getLogger(__name__)

LEASES = Resource("Lease", "coordination.k8s.io/v1", "leases")
LEASE_NAMESPACE = "kube-node-lease"
LEASE_SECONDS = 40
RENEW_SECONDS = 10
# An attempt on a connection that has gone silent leaves time for another before the Lease runs out.
_ATTEMPT_SECONDS = 22

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_INVALID = 422


@dataclass(frozen=True)
class Host:
    name: str
    slots: int
    # Quantities.
    cpu: str
    memory: str
    labels: Mapping[str, str] = field(default_factory=dict)
    # Set when the Node is created, as the kubelet's are.
    taints: Sequence[Json] = ()
    # The Node's `addresses` and `daemonEndpoints`, if the kubelet's API is served.
    kubelet: Json | None = None


class _Refused(Exception):
    """Trying again may help."""


class Registration:
    def __init__(self, host: Host, identity: str, api: KubeApi, now: Callable[[], int]) -> None:
        self._host = host
        self._holder = f"deadreckon-launcher-{identity}"
        self._api = api
        self._now = now
        self._system = platform.system().lower()
        self._architecture = _ARCHITECTURES.get(platform.machine(), platform.machine())
        self._labels = {
            names.HOSTNAME: host.name[:63].rstrip(".-"),
            names.OPERATING_SYSTEM: self._system,
            "kubernetes.io/arch": self._architecture,
            **host.labels,
            names.LAUNCHER: "true",
            names.VM_SLOTS: str(host.slots),
        }
        self._capacity = {"cpu": host.cpu, "memory": host.memory, "pods": str(max(110, host.slots))}
        self._images: list[Json] | None = None
        self._changed = asyncio.Event()

    def set_images(self, images: Sequence[str]) -> None:
        if (stated := [{"names": [name]} for name in images]) != self._images:
            self._images = stated
            self._changed.set()

    async def register(self) -> None:
        """Return once the Node is there and the Lease is ours. Raises BadInput if the node is someone else's."""

        async def attempt() -> None:
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                await self._renew()

        def warn(error: Exception) -> None:
            # The client itself says when the API server is away.
            if isinstance(error, _Refused):
                log.warning("cannot register node %s, and will try again: %s", self._host.name, error)

        await Retry((_Refused, ConnectionLost, TimeoutError)).run(attempt, warn)

    async def keep(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(RENEW_SECONDS):
                    await self._changed.wait()
            self._changed.clear()
            await self.register()

    async def _renew(self) -> None:
        name = self._host.name
        reply = await self._api.request("GET", NODES.path(name=name))
        if reply.status == 404:
            metadata = {"name": name, "labels": self._labels}
            created = {"metadata": metadata, "spec": {"taints": list(self._host.taints)}, "status": self._status()}
            reply = await self._api.request("POST", NODES.path(), {"apiVersion": "v1", "kind": "Node", **created})
        node = _accepted(reply)
        labels = node["metadata"].get("labels", {})
        if labels.get(names.LAUNCHER) != "true":
            raise BadInput(
                "--node", f"{quoted(name)} exists without the label {names.LAUNCHER}=true; is it a kubelet's?"
            )
        await self._take_lease(node["metadata"]["uid"])
        if not self._labels.items() <= labels.items():
            await self._patch("", {"metadata": {"labels": self._labels}})
        if not self._is_current(node.get("status", {})):
            await self._patch("status", {"status": self._status()})
        if patch := endpoint_patch(node.get("status", {}), self._host.kubelet):
            await self._patch("status", {"status": patch})
        if self._images is not None and node.get("status", {}).get("images", []) != self._images:
            await self._patch("status", {"status": {"images": self._images}})

    async def _take_lease(self, node_uid: str) -> None:
        name, now = self._host.name, self._now()
        reply = await self._api.request("GET", LEASES.path(LEASE_NAMESPACE, name))
        held = {"metadata": {}} if reply.status == 404 else _accepted(reply)
        spec = held.get("spec", {})
        if spec.get("holderIdentity") not in (None, self._holder) and spec.get("renewTime"):
            left = LEASE_SECONDS - (now - parse_time(spec["renewTime"])) // SECOND
            if left > 0:
                problem = (
                    f"{quoted(name)} is served by a launcher with another data folder; its Lease has {left} s left"
                )
                raise BadInput("--node", problem)
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node_uid}
        # The API server wants all six digits of the microseconds here.
        renewed = datetime.fromtimestamp(now / SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {**held["metadata"], "name": name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": self._holder, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": renewed},
        }
        if reply.status == 404:
            _accepted(await self._api.request("POST", LEASES.path(LEASE_NAMESPACE), lease))
        else:
            _accepted(await self._api.request("PUT", LEASES.path(LEASE_NAMESPACE, name), lease))

    async def _patch(self, subresource: str, patch: Json) -> None:
        path = NODES.path(name=self._host.name, subresource=subresource)
        _accepted(await self._api.request("PATCH", path, patch, content_type=STRATEGIC_PATCH))

    def _is_current(self, status: Json) -> bool:
        # The node controller sets Ready to Unknown while the Lease is not renewed, and leaves it to us to set it back.
        ready = any(each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions", ()))
        stated = status.get("allocatable", {})
        return ready and all(thousandths(stated.get(key, "0")) == thousandths(v) for key, v in self._capacity.items())

    def _status(self) -> Json:
        now = format_time(self._now() // SECOND * SECOND)
        healthy = {"Ready": "True", "MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False"}
        said = {"reason": "LauncherReady", "message": "", "lastHeartbeatTime": now, "lastTransitionTime": now}
        return {
            "capacity": self._capacity,
            "allocatable": self._capacity,
            "conditions": [{"type": kind, "status": status, **said} for kind, status in healthy.items()],
            "nodeInfo": {"operatingSystem": self._system, "architecture": self._architecture},
            **(self._host.kubelet or {}),
        }


def _accepted(reply: Reply) -> Json:
    if reply.status == _INVALID:
        raise BadInput("", f"the API server refuses this node: {reply.message}")
    if not reply.ok:
        raise _Refused(reply.message)
    return reply.body
