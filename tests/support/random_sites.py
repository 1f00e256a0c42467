"""A few nodes with their own storage and devices, and pods that want some. Many such sites share an API server."""

import itertools

from tests.support.random_cases import HOST, ZONE, Cases
from tests.support.random_devices import Devices
from tests.support.random_volumes import Storage

SITE = "example.com/site"


class Site(Cases):
    def __init__(self, seed, probes):
        super().__init__(seed)
        self.name, self._numbers = f"s{seed}", itertools.count()
        self.requirement = {"key": SITE, "operator": "In", "values": [self.name]}
        # An owner reference lacks its UID, and a `status` has to be written apart.
        self.manifests = []
        self.nodes = [self.named(f"n{number}") for number in range(4)]
        for name in self.nodes:
            zone = {ZONE: self.random.choice("abc")} if self.sometimes(0.9) else {}
            status = {"allocatable": {"cpu": "8", "memory": "8Gi", "pods": "110"}}
            self.add("v1", "Node", name, {"labels": {HOST: name, SITE: self.name, **zone}}, status=status)
        self._storage, self._devices = Storage(self), Devices(self)
        self.probes = [self._probe(self.named(f"probe{number}")) for number in range(probes)]

    def named(self, name):
        return f"{self.name}-{name}"

    def fresh(self, word):
        return self.named(f"{word}{next(self._numbers)}")

    def add(self, api_version, kind, name, metadata=None, **fields):
        manifest = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}
        self.manifests.append(manifest)
        return manifest

    def owned_by(self, pod):
        return {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod, "controller": True}]}

    def pod(self, name, status=None, **spec):
        containers = [{"name": "main", "image": "example.invalid/app:1"}]
        spec = {"containers": containers, "automountServiceAccountToken": False, **spec}
        return self.add("v1", "Pod", name, spec=spec, status=status)

    def _probe(self, name):
        wants = self.random.choice(["volumes"] * 4 + ["devices"] * 4 + ["both"])
        volumes = self._storage.volumes_for(name) if wants != "devices" else []
        claims, statuses, pinned = self._devices.claims_for(name) if wants != "volumes" else ([], [], {})
        status = {"resourceClaimStatuses": statuses} if statuses else None
        return self.pod(name, status, nodeSelector={SITE: self.name, **pinned}, volumes=volumes, resourceClaims=claims)
