import pytest

from deadreckon.core.model import Model
from deadreckon.core.placement.plugins.plugin import Plugin
from deadreckon.history.history import History, Start
from deadreckon.history.last_policy import last_policy
from deadreckon.schemas.intake import admit
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import LOGIC
from tests.support.story import event, node, pod

UNINSTALLED = {"placement": {"plugins": [{"name": "gone", "version": 1, "settings": {"tier": "gold"}}]}}
PACK = {"placement": {"strategy": "pack"}}


class Gone(Plugin):
    def __init__(self, tier):
        self.tier = tier

    def reject(self, pod, node):
        return self.tier


def at(offset, given):
    return admit(given).fact | {"source": ("events", 0, offset, 0)}


@pytest.mark.parametrize("snapshot_after", [None, 0, 1])
@pytest.mark.parametrize(
    ("last", "stated"),
    [
        (at(9, event("policy.changed", **PACK)), PACK),
        # A repeat, known only by the pod that came after it.
        (at(3, event("policy.changed", **PACK)), UNINSTALLED),
        ({"type": "history.lost", "data": {"policy": PACK}}, PACK),
    ],
)
def test_it_is_the_models_policy_and_needs_no_plugin(snapshot_after, last, stated):
    facts = [at(1, event("policy.changed", **UNINSTALLED)), at(2, node("a")), at(4, pod("p"))]
    entries = [Entry("east", n, n, each, logic=LOGIC) for n, each in enumerate([facts, [last]])]
    model, start = Model("east", plugins=lambda _: Gone), None
    for entry in entries:
        model.step(entry)
        if entry.offset == snapshot_after:
            start = Start(entry.offset, entry.time, list(model.rows()).copy)
    assert last_policy(History("east", lambda: iter(entries), start=start)) == (stated, model.policy, LOGIC)
