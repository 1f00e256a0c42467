"""The indexes under random churn, against a plain reading of every object."""

import random
from collections import Counter

import pytest

from deadreckon.core.inventory.selectors import matches
from deadreckon.core.placement.volumes.claims import CHOSEN, ORDERED
from tests.support.story import Story, gone, node, pod
from tests.support.volumes import (
    ZONE,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    local_class,
    storage_class,
    user,
    volume,
)

NODES = ["n1", "n2", "n3", "n4"]


def change(rng, step):
    pick, name = rng.choice, f"c{rng.randrange(8)}"
    size, place = f"{rng.randint(1, 9)}Gi", pick([{"on": pick(NODES)}, {"on": pick(NODES)}, {"zone": pick("ab")}, {}])
    of = "local" if name < "c4" else "fast"
    choices = [
        lambda: node(pick(NODES), 64, labels={ZONE: pick("ab")}, uid=f"node{step}"),
        lambda: volume(f"v{rng.randrange(12)}", pick(["local", "local", "fast"]), size, **place),
        lambda: volume(f"v{rng.randrange(12)}", "local", size, **place),
        lambda: capacity(f"{rng.randint(1, 20)}Gi", **place),
        lambda: claim(name, of, size, selected=pick([None, None, None, *NODES[:2]])),
        lambda: user(f"p{step}", *{name, f"c{rng.randrange(8)}"}),
        lambda: gone(pod(f"p{rng.randrange(step + 1)}")),
        lambda: csi_node(pick(NODES), rng.randint(0, 3)),
        lambda: attachment("pv-kept", pick(NODES)),
        lambda: storage_class("fast", zones=pick([None, ["a"]])),
    ]
    seen = pick(choices)()
    return gone(seen) if rng.random() < 0.1 and seen["type"].endswith("observed") else seen


def has_free_volume(state, labels, size):
    held = {thing.name for thing in state.ledger.holders if thing.kind == CHOSEN}
    return any(
        name not in held
        and "isFree" in row.fact
        and row.fact["traits"]["storageClass"] == "local"
        and row.fact["traits"]["bytes"] >= size
        and (row.fact["nodeAffinity"] is None or any(matches(term, labels) for term in row.fact["nodeAffinity"]))
        for name, row in state.objects["PersistentVolume"].items()
    )


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_given_twice_and_a_pod_fits_exactly_where_a_free_volume_is(seed):
    """Each step's twin builds the indexes afresh, and must decide as those that were kept up."""
    rng = random.Random(seed)
    probe = claim("probe", "local", "5Gi"), user("probe", "probe", schedulerName="other")
    claims = [claim(f"c{n}", "local" if n < 4 else "fast", "3Gi") for n in range(8)]
    nodes = [node(name, 64, labels={ZONE: "a"}) for name in NODES]
    story = Story(*nodes, local_class(), storage_class("fast"), csi_driver(), *bound("kept"), *claims, *probe)
    state = story.model.state
    for step in range(60):
        story.at(step * 3, change(rng, step), change(rng, step))
        fits = {name for name in state.nodes if state.placer.fits(state.pods["probe"].profile, name)}
        assert fits == {name for name, fact in state.nodes.items() if has_free_volume(state, fact["labels"], 5 << 30)}
        given = Counter((thing.kind, thing.name) for thing in state.ledger.holders if thing.kind in (CHOSEN, ORDERED))
        assert max(given.values(), default=1) == 1
    assert story.sent("volume.bind") or story.sent("volume.provision")
