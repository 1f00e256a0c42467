"""Objects of dynamic resource allocation for stories, and a story in which the claims' writes land."""

import copy

from tests.support.story import Story, event, gone, next_version, observed, pod

DRIVER = "gpu.example.com"
FINALIZER = "resource.kubernetes.io/delete-protection"
_TYPES = {bool: "bool", int: "int", str: "string"}


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device(name, *, memory=None, fields=None, **attributes):
    """An attribute that is a dict is taken as it is, such as {"version": "1.2.3"}."""
    typed = {
        key: value if isinstance(value, dict) else {_TYPES[type(value)]: value} for key, value in attributes.items()
    }
    capacity = {"memory": {"value": memory}} if memory else {}
    return {"name": name, "attributes": typed, "capacity": capacity, **(fields or {})}


def gpus(on, devices=1, *, name=None, pool=None, driver=DRIVER, generation=1, slices=1, **spec):
    """A slice. Without a node, `spec` says who reaches it."""
    devices = [device(f"gpu-{number}") for number in range(devices)] if isinstance(devices, int) else devices
    pool = {"name": pool or on, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": driver, "pool": pool, "devices": devices, **({"nodeName": on} if on else {}), **spec}
    return observed("resourceslice", name or f"{pool['name']}-{driver}", spec=spec)


def device_class(name="gpu", *selectors, **spec):
    return observed("deviceclass", name, spec={"selectors": cel(*selectors), **spec})


def exactly(count=1, *selectors, of="gpu", **fields):
    amount = {"allocationMode": "All"} if count == "All" else {"allocationMode": "ExactCount", "count": count}
    return {"deviceClassName": of, "selectors": cel(*selectors), **amount, **fields}


def request(count=1, *selectors, name="gpu", **fields):
    return {"name": name, "exactly": exactly(count, *selectors, **fields)}


def first_available(name="gpu", **alternatives):
    return {"name": name, "firstAvailable": [{"name": key, **each} for key, each in alternatives.items()]}


def claim(name, *requests, owner=None, uid=None, has=(), on=None, users=(), metadata=None, **devices):
    """`has` names its devices as POOL/DEVICE, `on` their node, and `users` the pods that it is reserved for."""
    metadata = {"namespace": "default", **({"finalizers": [FINALIZER]} if has else {}), **(metadata or {})}
    if owner:
        metadata["ownerReferences"] = [{"kind": "Pod", "name": owner, "uid": owner, "controller": True}]
    status = {"reservedFor": [{"resource": "pods", "name": each, "uid": each} for each in users]}
    if has:
        parts = (each.rpartition("/") for each in has)
        results = [{"request": "gpu", "driver": DRIVER, "pool": pool, "device": one} for pool, _, one in parts]
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on]}]}
        status["allocation"] = {"devices": {"results": results}, "nodeSelector": on and {"nodeSelectorTerms": [term]}}
    spec = {"devices": {"requests": list(requests) or [request()], **devices}}
    return observed("resourceclaim", name, uid=uid, metadata=metadata, spec=spec, status=status)


def template(name="gpu", *requests):
    spec = {"spec": {"devices": {"requests": list(requests) or [request()]}}}
    return observed("resourceclaimtemplate", name, metadata={"namespace": "default"}, spec=spec)


def user(name, *claims, cpu=1, **fields):
    """A pod that names its claims."""
    return pod(name, cpu, resourceClaims=[{"name": each, "resourceClaimName": each} for each in claims], **fields)


def templated(name, made=True, *, of="gpu", cpu=1, **fields):
    """A pod whose claim NAME-gpu is from a template."""
    seen = pod(name, cpu, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": of}], **fields)
    if made:
        seen["data"]["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": f"{name}-gpu"}]
    return seen


def wanting(name, *requests, **fields):
    return [claim(f"{name}-gpu", *requests, owner=name), templated(name, **fields)]


def running(name, on, *devices, **fields):
    has = [f"{on}/{each}" for each in devices]
    allocated = claim(f"{name}-gpu", request(len(has)), owner=name, has=has, on=on, users=[name])
    return [allocated, templated(name, on=on, **fields)]


class DeviceStory(Story):
    """It keeps the last version of each claim, and plays the actuator, the API server and the claims' controller."""

    def __init__(self, *events, **options):
        self.claims, self._landed, self.second = {}, 0, 0
        super().__init__(*events, **options)

    def at(self, second, *events, **options):
        self.second = second
        for each in events:
            if each["type"] == "resourceclaim.observed":
                self.claims[each["data"]["metadata"]["name"]] = each["data"]
            elif each["type"] == "resourceclaim.deleted":
                self.claims.pop(each["data"]["metadata"]["name"], None)
        return super().at(second, *events, **options)

    def changed(self, name, metadata=None, **status):
        found = copy.deepcopy(self.claims[name])
        found["metadata"] |= {"resourceVersion": next_version(), **(metadata or {})}
        found["status"] = {key: value for key, value in (found["status"] | status).items() if value}
        self.claims[name] = found
        return event("resourceclaim.observed", **found)

    def applied(self, write):
        """The events that follow from it: none if its guard fails."""
        found = self.claims.get(write.name)
        if found is None or found["metadata"]["resourceVersion"] != str(write.version):
            return []
        if write.type == "resourceclaim.protect":
            return [self.changed(write.name, {"finalizers": write.finalizers})]
        if write.type == "write.withdraw":
            return [self.changed(write.name)]
        status = {"reservedFor": write.reservedFor}
        if "allocation" in write.data or not write.reservedFor:
            status["allocation"] = write.data.get("allocation")
        return [self.changed(write.name, **status)]

    @property
    def writes(self):
        return [each for each in self.commands if each.type.startswith(("resourceclaim.", "write."))]

    def land(self, rounds=10):
        """Each write that has been sent lands, and so do those that follow."""
        for _ in range(rounds):
            writes, self._landed = self.writes[self._landed :], len(self.writes)
            if not (events := [each for write in writes for each in self.applied(write)]):
                break
            self.at(self.second, *events)
        return self

    def released(self, name, *pods):
        """What kube-controller-manager makes of the claim once these pods, or all, have gone."""
        staying = [each for each in self.claims[name]["status"]["reservedFor"] if pods and each["uid"] not in pods]
        return self.changed(name, reservedFor=staying, **({} if staying else {"allocation": None}))

    def deleted(self, name):
        return gone(event("resourceclaim.observed", **self.claims[name]))

    def devices(self, name):
        """As POOL/DEVICE."""
        results = self.claims[name]["status"].get("allocation", {}).get("devices", {}).get("results", ())
        return [f"{each['pool']}/{each['device']}" for each in results]

    @property
    def evicted(self):
        return sorted({each.name for each in self.sent("pod.evict")})
