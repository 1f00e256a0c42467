"""The two scores that no pod asks for: its images, and its replicas' zones."""

from collections import Counter

import pytest

from deadreckon.schemas.intake import admit
from deadreckon.schemas.names import ZONE
from deadreckon.schemas.objects import trim
from tests.core.explain.asking import why
from tests.support.story import Story, gone, node, pod

MIB = 1 << 20


def holding(name, images, cpu=8):
    listed = [{"names": [image], "sizeBytes": size * MIB} for image, size in images.items()]
    return node(name, cpu, status={"images": listed})


def zoned(name, cpu=8, **labels):
    return node(name, cpu, labels={ZONE: name[0], **labels})


def replicas(count, cpu=1, **spec):
    return [pod(f"web-{number}", cpu, owner="ReplicaSet/web", **spec) for number in range(count)]


def zones_of(story):
    return Counter(name[0] for name in story.placed.values())


def scores(story, name):
    (section,) = (each for each in why(story, f"pod/{name}")["sections"] if each["title"].startswith("Placement"))
    return section["notes"][1], [row[2:] for row in section["rows"]]


@pytest.mark.parametrize(("busy", "chosen"), [(4, "b"), (5, "a")])
def test_an_image_is_worth_its_points_in_percent_of_the_node(busy, chosen):
    """500 MiB on half of the nodes is 23 points. Each busy CPU costs 5.5% of the node."""
    story = Story(node("a"), holding("b", {"app:7": 500}), pod("busy", busy, on="b"), pod("p"))
    assert story.placed == {"p": chosen}


def test_why_shows_what_the_images_gave():
    story = Story(node("a"), holding("b", {"app:7": 500}), pod("busy", 1, on="b"), pod("p"))
    margin, rows = scores(story, "p")
    assert margin == "b beats a: it has more of the pod's images."
    assert [row[-1] for row in rows] == ["+23.0%", "+0.0%"]
    assert float(rows[0][-2][:-1]) < float(rows[1][-2][:-1])


def test_the_first_of_many_nodes_to_pull_an_image_attracts_nothing():
    others = [node(f"a{number:02}") for number in range(30)]
    assert Story(*others, holding("b", {"app:7": 500}), pod("p")).placed == {"p": "a00"}


@pytest.mark.parametrize(
    ("listed", "wanted", "chosen"),
    [
        ("docker.io/library/nginx:latest", "nginx", "b"),
        ("r:5000/app@sha256:ab", "r:5000/app:3@sha256:ab", "b"),
        ("r:5000/app:latest", "r:5000/app", "b"),
        ("r:5000/app:1", "r:5000/app:2", "a"),
        ("r:5000/app@sha256:ab", "r:5000/app@sha256:cd", "a"),
    ],
)
@pytest.mark.parametrize("field", ["containers", "initContainers"])
def test_a_pod_and_a_runtime_may_spell_an_image_differently(listed, wanted, chosen, field):
    wanting = pod("p")
    wanting["data"]["spec"].setdefault(field, []).append({"name": "other", "image": wanted})
    assert Story(node("a"), holding("b", {listed: 900}), wanting).placed == {"p": chosen}


def test_packing_takes_an_image_only_between_nodes_that_are_as_full():
    nodes, packing = (node("a"), holding("b", {"app:7": 9000})), {"placement": {"strategy": "pack"}}
    assert Story(*nodes, pod("p"), **packing).placed == {"p": "b"}
    assert Story(*nodes, pod("busy", "100m", on="a"), pod("p"), **packing).placed == {"p": "a"}


def test_no_weight_lets_an_image_outrank_the_spread_of_replicas():
    story = Story(node("a"), holding("b", {"app:7": 9000}), *replicas(2), placement={"weights": {"imageLocality": 10}})
    assert story.placed == {"web-0": "b", "web-1": "a"}


def test_a_change_of_images_counts_at_once_but_wakes_no_pod_and_drops_no_cache():
    story = Story(node("a"), node("b"), pod("huge", 99))
    state = story.model.state
    memo, revision = state.ledger.grid.memo, state.cluster.revision
    tried = []
    story.model.parts.scheduler.tracer = lambda pod, *_: tried.append(pod.fact["name"])
    story.at(1, holding("b", {"app:7": 900}))
    assert (tried, state.cluster.revision) == ([], revision)
    story.at(2, pod("p")).at(3, gone(pod("p")), node("b"), holding("a", {"app:7": 900}), pod("busy", on="a"), pod("q"))
    assert story.placed == {"p": "b", "q": "a"}
    assert state.ledger.grid.memo is memo


