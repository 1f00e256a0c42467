"""Seeded storage for a few nodes, and claims on it, valid for a real API server.

No case is made where deadreckon differs from kube-scheduler on purpose:
- It subtracts claims in flight from a CSIStorageCapacity. So none is in flight, and no pod has two that are tracked.
- It provisions nothing for a claim that a volume is reserved for. So only the class without a provisioner has those.
"""

import itertools

from tests.support.random_cases import HOST, ZONE

STORAGE = "storage.k8s.io/v1"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
ONCE, MANY, ONE_POD = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"


def within(key, values):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}


class Storage:
    """`site` is a `Site`: it has the nodes, and creates what is made here."""

    def __init__(self, site):
        self.site, self.pick, self.sometimes = site, site.random.choice, site.sometimes
        self.drivers = {"zonal": site.named("zonal.example.com"), "tracked": site.named("tracked.example.com")}
        # No two volumes are of one size, so that the smallest is never a matter of chance.
        self._odd_mebibytes = itertools.count()
        self._classes()
        self._capacities()
        for _ in range(site.random.randint(3, 6)):
            self._free_volume()
        # The claims of pods that run.
        self.in_use = []
        for node in site.nodes:
            self._limits_and_users(node)

    def _classes(self):
        site = self.site
        provisioners = {"local": "kubernetes.io/no-provisioner", "eager": self.drivers["zonal"], **self.drivers}
        for name, provisioner in provisioners.items():
            mode = "Immediate" if name == "eager" else "WaitForFirstConsumer"
            count = self.pick([0, 1, 2] if name == "zonal" else [0, 0, 0, 2])
            terms = [self._topology(zones) for zones in site.random.sample(["a", "b", "c", "ab", "bc"], count)]
            fields = {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": terms}
            site.add(STORAGE, "StorageClass", site.named(name), **fields)
        spec = {"storageCapacity": self.sometimes(0.85)}
        site.add(STORAGE, "CSIDriver", self.drivers["tracked"], spec=spec)

    def _topology(self, zones):
        wanted = [{"key": ZONE, "values": list(zones)}]
        if self.sometimes(0.25):
            wanted.append({"key": HOST, "values": self.site.some(self.site.nodes, 3)})
        return {"matchLabelExpressions": wanted}

    def _capacities(self):
        site = self.site
        for _ in range(self.pick([1, 2, 3, 4])):
            by_node, by_zone = {HOST: self.pick(site.nodes)}, {ZONE: self.pick("abc")}
            topology = self.pick(
                [{"matchLabels": by_node}, {"matchLabels": by_zone}, {"matchLabels": by_zone}, {}, None]
            )
            site.add(
                STORAGE,
                "CSIStorageCapacity",
                site.fresh("capacity"),
                storageClassName=site.named(self.pick(["tracked"] * 5 + ["zonal"])),
                nodeTopology=topology,
                **self.pick(
                    [
                        *({"capacity": size} for size in ("0", "2Gi", "4Gi", "100Gi")),
                        {"capacity": "100Gi", "maximumVolumeSize": "2Gi"},
                        {"maximumVolumeSize": "4Gi"},
                    ]
                ),
            )

    def _volume(self, phase, modes, storage_class, handle=None, **spec):
        site, name = self.site, self.site.fresh("volume")
        places = [within(HOST, [self.pick(site.nodes)]), within(ZONE, site.some("abc")), None]
        if place := self.pick(places):
            spec["nodeAffinity"] = {"required": place}
        if storage_class == "local":
            spec["hostPath"] = {"path": "/data"}
        else:
            spec["csi"] = {"driver": self.drivers[storage_class], "volumeHandle": handle or name}
        size = self.pick([1, 2, 4, 8]) * 1024 + next(self._odd_mebibytes)
        spec |= {
            "capacity": {"storage": f"{size}Mi"},
            "accessModes": modes,
            "storageClassName": site.named(storage_class),
        }
        labels = {"tier": self.pick(["fast", "slow"])}
        return site.add("v1", "PersistentVolume", name, {"labels": labels}, spec=spec, status={"phase": phase})

    def _free_volume(self):
        spec = {"volumeMode": "Block"} if self.sometimes(0.1) else {}
        if self.sometimes(0.1):
            spec["claimRef"] = {"namespace": "default", "name": "another"}
        modes = self.pick([[ONCE], [ONCE], [ONCE, MANY], [ONE_POD]])
        phase = "Available" if self.sometimes(0.9) else "Released"
        self._volume(phase, modes, self.pick(["local", "local", "local", "zonal"]), **spec)

    def _limits_and_users(self, node):
        site = self.site
        if self.sometimes(0.85):
            drivers = [
                {"name": name, "nodeID": node, "allocatable": self.pick([{"count": n} for n in (1, 2, 2, 3)] + [None])}
                for name in self.drivers.values()
                if self.sometimes(0.9)
            ]
            site.add(STORAGE, "CSINode", node, spec={"drivers": drivers})
        for _ in range(self.pick([0, 1, 1, 2])):
            claim, volume = self._bound(site.fresh("used"), self.pick([[ONCE], [MANY], [ONE_POD]]))
            if self.sometimes(0.8):
                self.in_use.append(claim)
                site.pod(site.fresh("resident"), nodeName=node, volumes=[_mount("data", claim)])
            if self.sometimes(0.5):
                source = {"persistentVolumeName": volume["metadata"]["name"]}
                spec = {"attacher": volume["spec"]["csi"]["driver"], "nodeName": node, "source": source}
                site.add(STORAGE, "VolumeAttachment", site.fresh("attachment"), spec=spec)

    def _claim(self, name, metadata=None, status=None, **spec):
        size = {"requests": {"storage": self.pick(["1Gi", "2Gi", "2Gi", "3Gi", "4Gi"])}}
        spec = {"accessModes": [ONCE], "resources": size, **spec}
        self.site.add("v1", "PersistentVolumeClaim", name, metadata, spec=spec, status=status)
        return name

    def _bound(self, name, modes, metadata=None):
        storage_class = self.pick(["zonal", "zonal", "tracked"])
        volume = self._volume("Bound", modes, storage_class, claimRef={"namespace": "default", "name": name})
        metadata = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}, **(metadata or {})}
        spec = {"volumeName": volume["metadata"]["name"], "storageClassName": self.site.named(storage_class)}
        return self._claim(name, metadata, {"phase": "Bound"}, accessModes=modes, **spec), volume

    def _unbound(self, name, storage_class, metadata):
        spec = {"storageClassName": self.site.named(storage_class)}
        modes = spec["accessModes"] = self.pick([[ONCE]] * 6 + [[MANY], [ONE_POD]])
        if self.sometimes(0.15):
            spec["selector"] = {"matchLabels": {"tier": self.pick(["fast", "slow"])}}
        if self.sometimes(0.05):
            spec["volumeMode"] = "Block"
        if storage_class == "zonal" and self.sometimes(0.15):
            metadata = {**metadata, "annotations": {SELECTED_NODE: self.pick(self.site.nodes)}}
        elif storage_class == "local" and self.sometimes(0.2):
            self._volume("Available", modes, storage_class, claimRef={"namespace": "default", "name": name})
        self._claim(name, metadata, **spec)

    def volumes_for(self, pod):
        """Makes the claims of the pod with this name."""
        kinds = ["bound"] * 3 + ["local"] * 5 + ["zonal"] * 5 + ["in use"] * 3
        chosen = [self.pick(kinds) for _ in range(self.pick([1, 1, 1, 2, 2, 3]))]
        if self.sometimes(0.3):
            chosen[0] = "tracked"
        if self.sometimes(0.08):
            chosen[-1] = self.pick(["eager", "unknown", "missing", "lost"])
        return [self._volume_of(pod, f"v{number}", kind) for number, kind in enumerate(chosen)]

    def _volume_of(self, pod, volume, kind):
        name, metadata, is_ephemeral = f"{pod}-{volume}", {}, self.sometimes(0.2)
        if kind == "in use" and self.in_use:
            return _mount(volume, self.pick(self.in_use))
        if is_ephemeral and self.sometimes(0.85):
            metadata = self.site.owned_by(pod)
        if kind in ("bound", "in use"):
            self._bound(name, self.pick([[ONCE], [ONE_POD]]), metadata)
        elif kind == "lost":
            metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            self._claim(name, metadata, {"phase": "Lost"}, volumeName="gone")
        elif kind != "missing":
            self._unbound(name, kind, metadata)
        if not is_ephemeral:
            return _mount(volume, name)
        template = {"spec": {"accessModes": [ONCE], "resources": {"requests": {"storage": "1Gi"}}}}
        return {"name": volume, "ephemeral": {"volumeClaimTemplate": template}}


def _mount(name, claim):
    return {"name": name, "persistentVolumeClaim": {"claimName": claim}}
