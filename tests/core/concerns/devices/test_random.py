"""The allocator against a brute-force one, and its safety through random histories."""

import itertools
import random
from collections import Counter

import pytest

from deadreckon.core.model import Model
from deadreckon.schemas.intake import admit
from deadreckon.schemas.stored.entry import Entry
from tests.support.devices import (
    DRIVER,
    DeviceStory,
    claim,
    device,
    device_class,
    exactly,
    first_available,
    gpus,
    templated,
    user,
)
from tests.support.story import EPOCH, answer, gone, node

OWN = f'device.attributes["{DRIVER}"]'
# expression: the same in Python
SELECTORS = {
    "true": lambda _: True,
    f"{OWN}.size >= 1": lambda each: each["size"] >= 1,
    f"{OWN}.size != 1": lambda each: each["size"] != 1,
    f"{OWN}.?numa.orValue(0) == 0": lambda each: each.get("numa", 0) == 0,
}
NODES = ("a", "b", "c")


def random_traits(rng):
    return {"size": rng.randrange(3), **({"numa": rng.randrange(2)} if rng.random() < 0.85 else {})}


def random_claim(rng, name, **fields):
    def alternative(**more):
        return exactly(rng.choice([1, 1, 1, 2, 2, "All"]), rng.choice(list(SELECTORS)), **more)

    requests = [
        first_available(f"r{n}", x=alternative(), y=alternative())
        if rng.random() < 0.3
        else {"name": f"r{n}", "exactly": alternative(adminAccess=rng.random() < 0.15)}
        for n in range(rng.choice([1, 1, 2]))
    ]
    constraints = [
        {"matchAttribute": f"{DRIVER}/{attribute}", "requests": rng.choice([[], ["r0"], ["r0/y", "r1"]])}
        for attribute in ("numa", "size")
        if rng.random() < 0.3
    ]
    return claim(name, *requests, constraints=constraints, **fields)


def ways_to_serve(request, devices):
    for each in request.get("firstAvailable") or [request["exactly"]]:
        name = "/".join(filter(None, (request["name"], each.get("name"))))
        suitable = [key for key in devices if SELECTORS[each["selectors"][0]["cel"]["expression"]](devices[key])]
        for chosen in itertools.combinations(suitable, each.get("count") or len(suitable) or 1):
            yield [(name, key, each.get("adminAccess", False)) for key in chosen]


def is_valid(specs, given, devices, taken):
    earlier = set(taken)
    for spec, results in zip(specs, given, strict=True):
        keys = [key for _, key, _ in results]
        if len(set(keys)) < len(keys) or any(key in earlier for _, key, is_admin in results if not is_admin):
            return False
        earlier.update(keys)
        for constraint in spec["constraints"]:
            names, attribute = constraint["requests"], constraint["matchAttribute"].partition("/")[2]
            covered = (key for name, key, _ in results if not names or {name, name[:2]} & set(names))
            if None in (values := {devices[key].get(attribute) for key in covered}) or len(values) > 1:
                return False
    return True


def brute_force(specs, devices, taken):
    """The first valid one of all combinations."""
    of_claims = [
        [
            [*itertools.chain(*ways)]
            for ways in itertools.product(*(ways_to_serve(r, devices) for r in spec["requests"]))
        ]
        for spec in specs
    ]
    return next((each for each in itertools.product(*of_claims) if is_valid(specs, each, devices, taken)), None)


def test_every_node_gets_the_verdict_and_the_devices_of_a_brute_force_search():
    outcomes = Counter()
    for seed in range(300):
        rng = random.Random(seed)
        pools = {name: {f"d{n}": random_traits(rng) for n in range(rng.randrange(6))} for name in NODES}
        pools["net"] = {f"d{n}": random_traits(rng) for n in range(rng.randrange(2))}
        slices = [
            gpus(
                None if name == "net" else name,
                [device(key, **each) for key, each in held.items()],
                pool=name,
                allNodes=True,
            )
            for name, held in pools.items()
        ]
        taken = [f"{name}/{key}" for name, held in pools.items() for key in held if rng.random() < 0.2]
        claims = [random_claim(rng, f"c{n}") for n in range(rng.choice([1, 1, 2]))]
        asker = user("p", *(f"c{n}" for n in range(len(claims))), schedulerName="other")
        events = [device_class(), *map(node, NODES), *slices, claim("others", has=taken), *claims, asker]
        model = Model("test")
        model.step(Entry("test", 0, EPOCH, [admit(each).fact for each in events]))
        placer, profile = model.state.placer, model.state.pods["p"].profile
        for name in NODES:
            devices = {f"{pool}/{key}": each for pool in (name, "net") for key, each in pools[pool].items()}
            expected = brute_force([each["data"]["spec"]["devices"] for each in claims], devices, taken)
            assert placer.fits(profile, name) == (expected is not None), (seed, name)
            outcomes[expected is not None] += 1
            found = [
                (each.purpose.split()[-1], each.name, each.kind != "Device") for each in placer.takes(profile, name)
            ]
            wanted = [(request, f"{DRIVER}/{key}", admin) for each in expected or () for request, key, admin in each]
            assert found == wanted, (seed, name)
    assert min(outcomes.values()) > 200


