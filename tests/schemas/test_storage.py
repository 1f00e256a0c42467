"""The storage kinds: trimming, older logics, and limits."""

import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.intake import admit, as_of, can_wait_for_raise
from deadreckon.schemas.objects import fact_of, trim
from tests.support.story import Story, node
from tests.support.volumes import (
    attachment,
    capacity,
    chosen,
    claim,
    csi_driver,
    csi_node,
    local_class,
    selected,
    storage_class,
    user,
    volume,
)

STORAGE = [
    storage_class("fast", zones=["a"]),
    csi_driver(),
    csi_node("n1", 0, migrated="kubernetes.io/gce-pd"),
    capacity("0", largest="1Gi"),
    attachment("v", "n1"),
]
OLDER_KINDS = [
    claim("a", selected="n1", selector={"matchLabels": {"a": "b"}}, owner=("p", "u"), volumeMode="Block"),
    volume("v", labels={"a": "b"}, gcePersistentDisk={"pdName": "d"}),
    volume("v", claimed="a", driver="d"),
    user("p", ephemeral=["tmp"]),
]


@pytest.mark.parametrize("seen", STORAGE + OLDER_KINDS, ids=lambda seen: seen["type"])
def test_a_trimmed_object_gives_the_same_fact(seen):
    kind = EVENTS[seen["type"]].kind
    assert fact_of(kind, trim(kind, seen["data"])) == admit(seen).fact["data"]


def test_logic_5_sees_nothing_new():
    assert all(can_wait_for_raise(5, admit(seen).fact) for seen in STORAGE)
    of_claim, free, _, of_pod = (as_of(5, admit(seen).fact)["data"] for seen in OLDER_KINDS)
    assert of_claim.keys() == {"name", "uid", "version", "namespace", "volume", "singlePod"}
    assert free.keys() == {"name", "uid", "version", "nodeAffinity"}
    assert of_pod["shape"].keys() == {"requests", "claims"}


def test_a_bad_size_is_refused_by_its_field():
    with pytest.raises(BadInput, match=r"data\.spec\.resources\.requests\.storage: .* not a quantity"):
        admit(claim("a", size="8 gigs"))


def test_storage_that_is_past_a_limit_is_named_and_never_given():
    many = {"matchExpressions": [{"key": f"k{n}", "operator": "DoesNotExist"} for n in range(300)]}
    report = capacity("1Ti")
    report["data"]["nodeTopology"] = many
    huge = volume("huge", labels={f"k{n}": "v" * 500 for n in range(600)})
    claims = claim("picky", "local", selector=many), claim("a", "local"), claim("b")
    pods = user("picky", "picky"), user("a", "a"), user("b", "b")
    story = Story(node("n1"), local_class(), storage_class("fast"), csi_driver(), report, huge, *claims, *pods)
    assert (chosen(story), selected(story)) == ({}, {})
    assert {each.name for each in story.sent("object.warn", code="OverLimit")} == {"picky", "huge", "fast-None"}
