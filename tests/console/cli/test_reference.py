"""The generated documents and the reference pages say what the models say. REWRITE=1 rewrites the pages' tables."""

import json
import os
import re
from functools import reduce

import jsonschema
import pytest
from hypothesis import given

from deadreckon.console.cli import contracts
from deadreckon.console.http.openapi import openapi
from deadreckon.console.http.state_bodies import PodState
from deadreckon.console.settings import Settings
from deadreckon.schemas import names
from deadreckon.schemas.commands import COMMANDS, Command
from deadreckon.schemas.concerns.launches import HostRow
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.intake import unwrap
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.pools.disruption import PoolDisruption
from deadreckon.schemas.scheduler_profiles import PluginUse, Weights
from deadreckon.schemas.stored.rows import TABLES, encode_row
from deadreckon.schemas.stored.versions import FORMAT
from deadreckon.streams.topics import LAYOUT, TOPICS
from tests.schemas.generators import objects, seeded
from tests.support.programs import ROOT, output


def fields_of(model):
    fields = {field.alias: field.is_required() for name, field in model.model_fields.items()}
    needed = ", ".join(f"`{name}`" for name, required in fields.items() if required)
    optional = ", ".join(f"`{name}`" for name, required in fields.items() if not required)
    return "; ".join(filter(None, [needed, optional and f"optional {optional}"]))


def event_rows():
    for name, event in EVENTS.items():
        data = "the object" if event.kind else "the policy" if event.schema is Policy else fields_of(event.schema)
        yield f"`{name}`", "its kind's" if name.startswith("list.") else f"`{event.topic}`", data, event.summary


def command_rows():
    for name, (model, summary) in COMMANDS.items():
        yield f"`{name}`", re.sub(r"`reason`(, )?", "", fields_of(model)), summary


def default_rows(model, prefix=""):
    for field in model.model_fields.values():
        default = field.get_default(call_default_factory=True)
        shown = "required" if field.is_required() else f"`{json.dumps(default).strip(chr(34))}`"
        yield f"`{prefix}{field.alias}`", shown, field.description


def policy_rows():
    for section, settings in Policy.model_fields.items():
        yield from default_rows(settings.annotation, f"{section}.")


@pytest.mark.parametrize(
    ("page", "heading", "rows"),
    [
        ("events.md", "| event | topic | data | meaning |", event_rows),
        ("events.md", "| command | data | meaning |", command_rows),
        ("configuration.md", "| setting | default | meaning |", policy_rows),
        ("scheduling.md", "| weight, from 0 (off) to 10 | default | of |", lambda: default_rows(Weights)),
        ("plugins.md", "| in the policy | default | means |", lambda: default_rows(PluginUse)),
        ("replacing.md", "| key of `disruption` | default | meaning |", lambda: default_rows(PoolDisruption)),
    ],
)
def test_a_reference_table_matches_the_models(page, heading, rows):
    path = ROOT / "docs" / "reference" / page
    lines = [heading, "| --- " * heading.count(" |") + "|", *(f"| {' | '.join(row)} |" for row in rows())]
    written = re.search(re.escape(heading) + r"\n(\|.*\n)*", path.read_text())[0]
    if os.environ.get("REWRITE"):
        path.write_text(path.read_text().replace(written, "\n".join(lines) + "\n"))
    else:
        assert written.splitlines() == lines, "run this test with REWRITE=1"


def test_every_variable_and_topic_is_documented():
    page = (ROOT / "docs" / "reference" / "configuration.md").read_text()
    names = [*(f"DEADRECKON_{name.upper()}" for name in Settings.model_fields), *TOPICS, LAYOUT]
    assert [name for name in (*names, *(f"table-{table}" for table in TABLES)) if f"`{name}`" not in page] == []


def validator(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.fixture(scope="module")
def event_validator():
    return validator(json.loads(output("schema", "events")))


@seeded(10)
@given(objects["Namespace"].filter(lambda found: None not in found["metadata"].values()))
def test_the_events_schema_takes_an_event_and_refuses_a_wrong_one(event_validator, found):
    event_validator.validate(next(unwrap(found)))
    event_validator.validate({"type": "clock.ticked"})
    assert not event_validator.is_valid({"type": "vm.stopped", "data": found})


def test_the_other_schemas_take_what_we_write_and_refuse_what_we_do_not():
    bind = Command("pod.bind", dict.fromkeys(("namespace", "name", "uid", "node", "reason"), "x"), "east", 1, 0, 0)
    for schema, good, bad in [
        (contracts.commands_schema(), bind.to_json(), {**bind.to_json(), "type": "room.allocate"}),
        (contracts.policy_schema(), Policy().to_json(), {"placement": {"strategy": "random"}}),
        (contracts.rows_schema(), json.loads(encode_row(HostRow())), {"format": FORMAT + 1, "row": {}}),
    ]:
        assert [validator(schema).is_valid(each) for each in (good, bad)] == [True, False]


@pytest.mark.parametrize("make", [openapi, lambda: contracts.asyncapi("p.")], ids=["openapi", "asyncapi"])
def test_every_reference_in_a_document_leads_somewhere(make):
    document = make()
    references = set(re.findall(r'"\$ref": "#/([^"]+)"', json.dumps(document)))
    assert len(references) > 3
    for reference in references:
        assert reduce(dict.__getitem__, reference.split("/"), document)


def test_the_asyncapi_document_covers_every_topic_and_message():
    channels = contracts.asyncapi("p.")["channels"]
    assert [channel["address"] for channel in channels.values()] == [f"p.{name}" for name in channels]
    assert set(channels) == set(TOPICS)
    assert {name for channel in channels.values() for name in channel["messages"]} >= {*EVENTS, *COMMANDS}
    assert "list.ended" in channels["nodes"]["messages"]


def test_every_pod_stage_and_the_labels_of_a_room_are_documented():
    stages = [stage for each in PodState.model_json_schema()["properties"]["stage"]["anyOf"] for stage in each["enum"]]
    page = (ROOT / "docs" / "reference" / "scheduling.md").read_text()
    table = page.partition("## From pending to bound")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"^\| `(\w+)` \|", table, re.M)) == sorted(stages)
    page = (ROOT / "docs" / "reference" / "fleets.md").read_text()
    assert [label for label in (names.FLEET, names.FLEET_VERSION) if f"`{label}`" not in page] == []
