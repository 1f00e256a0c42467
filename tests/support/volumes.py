"""Storage objects for stories, and stand-ins for the controllers that act on our writes."""

from copy import deepcopy

from tests.support.story import next_version, observed, pod

DRIVER = "disks.example.com"
ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def storage_class(name, provisioner=DRIVER, *, zones=None, mode="WaitForFirstConsumer"):
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}] if zones else []
    return observed("storageclass", name, provisioner=provisioner, volumeBindingMode=mode, allowedTopologies=topologies)


def local_class(name="local"):
    return storage_class(name, "kubernetes.io/no-provisioner")


def claim(name, of="fast", size="8Gi", *, volume=None, selected=None, modes=("ReadWriteOnce",), **spec):
    """Further keywords are fields of its spec, but for: uid, owner (a pod's name and UID), phase, metadata."""
    metadata = {"namespace": "default", **spec.pop("metadata", {})}
    if owner := spec.pop("owner", None):
        metadata["ownerReferences"] = [{"kind": "Pod", "name": owner[0], "uid": owner[1], "controller": True}]
    status = {"phase": spec.pop("phase", "Bound" if volume else "Pending")}
    details = {"uid": spec.pop("uid", f"claim-{name}"), "annotations": {SELECTED_NODE: selected} if selected else {}}
    spec |= {"storageClassName": of, "accessModes": list(modes), "resources": {"requests": {"storage": size}}}
    return observed("pvc", name, **details, metadata=metadata, spec={**spec, "volumeName": volume}, status=status)


def volume(name, of="local", size="10Gi", *, on=None, zone=None, claimed=None, driver=None, labels=None, **spec):
    """`claimed` is the name of the claim in its claimRef."""
    status = {"phase": spec.pop("phase", "Bound" if claimed else "Available")}
    metadata = spec.pop("metadata", {})
    spec = {"storageClassName": of, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], **spec}
    if on or zone:
        requirement = {"key": HOST if on else ZONE, "operator": "In", "values": [on or zone]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}}
    if claimed:
        spec["claimRef"] = {"namespace": "default", "name": claimed, "uid": f"claim-{claimed}"}
    if driver:
        spec["csi"] = {"driver": driver, "volumeHandle": f"handle-{name}"}
    return observed("pv", name, uid=f"volume-{name}", labels=labels, metadata=metadata, spec=spec, status=status)


def bound(name, *, of="fast", size="8Gi", modes=("ReadWriteOnce",), owner=None, driver=DRIVER, **where):
    """A claim and its volume, `pv-NAME`."""
    return (
        volume(f"pv-{name}", of, size, claimed=name, driver=driver, **where),
        claim(name, of, size, volume=f"pv-{name}", modes=modes, owner=owner),
    )


def csi_driver(name=DRIVER, reports_capacity=True):
    return observed("csidriver", name, spec={"storageCapacity": reports_capacity})


def csi_node(name, limit, driver=DRIVER, migrated=None):
    annotations = {"storage.alpha.kubernetes.io/migrated-plugins": migrated} if migrated else {}
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]
    return observed("csinode", name, annotations=annotations, spec={"drivers": drivers})


def capacity(free, *, on=None, zone=None, of="fast", largest=None):
    labels = {HOST: on} if on else {ZONE: zone} if zone else {}
    fields = {"storageClassName": of, "nodeTopology": {"matchLabels": labels}, "maximumVolumeSize": largest}
    return observed("csistoragecapacity", f"{of}-{on or zone}", capacity=free, **fields)


def attachment(volume_name, on):
    spec = {"attacher": DRIVER, "nodeName": on, "source": {"persistentVolumeName": volume_name}}
    return observed("volumeattachment", f"{volume_name}-{on}", spec=spec)


def user(name, *claims, cpu=1, ephemeral=(), **fields):
    """A pod with these claims. Each of `ephemeral` names a volume, whose claim is POD-VOLUME."""
    volumes = [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims]
    return pod(name, cpu, volumes=volumes + [{"name": each, "ephemeral": {}} for each in ephemeral], **fields)


def rewritten(seen):
    """At a new version, with nothing changed that is read."""
    again = deepcopy(seen)
    again["data"]["metadata"]["resourceVersion"] = next_version()
    return again


def chosen(story):
    """claim: the volume that was last written for it."""
    return {each.claim: each.name for each in story.sent("volume.bind")}


def selected(story):
    """claim: the node that was last selected for it."""
    return {each.name: each.node for each in story.sent("volume.provision")}
