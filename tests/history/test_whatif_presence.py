"""`whatif` and the model read the same events, and must believe in the same pods and nodes."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from deadreckon.core.model import Model
from deadreckon.history.history import Start, history_of
from deadreckon.history.whatif.comparison import record
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.intake import admit
from deadreckon.schemas.stored.entry import Entry
from tests.support import manifests


def fact(event_type, data, offset=None):
    made = admit({"type": event_type, "data": data}).fact
    return made if offset is None else {**made, "source": ("in", 0, offset, 0)}


def seen(kind, name, uid="", version=0, change="observed", tag=None, **spec):
    found = manifests.pod(name, **spec) if kind == "Pod" else manifests.node(name)
    found["metadata"] |= {"uid": uid, "resourceVersion": str(version or "")}
    return fact(f"{kind.lower()}.{change}", found | ({"list": tag} if tag else {}))


def marker(change, version, name="l", kind="Pod", **more):
    return fact(f"list.{change}", {"kind": kind, "list": name, "resourceVersion": str(version or ""), **more})


def lost(offset=None, **data):
    return fact("history.lost", {"reason": "a test", **data}, offset)


def journal(*batches, live=False):
    entries = [Entry("c", offset, offset * SECOND, facts, live=live) for offset, facts in enumerate(batches)]
    return replace(history_of([]), cluster="c", entries=lambda: iter(entries))


def believed(history):
    """After each entry, the pods and nodes that the workload has."""
    present = {}
    for moment in record(history).moments:
        for event in moment.events:
            word, _, change = event.type.partition(".")
            if word in ("pod", "node") and change == "deleted":
                del present[word, event.data["name"], event.data["uid"]]
            elif word in ("pod", "node"):
                present[word, event.data["name"], event.data["uid"]] = event.data["version"]
        yield dict(present)


def modelled(model):
    facts = [("pod", pod.fact) for pod in model.state.pods.values()]
    facts += [("node", row.fact) for row in model.state.objects["Node"].values()]
    return {(word, each["name"], each["uid"]): each["version"] for word, each in facts}


def names_at_end(history):
    return sorted(name for _, name, _ in list(believed(history))[-1])


def test_a_list_whose_end_states_no_version_spares_what_is_newer_than_its_start():
    pods = [seen("Pod", "older", "u1", 5), seen("Pod", "newer", "u2", 20)]
    assert names_at_end(journal(pods, [marker("started", 10)], [marker("ended", None)])) == ["newer"]


def test_lost_history_keeps_the_workload_until_a_list_that_starts_after_it():
    before = [*(seen("Pod", name, name, 50) for name in "abc"), marker("started", 60, "cut")]
    after = [lost(), marker("ended", 60, "cut"), seen("Pod", "c", "c", 61, "deleted")]
    assert names_at_end(journal(before, after)) == ["a", "b"]
    # Versions start again, as after a restore of etcd.
    relist = [marker("started", 9), seen("Pod", "a", "a", 3), marker("ended", 9)]
    assert list(believed(journal(before, after, relist)))[-1] == {("pod", "a", "a"): 3}


def test_lost_history_sets_the_policy_and_the_pause_only_when_it_does_for_the_model():
    changes = [fact("policy.changed", {"placement": {"strategy": "pack"}}, 2), fact("acting.paused", {}, 3)]
    history = journal([lost(1)], changes, [lost(1)], [changes[0], lost(4)], [lost(5)])
    kept = [[(event.type, event.data) for event in moment.events] for moment in record(history).moments]
    afresh = [("policy.changed", {}), ("acting.resumed", {})]
    assert kept == [afresh, [(each["type"], each["data"]) for each in changes], [], [], afresh]


def test_a_room_s_reports_are_numbered_afresh_with_its_next_pod():
    def report(status, sequence):
        return fact("room.reported", {"fleet": "f", "room": "r", "status": status, "sequence": sequence})

    labels = {names.FLEET: "f"}
    first = [seen("Pod", "r", "u1", 1, labels=labels), report("ready", 9)]
    history = journal(first, [seen("Pod", "r", "u2", 2, labels=labels), report("occupied", 1)])
    assert [event.data["sequence"] for event in record(history).moments[-1].events if event.match] == [1]


def random_fact(random):
    kind, name, version = random.choice(("Pod", "Pod", "Node")), random.choice("abc"), random.randrange(12)
    uid, list_name = f"{name}{random.randrange(3)}", random.choice("xy")
    [change] = random.choices(("observed", "deleted", "started", "ended", "rejected", "mode"), (24, 6, 6, 8, 1, 1))
    if change in ("started", "ended"):
        return marker(change, random.choice((None, version)), list_name, kind, tagged=list_name == "x")
    if change == "rejected":
        return fact("binding.rejected", {"uid": uid, "node": "a", "gone": random.random() < 0.7})
    if change == "mode":
        return fact("mode.changed", {"mode": random.choice(("live", "shadow"))})
    # Now and then a manifest without a UID, or a UID under another name.
    [uid] = random.choices((uid, "", "a0"), (16, 3, 1))
    tag = random.choice((None, list_name))
    return seen(kind, name, uid, version, change, tag, nodeName=random.choice(("", "a")))


def random_journal(random, losses):
    """One event in ten is delivered again, from the same place in its topic."""
    facts = []
    for offset in range(60):
        if facts and random.random() < 0.1:
            facts.append(random.choice(facts))
        else:
            made = lost() if random.random() < losses else random_fact(random)
            facts.append({**made, "source": ("in", 0, offset, 0)})
    cuts = [0, *sorted(random.sample(range(1, len(facts)), 30)), len(facts)]
    return journal(*(facts[start:end] for start, end in pairwise(cuts)), live=random.random() < 0.5)


@pytest.mark.parametrize("from_snapshot", [False, True])
def test_whatif_has_the_model_s_pods_and_nodes_after_every_entry(from_snapshot):
    for seed in range(100):
        history, model, expected = random_journal(Random(seed), losses=0), Model("c"), []
        for entry in list(history.entries()):
            model.step(entry)
            expected.append(modelled(model))
            if from_snapshot and entry.offset == 10:
                rest, start = list(history.entries())[11:], Start(10, entry.time, list(model.rows()).__iter__)
                history, expected = replace(history, entries=rest.__iter__, start=start), expected[-1:]
        assert list(believed(history)) == expected, f"seed {seed}"


def test_after_lost_history_whatif_has_all_that_the_model_has_and_no_more_once_it_is_listed():
    for seed in range(100):
        history, model = random_journal(Random(seed), losses=0.05), Model("c")
        for entry, present in zip(history.entries(), believed(history), strict=True):
            model.step(entry)
            assert modelled(model).items() <= present.items(), f"seed {seed}"
            forgotten = {word for word, _, _ in present.keys() - modelled(model).keys()}
            assert not any(model.state.lists.complete(word.title()) for word in forgotten), f"seed {seed}"
