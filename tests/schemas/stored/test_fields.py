from dataclasses import replace
from typing import Annotated, NotRequired

import pytest
from typing_extensions import TypedDict

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit, as_of
from deadreckon.schemas.kinds.pod import POD
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.stored.fields import Since, fields_of
from deadreckon.schemas.stored.versions import LOGIC
from tests.support.story import Story, event, fleet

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


@pytest.mark.parametrize(
    ("fields", "named"), [({"status": "reserved"}, "status"), ({"status": "ready", "labels": {}}, "labels")]
)
def test_an_event_with_a_later_field_or_value_is_refused_by_name_until_the_raise(fields, named):
    def report(**fields):
        return admit({"type": "room.reported", "data": {"fleet": "f", "room": "r", **fields}}).fact

    with pytest.raises(BadInput, match=f"data.{named}: needs logic 5; run `deadreckon upgrade`"):
        as_of(4, report(**fields))
    assert (as_of(5, report(**fields)), as_of(4, report(status="ready"))) == (report(**fields), report(status="ready"))


def test_a_fleet_with_a_later_field_is_told_so_and_is_accepted_after_the_raise():
    declared = fleet("v1", 1, sdk="agones", uid="u", generation=1)
    story = Story(declared, logic=4).at(5)
    assert story.sent("room.create") == []
    assert story.sent("fleet.status")[-1].message == "sdk: needs logic 5; run `deadreckon upgrade`"
    assert story.at(6, event("logic.raised", logic=5), logic=5).at(7, declared, logic=5).sent("room.create")
