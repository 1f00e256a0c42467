"""Seeded devices for a few nodes, and claims on them, valid for a real API server.

Requests for `All` are made only where deadreckon does not differ from kube-scheduler on purpose:
- If one meets an incomplete pool or breaks a constraint, kube-scheduler gives up the pod, and deadreckon only the node.
  A pod to which that can happen is held to one node.
- When kube-scheduler 1.34 backtracks past one it keeps the devices taken, and can miss a solution. So no other request
  of the pod wants the same devices.
- After the first device of one in `firstAvailable`, it goes on with the first alternative. So `All` is only ever that.
"""

from tests.support.random_cases import HOST, ZONE

RESOURCE = "resource.k8s.io/v1"
FINALIZER = "resource.kubernetes.io/delete-protection"
# An attribute that both drivers have.
ROOT = "bus.example.com/root"


class Devices:
    """`site` is a `Site`: it has the nodes, and creates what is made here."""

    def __init__(self, site):
        self.site, self.pick, self.sometimes = site, site.random.choice, site.sometimes
        self.drivers = {kind: site.named(f"{kind}.example.com") for kind in ("gpu", "nic")}
        for kind, driver in self.drivers.items():
            self._class(kind, f'device.driver == "{driver}"')
        self._class("big", f'device.driver == "{self.drivers["gpu"]}"', self._memory("40Gi"))
        # The names of claims that are allocated.
        self.allocated = []
        self._has_incomplete_pool = self._needs_one_node = False
        for node in site.nodes:
            on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            for kind, chance in (("gpu", 0.85), ("nic", 0.5)):
                if self.sometimes(chance):
                    self._pool(kind, node, {"nodeName": node}, on_node)
        if self.sometimes(0.4):
            term = {"matchExpressions": [site.requirement, {"key": ZONE, "operator": "In", "values": site.some("abc")}]}
            self._pool("nic", "zonal", {"nodeSelector": {"nodeSelectorTerms": [term]}}, term)
        if self.sometimes(0.1):
            self._pool("nic", "everywhere", {"allNodes": True}, None)

    def _class(self, name, *expressions):
        self.site.add(RESOURCE, "DeviceClass", self.site.named(name), spec={"selectors": _selectors(expressions)})

    def _device(self, name):
        pick = self.pick
        attributes = {
            "model": {"string": pick(["A100", "H100", "L4"])},
            "cores": {"int": pick([8, 16, 32])},
            "ecc": {"bool": self.sometimes(0.6)},
            "firmware": {"version": pick(["1.2.3", "1.10.0", "2.0.0-rc.1", "2.0.0"])},
        }
        if self.sometimes(0.85):
            attributes[ROOT] = pick([{"int": 0}, {"int": 0}, {"int": 1}, {"int": 1}, {"string": "0"}])
        if self.sometimes(0.5):
            attributes["link"] = {"string": pick(["fast", "slow"])}
        memory = {"value": pick(["16Gi", "40Gi", "40G", "80Gi"])}
        return {"name": name, "attributes": attributes, "capacity": {"memory": memory}}

    def _pool(self, kind, name, reach, term):
        site, driver = self.site, self.drivers[kind]
        slices = [[f"d{part}{n}" for n in range(self.pick([1, 2, 2, 3]))] for part in range(self.pick([1, 1, 2]))]
        # One that every site's nodes see would make all of their requests for `All` wait.
        is_incomplete = term is not None and self.sometimes(0.06)
        self._has_incomplete_pool |= is_incomplete
        pool = {"name": name, "generation": 2, "resourceSliceCount": len(slices) + is_incomplete}
        published = [(pool, names) for names in slices]
        if self.sometimes(0.15):
            published.append(({**pool, "generation": 1, "resourceSliceCount": 1}, ["old0", "old1"]))
        for of_pool, names in published:
            spec = {"driver": driver, "pool": of_pool, "devices": list(map(self._device, names)), **reach}
            site.add(RESOURCE, "ResourceSlice", site.fresh("slice"), spec=spec)
        if self.sometimes(0.35):
            self._allocate(kind, {"driver": driver, "pool": name, "device": self.pick(slices[-1])}, term)

    def _allocate(self, kind, device, term):
        name = self.site.fresh("allocated")
        allocation = {"devices": {"results": [{"request": "r0", **device}]}}
        if term:
            allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
        users = [{"resource": "pods", "name": f"u{n}", "uid": f"u{n}"} for n in range(self.pick([0, 1, 1, 2]))]
        spec = {"devices": {"requests": [{"name": "r0", "exactly": {"deviceClassName": self.site.named(kind)}}]}}
        status = {"allocation": allocation, "reservedFor": users}
        self.site.add(RESOURCE, "ResourceClaim", name, {"finalizers": [FINALIZER]}, spec=spec, status=status)
        self.allocated.append(name)

    def _memory(self, least, kind="gpu"):
        return f'device.capacity["{self.drivers[kind]}"].memory.compareTo(quantity("{least}")) >= 0'

    def _expression(self, kind):
        pick, own = self.pick, f'device.attributes["{self.drivers[kind]}"]'
        return pick(
            [
                f'{own}.model == "{pick(["A100", "H100"])}"',
                f'{own}.model in ["A100", "L4"]',
                f'{own}.model.lowerAscii().endsWith("100")',
                f'{own}.model.matches("^[AL]")',
                f"{own}.cores > {pick([8, 16])} || {own}.ecc",
                f"cel.bind(it, {own}, it.ecc && it.cores <= 16)",
                f'{own}.firmware.isGreaterThan(semver("{pick(["1.9.0", "2.0.0-rc.1"])}"))',
                f"{own}.firmware.major() == 1",
                f'has({own}.link) && {own}.link == "fast"',
                f'{own}.?link.orValue("fast") == "fast"',
                '"root" in device.attributes["bus.example.com"]',
                '!("any" in device.attributes["unknown.example.com"])',
                f'device.capacity["{self.drivers[kind]}"].memory.isLessThan(quantity("40Gi"))',
                self._memory(pick(["40G", "40Gi"]), kind),
            ]
        )

    def _wish(self, classes=("gpu", "gpu", "gpu", "nic", "nic", "big"), is_for_all=False):
        name = self.pick(classes)
        kind = "nic" if name == "nic" else "gpu"
        expressions = [self._expression(kind) for _ in range(self.pick([0, 0, 0, 1, 1, 2]))]
        amount = {"allocationMode": "All"} if is_for_all else {"count": self.pick([1, 1, 1, 2, 2, 3])}
        return {"deviceClassName": self.site.named(name), "selectors": _selectors(expressions), **amount}

    def _alternatives(self):
        if self.sometimes(0.3):
            return [self._wish() for _ in range(self.pick([2, 3]))]
        wish = self._wish()
        if self.sometimes(0.02):
            wish["deviceClassName"] = "unknown"
        elif self.sometimes(0.02):
            wish["selectors"] = _selectors(['device.attributes["bus.example.com"].absent == 1'])
        return [wish]

    def _claim(self, name, metadata, is_alone):
        if is_alone and self.sometimes(0.3):
            every, other = self._wish(("gpu", "gpu", "big"), is_for_all=True), self._wish(("nic",))
            wishes = self.pick([[[every]]] * 4 + [[[every, other]]] * 2 + [[[every], [other]], [[other], [every]]])
            is_constrained = wishes == [[every]] and self.sometimes(0.4)
            self._needs_one_node = is_constrained or self._has_incomplete_pool
        else:
            wishes, is_constrained = [self._alternatives() for _ in range(self.pick([1, 1, 2]))], self.sometimes(0.4)
        requests = [_request(f"r{number}", each) for number, each in enumerate(wishes)]
        devices = {"requests": requests}
        if is_constrained:
            names = [each["name"] for each in requests]
            names += [f"{each['name']}/s0" for each in requests if "firstAvailable" in each]
            attribute = self.pick([ROOT, ROOT, f"{self.drivers['gpu']}/model"])
            among = self.site.some(names, len(names)) if self.sometimes(0.4) else []
            devices["constraints"] = [{"matchAttribute": attribute, "requests": among}]
        self.site.add(RESOURCE, "ResourceClaim", name, metadata, spec={"devices": devices})

    def claims_for(self, pod):
        """Makes the named pod's claims. Returns its `resourceClaims`, their statuses, and a nodeSelector."""
        claims, statuses, self._needs_one_node = [], [], False
        is_alone = self.sometimes(0.75)
        for entry in ("c0",) if is_alone else ("c0", "c1"):
            name = f"{pod}-{entry}"
            if self.allocated and self.sometimes(0.15):
                claims.append({"name": entry, "resourceClaimName": self.pick(self.allocated)})
            elif self.sometimes(0.25):
                claims.append({"name": entry, "resourceClaimTemplateName": "template"})
                if self.sometimes(0.1):
                    # Its controller has found that it needs none.
                    statuses.append({"name": entry})
                else:
                    statuses.append({"name": entry, "resourceClaimName": name})
                    self._claim(name, self.site.owned_by(pod) if self.sometimes(0.9) else {}, is_alone)
            else:
                claims.append({"name": entry, "resourceClaimName": name})
                if self.sometimes(0.97):
                    self._claim(name, {}, is_alone)
        return claims, statuses, {HOST: self.pick(self.site.nodes)} if self._needs_one_node else {}


def _selectors(expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def _request(name, wishes):
    if len(wishes) == 1:
        return {"name": name, "exactly": wishes[0]}
    return {"name": name, "firstAvailable": [{"name": f"s{number}", **each} for number, each in enumerate(wishes)]}
