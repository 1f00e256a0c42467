"""Trials, and charges that hold named things."""

from random import Random

import pytest

from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.model import Model
from deadreckon.core.placement import placer
from deadreckon.schemas.intake import admit
from tests.core.explain.asking import why
from tests.support.story import Story, gone, node, pod

CLOSED = Reason("Test", "node(s) were closed by a test")
APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
        ]
    }
}


class Booking(ChargeOwner):
    full_name = "default/booked"


def node_fact(*args, **fields):
    return admit(node(*args, **fields)).fact["data"]


def web(name, **fields):
    return pod(name, labels={"app": "web"}, affinity=APART, owner="ReplicaSet/web", **fields)


def verdicts(model):
    """What placement makes of every pod on every node, by name."""
    state = model.state
    ranked = {}
    for each in state.pods.values():
        ranks = state.placer.ranks(each.profile, "spread")
        ranked[each.uid] = {name: max(int(ranks[slot]), -1) for name, slot in state.ledger.grid.slots.items()}
    charges = {owner.full_name: charge[1:] for owner, charge in state.ledger.loads.items()}
    return ranked, charges, state.ledger.closed, state.ledger.vm_capacity, state.ledger.holders


@pytest.mark.parametrize("seed", range(20))
def test_whatever_trials_do_is_undone(seed):
    nodes = [node(f"n{n}", 4, labels={"deadreckon.io/vm-slots": "3"} if n else {}) for n in range(3)]
    # One is on a node that only a trial may bring into being.
    pods = [web("w0", on="n0"), web("w1", on="new-0"), pod("p", 2, on="n1"), web("waiting", cpu=9)]
    model, random = Story(*nodes, *pods).model, Random(seed)
    state = model.state
    known = list(state.pods.values())

    def meddle(depth):
        with state.ledger.trial(without=random.sample(known, 1)) as trial:
            for _ in range(40):
                each, name = random.choice(known), random.choice(["n0", "n1", "n2", f"new-{random.randrange(30)}"])
                match random.randrange(7):
                    case 0:
                        trial.lift(each)
                    case 1:
                        trial.charge(random.choice([each, Booking()]), each.profile, name, (Thing("Device", name),))
                    case 2:
                        trial.set_closed(name, CLOSED, random.random() < 0.5)
                    case 3:
                        trial.add_vm_slots(name, 1)
                    case 4 | 5:
                        trial.put_node(node_fact(name, random.choice([1, 16]), has={f"x.io/{seed}": 1}))
                    case _ if depth:
                        meddle(depth - 1)
                state.placer.best(each.profile, "spread")

    verdicts(model)
    meddle(1)
    assert verdicts(model) == verdicts(Model.restore("test", model.rows()))


def test_a_trial_that_raises_is_undone_too():
    state = Story(node("n1"), pod("p", on="n1")).model.state
    with pytest.raises(ZeroDivisionError), state.ledger.trial(without=state.pods.values()):
        raise ZeroDivisionError
    assert state.ledger.free_on("n1", "cpu") == 7000


def test_a_trial_places_on_nodes_that_do_not_exist_and_keeps_what_was_cached_for_the_real_ones(monkeypatch):
    state = Story(*(node(f"n{n}", 2) for n in range(40)), web("a", cpu=4), web("b", cpu=4)).model.state
    profile = state.pods["a"].profile
    assert state.placer.best(profile, "spread") is None
    with state.ledger.trial() as trial:
        for name in ("new-1", "new-2"):
            trial.put_node(node_fact(name, 16))
        trial.charge(Booking(), profile, state.placer.best(profile, "pack"))
        assert state.placer.best(profile, "pack") == "new-2"

    monkeypatch.delattr(placer, "NodeVerdicts")
    monkeypatch.delattr(placer, "Ranking")
    monkeypatch.delattr(type(state.ledger.census), "_add_count")
    assert state.placer.best(profile, "spread") is None
    assert "new-1" not in state.nodes


def test_a_charge_holds_its_pods_claims_and_whatever_its_owner_names():
    user = pod("db", on="n1", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    story = Story(node("n1"), user)
    claim, device = Thing("PersistentVolumeClaim", "default/data"), Thing("Device", "n1/gpu-0")
    assert why(story, "node/n1")["pods"] == [{"pod": "default/db", "standing": "confirmed", "holds": [str(claim)]}]

    state, booking = story.model.state, Booking()
    with state.ledger.trial() as trial:
        trial.charge(booking, state.pods["db"].profile, "n1", (device,))
        assert state.ledger.holders == {claim: {state.pods["db"], booking}, device: {booking}}
        assert state.ledger.reservations == {booking}
    assert story.at(1, gone(user)).model.state.ledger.holders == {}
