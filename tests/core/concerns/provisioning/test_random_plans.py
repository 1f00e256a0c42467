"""Random pools and pods, judged from the story's own numbers and by nothing that the planner or the placer computes."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from tests.core.concerns.provisioning.supplying import apart, market, near, spread
from tests.support.pools import ZONE, bought, daemon_set, joins, kind, pool
from tests.support.story import Story, pod

ARCH = "kubernetes.io/arch"
PORT = [{"containerPort": 80, "hostPort": 80}]
RULES = ("", "", "apart", "apart by zone", "near", "near by zone", "spread", "port", "arm", "zone b")
# In millicores. The driver runs only on arm.
AGENT, DRIVER = 200, 500


@dataclass(frozen=True)
class App:
    name: str
    millicores: int
    gib: int
    rule: str
    is_tolerant: bool

    def pod(self, name, **fields):
        spec = {
            "apart": apart(self.name),
            "apart by zone": apart(self.name, ZONE),
            "near": near("app0"),
            "near by zone": near("app0", ZONE),
            "spread": spread(self.name),
            "port": {"ports": PORT},
            "arm": {"nodeSelector": {ARCH: "arm64"}},
            "zone b": {"nodeSelector": {ZONE: "b"}},
        }.get(self.rule, {})
        if self.is_tolerant:
            spec["tolerations"] = [{"key": "spot", "operator": "Exists"}]
        identity = {"labels": {"app": self.name}, "owner": f"ReplicaSet/{self.name}"}
        return pod(name, f"{self.millicores}m", wants={"memory": f"{self.gib}Gi"}, **identity, **spec, **fields)


class RandomCluster:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.zones = "abc"[: rng.randint(2, 3)]
        self.cpus = {f"{arch}-{cpus}": cpus for arch in ("amd64", "arm64") for cpus in (2, 4, 8, 16)}
        self.limits = rng.choice([{}, {}, {"cpu": rng.randint(4, 30)}, {"nodes": rng.randint(1, 5)}])
        self.apps, self.homes, self.joined, self.second = {}, {}, {}, 0
        main = pool("main", self._types(100), self.zones, limits=self.limits)
        spot = pool("spot", self._types(60), self.zones, taints=[{"key": "spot", "effect": "NoSchedule"}])
        everywhere = {"tolerations": [{"operator": "Exists"}]}
        agent = daemon_set("agent", f"{AGENT}m", **everywhere)
        driver = daemon_set("driver", f"{DRIVER}m", nodeSelector={ARCH: "arm64"}, **everywhere)
        self.story = Story(main, spot, agent, driver, consolidation={"enabled": False})

    def _types(self, rate):
        return [
            kind(name, cpus, cpus * self.rng.randint(rate, rate + 30) / 1000, labels={ARCH: name[:5]})
            for name, cpus in self.cpus.items()
        ]

    def deploy(self, number):
        rng, rule = self.rng, self.rng.choice(RULES) if number else ""
        app = App(f"app{number}", rng.choice([250, 500, 1000, 3000]), rng.choice([1, 2, 6]), rule, rng.random() < 0.3)
        names = [f"{app.name}-{each}" for each in range(rng.randint(1, 6))]
        self.apps |= dict.fromkeys(names, app)
        return [app.pod(name) for name in names]

    def tell(self, seconds, *events):
        """Checks and confirms each bind."""
        self.second += seconds
        while True:
            self.story.at(self.second, *events)
            self.check_limits()
            binds = [each for each in self.story.sent("pod.bind") if each.name not in self.homes]
            for bind in binds:
                self.check_bind(self.apps[bind.name], self.joined[bind.node])
                self.homes[bind.name] = bind.node
            if not (events := [self.apps[each.name].pod(each.name, on=each.node) for each in binds]):
                return

    def join(self, create):
        """Its daemons come a moment later, so their space must have been kept."""
        self.joined[create.launch] = create
        self.tell(1, joins(create, cpu=self.cpus[create.data["type"]]))
        daemons = self.daemons(create).items()
        on = create.launch
        self.tell(0.5, *(pod(f"{name}-{on}", f"{cpu}m", on=on, owner=f"DaemonSet/{name}") for name, cpu in daemons))

    @staticmethod
    def daemons(create):
        return {"agent": AGENT} | ({"driver": DRIVER} if create.data["type"].startswith("arm") else {})

    def on(self, launch):
        return [self.apps[name] for name, home in self.homes.items() if home == launch]

    def in_zone(self, zone):
        return [app for create in self.joined.values() if create.zone == zone for app in self.on(create.launch)]

    def check_limits(self):
        sizes = [self.cpus[each.data["type"]] for each in bought(self.story) if each.pool == "main"]
        assert sum(sizes) <= self.limits.get("cpu", 1e9)
        assert len(sizes) <= self.limits.get("nodes", 1e9)

    def check_bind(self, app, create):
        beside, in_zone, cpus = self.on(create.launch), self.in_zone(create.zone), self.cpus[create.data["type"]]
        assert sum(each.millicores for each in (app, *beside)) + sum(self.daemons(create).values()) <= 1000 * cpus
        assert sum(each.gib for each in (app, *beside)) <= 4 * cpus
        assert app.is_tolerant or create.pool == "main"
        fewest = min(self.in_zone(each.zone).count(app) for each in self.joined.values())
        assert {
            "": True,
            "apart": app not in beside,
            "apart by zone": app not in in_zone,
            "near": any(each.name == "app0" for each in beside),
            "near by zone": any(each.name == "app0" for each in in_zone),
            "spread": in_zone.count(app) == fewest,
            "port": all(each.rule != "port" for each in beside),
            "arm": create.data["type"].startswith("arm"),
            "zone b": create.zone == "b",
        }[app.rule], app

    def planned(self, launch):
        return market(self.story).purchases.rows[launch].pods


@pytest.mark.parametrize("seed", range(6))
def test_planned_pods_land_lawfully_on_their_launches_and_nothing_is_bought_twice(seed):
    cluster = RandomCluster(seed)
    # The second wave finds the first one's launches in flight.
    for wave in (range(4), range(4, 6)):
        cluster.tell(1, *(each for number in wave for each in cluster.deploy(number)))
        cluster.tell(12)
    launches = bought(cluster.story)
    planned = Counter(cluster.apps[uid] for each in launches for uid in cluster.planned(each.launch))
    assert all(cluster.planned(each.launch) for each in launches)
    if not cluster.limits:
        for app, count in Counter(cluster.apps.values()).items():
            most = len(cluster.zones) if app.rule == "apart by zone" else count
            assert planned[app] == min(count, most) or app.rule == "near", app

    for create in cluster.rng.sample(launches, len(launches)):
        # Alike pods take each other's places, and those that count others in their zone wait for them.
        due = Counter(cluster.apps[uid] for uid in cluster.planned(create.launch))
        cluster.join(create)
        late = due - Counter(cluster.on(create.launch))
        assert {app.rule for app in late} <= {"spread", "near by zone"}
    cluster.tell(200)
    stranded = planned - Counter(cluster.apps[name] for name in cluster.homes)
    # A later launch can open a zone in which a limit leaves no space for them.
    assert all(app.rule == "spread" and cluster.limits for app in stranded)
    assert bought(cluster.story) == launches
    assert not cluster.story.sent("object.warn", code="PodsDidNotLand")
