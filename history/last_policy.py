"""The policy at a history's end. No decision is replayed, so it needs no plug-in and survives a halted cluster."""

from dataclasses import replace
from typing import NamedTuple

from typing_extensions import override

from deadreckon.core.placement.plugins.plugin import Plugin, PluginNode, PluginPod
from deadreckon.history.history import History
from deadreckon.history.replay import starting_model
from deadreckon.schemas.base import Json
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.stored.entry import Fact


class LastPolicy(NamedTuple):
    stated: Json
    # With the defaults of `logic`, which is zero before the first entry.
    whole: Policy
    logic: int


class _NeverAsked(Plugin):
    def __init__(self, /, **settings: object) -> None:
        pass

    @override
    def score(self, pod: PluginPod, node: PluginNode) -> int:
        return 0


def last_policy(history: History) -> LastPolicy:
    """A real model reads the events, so that repeats and lost history count as they did. It is shown no pod or node."""
    if start := history.start:
        rows = [(key, row) for key, row in start.rows() if key[1].partition("/")[0] == "cluster"]
        history = replace(history, start=replace(start, rows=lambda: rows))
    model = starting_model(history, lambda _: _NeverAsked)
    for entry in history.entries():
        if entry.offset > model.offset:
            model.step(replace(entry, events=[_policy_or_pause(fact) for fact in entry.events], behind=True))
    return LastPolicy(model.stated_policy, model.policy, model.logic)


def _policy_or_pause(fact: Fact) -> Fact:
    """Any other event keeps its place in its topic, by which a later repeat is known."""
    return fact if fact["type"] in ("policy.changed", "history.lost") else {**fact, "type": "acting.paused", "data": {}}
