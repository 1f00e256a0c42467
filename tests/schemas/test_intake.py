import orjson
import pytest
from hypothesis import given

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit, unwrap
from deadreckon.schemas.stored.entry import Entry
from tests.schemas.generators import damaged, events, json_values, seeded


def admitted_or_refused_in_one_line(document):
    for event in unwrap(document):
        try:
            admitted = admit(event)
        except BadInput as error:
            message = str(error)
        else:
            entry = Entry(admitted.cluster, 0, admitted.time or 0, [admitted.fact])
            assert Entry.decode(entry.encode(), 0).encode() == entry.encode()
            continue
        assert message.isprintable()
        assert len(message) < 600


@seeded(500)
@given(damaged(events))
def test_a_damaged_event_is_journalled_or_refused_in_one_line(document):
    admitted_or_refused_in_one_line(document)


@seeded(100)
@given(json_values)
def test_any_json_is_journalled_or_refused_in_one_line(document):
    admitted_or_refused_in_one_line(document)


@seeded(100)
@given(events)
def test_a_sound_event_is_admitted_and_left_as_it_was(document):
    before = orjson.dumps(document)
    admitted = [admit(event) for event in unwrap(document)]
    assert len(admitted) == len(document.get("items", [document]))
    assert orjson.dumps(document) == before


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"type": "pod.observd", "data": {}}, "type: 'pod.observd' is not an event type; did you mean pod.observed?"),
        ({"type": "vm.stopped", "data": {}}, "data.uid: is required"),
        ({"type": "clock.ticked", "time": "noon"}, "time: 'noon' is not a time"),
        ({"type": "policy.changed", "data": {"rooms": {"hold": 1}}}, "data.rooms.hold: is not a known field"),
        (
            {"type": "node.observed", "data": {"metadata": {"name": "n"}, "status": {"capacity": {"cpu": "four"}}}},
            "data.status.capacity.cpu: 'four' is not a quantity",
        ),
    ],
)
def test_a_refusal_names_the_field(event, message):
    with pytest.raises(BadInput) as refusal:
        admit(event)
    assert str(refusal.value).startswith(message)