def test_a_node_s_images_are_cut_down_and_trimming_keeps_what_counts():
    images = [{"names": [f"r/i{n}@sha256:{n:064}", f"r/i{n}:1"], "sizeBytes": (999 - n) * MIB} for n in range(990)]
    seen = node("a", status={"images": [{"names": ["x" * 9999], "sizeBytes": 9999 * MIB}, *images]})
    trimmed = trim("Node", seen["data"])
    assert len(trimmed["status"]["images"]) == 50
    fact = admit(seen).fact["data"]
    assert admit({**seen, "data": trimmed}).fact["data"] == fact
    assert len(fact["imageSizes"]) == 1200
    assert "imageSizes" not in admit(holding("a", {"small:1": 23})).fact["data"]


ZONES = [zoned(name) for name in ("a1", "a2", "a3", "a4", "b1", "b2", "c1", "c2")]


def test_replicas_take_turns_at_the_zones():
    story = Story(*ZONES, *replicas(6))
    assert list(story.placed.values()) == ["a1", "b1", "c1", "a2", "b2", "c2"]
    margin, rows = scores(story, "web-2")
    assert margin == "c1 beats c2: they tie, and its name comes first."
    assert [row[1:3] for row in rows] == [["0", "0"], ["0", "0"], ["0", "1"], ["0", "1"], ["0", "1"]]
    assert (
        scores(Story(*ZONES[:5], *replicas(2)), "web-1")[0] == "b1 beats a2: its zone has fewer of the pod's replicas."
    )


def test_a_zone_s_only_node_does_not_get_half_of_the_replicas():
    story = Story(*(zoned(f"a{number}") for number in range(9)), zoned("b1"), *replicas(10))
    assert zones_of(story) == {"a": 8, "b": 2}


def test_zones_stay_level_however_far_behind_a_full_one_is():
    nodes = [node(name, 8, labels={ZONE: name[0]}, has={"pods": 999}) for name in ("a1", "a2", "a3", "b1", "b2", "b3")]
    story = Story(*nodes, zoned("c1", 0), *replicas(300, "1m"), placement={"weights": {"zoneSpread": 10}})
    assert Counter(story.placed.values()) == dict.fromkeys(("a1", "a2", "a3", "b1", "b2", "b3"), 50)


@pytest.mark.parametrize(
    "setting",
    [{"logic": 5}, {"placement": {"weights": {"zoneSpread": 0, "imageLocality": 0}}}],
    ids=["older logic", "weights"],
)
def test_both_can_be_off(setting):
    assert zones_of(Story(*ZONES, *replicas(4), **setting)) == {"a": 4}
    assert Story(node("a"), holding("b", {"app:7": 900}), pod("p"), **setting).placed == {"p": "a"}


def test_packing_and_stated_preferences_come_before_zones():
    assert set(Story(*ZONES, *replicas(4), placement={"strategy": "pack"}).placed.values()) == {"a1"}
    term = {"weight": 1, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}}
    liking = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}
    assert zones_of(Story(*ZONES, *replicas(4, affinity=liking))) == {"b": 4}


@pytest.mark.parametrize(("beside", "target"), [(2, "b2"), (0, "a1"), (8, "a1")])
def test_a_drain_keeps_a_replica_in_its_zone_if_a_fuller_node_there_has_space(beside, target):
    nodes = zoned("a1"), zoned("b1", **{"deadreckon.io/consolidate": "true"}), zoned("b2")
    web = [pod(f"web-{on}", owner="ReplicaSet/web", on=on) for on in ("a1", "b1")]
    story = Story(*nodes, *web, pod("x", 5, on="a1"), pod("y", beside, on="b2")).at(600)
    assert [each.node for each in story.sent("node.cordon")][:1] == ["b1"]
    loads = story.model.state.ledger.loads
    assert {loads[owner][1] for owner in story.model.state.ledger.reservations} == {target}
