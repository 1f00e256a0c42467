from dataclasses import replace
from typing import Annotated, NotRequired

import pytest
from typing_extensions import TypedDict

from deadreckon.schemas.intake import as_of
from deadreckon.schemas.kinds.pod import POD
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.stored.fields import Since, fields_of
from deadreckon.schemas.stored.versions import LOGIC

IDENTITY = "name uid version list"
OF_THE_FIRST_RELEASE = {
    "Pod": "namespace scheduler phase shape labels node created ready started terminating owner resident protected "
    "gates checks graceSeconds image playerPorts requests priority neverPreempts tolerations nodeSelector nodeAffinity "
    "preferredNodes ports affinity antiAffinity preferredPods spread claims unsupported workload names keptn problem",
    "Node": "labels allocatable taints unschedulable ready address protected drained",
    "PodDisruptionBudget": "namespace selector allowed",
    "PersistentVolumeClaim": "namespace volume singlePod",
    "PersistentVolume": "nodeAffinity",
    "Namespace": "labels",
}


@pytest.mark.parametrize("kind", OF_THE_FIRST_RELEASE)
def test_every_later_field_is_marked_with_a_logic_that_exists(kind):
    fields = fields_of(KINDS[kind].fact)
    unmarked = {path[-1] for path, since in fields.items() if since == 1}
    assert unmarked == {*IDENTITY.split(), *OF_THE_FIRST_RELEASE[kind].split()}, "mark a new field with Since"
    assert max(fields.values()) <= LOGIC


class LaterShape(TypedDict):
    requests: dict
    tier: NotRequired[Annotated[str, Since(2)]]


class LaterPod(TypedDict):
    shape: LaterShape
    colour: NotRequired[Annotated[str, Since(2)]]


def test_a_later_field_stays_out_of_an_older_journal_and_the_raise_lists_its_kind_again(monkeypatch):
    monkeypatch.setitem(KINDS, "Pod", later := replace(POD, fact=LaterPod))
    fact = {"type": "pod.observed", "data": {"shape": {"requests": {}, "tier": "gold"}, "colour": "red"}}
    assert as_of(1, fact)["data"] == {"shape": {"requests": {}}}
    assert as_of(2, fact)["data"] == {"shape": {"requests": {}, "tier": "gold"}, "colour": "red"}
    assert (later.gains_between(1, 2), later.gains_between(2, 3)) == (True, False)