class RandomCluster:
    """Writes land late, in any order or never, and the model hears of claims late too."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        slices = [gpus(name, [device(f"d{n}", **random_traits(rng)) for n in range(3)]) for name in NODES[:2]]
        slices.append(gpus(None, [device("d0", size=1, numa=0)], pool="net", allNodes=True))
        self.story = DeviceStory(device_class(), *map(node, NODES[:2]), *slices, claim("shared"))
        self.pods, self.nodes, self.unheard, self.numbers = {}, {}, [], itertools.count()

    def add_pod(self):
        name, priority = f"p{next(self.numbers)}", self.rng.randrange(3)
        if self.rng.random() < 0.25:
            self.pods[name] = lambda **fields: user(name, "shared", priority=priority, **fields)
            return [self.pods[name]()]
        self.pods[name] = lambda **fields: templated(name, priority=priority, **fields)
        return [self.pods[name](), random_claim(self.rng, f"{name}-gpu", owner=name)]

    def end_pod(self):
        victims = [name for name in self.story.evicted if name in self.pods]
        if not (names := victims or sorted(self.pods)[:1]):
            return []
        return [gone(self.pods.pop(name := self.rng.choice(names))(on=self.nodes.pop(name, None)))]

    def write(self):
        for each in self.rng.sample(recent := self.story.writes[-12:], k=min(len(recent), 8)):
            self.unheard += self.story.applied(each)
        return []

    def control(self):
        for name, found in self.story.claims.items():
            if ended := [
                each["uid"] for each in found["status"].get("reservedFor", ()) if each["uid"] not in self.pods
            ]:
                self.unheard.append(self.story.released(name, *ended))
        return []

    def bind(self):
        events = []
        for name, on in self.story.placed.items():
            pod = self.story.model.state.pods.get(name)
            if pod and pod.standing == "assumed" and self.rng.random() < 0.2:
                events.append(answer("rejected", name, on))
            elif pod and pod.standing == "assumed":
                self.nodes[name] = on
                events.append(self.pods[name](on=on))
        return events

    def hear(self):
        events, self.unheard = self.unheard, []
        return events

    def step(self):
        story, actions = self.story, [self.add_pod, self.end_pod, self.control, self.bind, self.write, self.hear]
        events = self.rng.choices(actions, [3, 1, 1, 2, 5, 5])[0]()
        truth = dict(story.claims)
        story.at(story.second + self.rng.choice([0.1, 0.1, 2, 20]), *events)
        story.claims |= truth

    def check(self):
        statuses = {name: each["status"] for name, each in self.story.claims.items()}
        results = [
            one
            for each in statuses.values()
            for one in each.get("allocation", {}).get("devices", {}).get("results", ())
        ]
        given = [(each["pool"], each["device"]) for each in results if not each.get("adminAccess")]
        assert len(given) == len(set(given))
        for name, on in self.nodes.items():
            used = f"{name}-gpu" if f"{name}-gpu" in statuses else "shared"
            assert name in [each["uid"] for each in statuses[used]["reservedFor"]]
            assert {each.partition("/")[0] for each in self.story.devices(used)} in ({on}, {"net"}, {on, "net"})


@pytest.mark.parametrize("seed", range(3))
def test_no_device_is_given_twice_and_every_bound_pod_has_its_own(seed):
    cluster = RandomCluster(seed)
    for _ in range(100):
        cluster.step()
        cluster.check()
    assert cluster.story.placed
    assert not cluster.story.sent("object.warn", code="PreemptionRefilled")
