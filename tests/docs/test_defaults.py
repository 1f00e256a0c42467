"""Tables that are written by hand give the models' defaults. Those of the policy are generated."""

import re

import pytest

from deadreckon.console.settings import Settings
from deadreckon.schemas.events import EVENTS
from tests.docs.pages import DOCS


def default_in(page, name):
    """The cell under `default`, in the row of this name."""
    text = (DOCS / "reference" / page).read_text()
    row = re.search(rf"^\| `{name}` \|.*", text, re.MULTILINE)
    heading = re.findall(r"^\|.* default \|.*", text[: row.start()], re.MULTILINE)[-1]
    return row[0].split("|")[heading.split("|").index(" default ")].strip(" `")


@pytest.mark.parametrize(
    ("page", "model", "name_of"),
    [
        ("configuration.md", Settings, lambda name, _: f"DEADRECKON_{name.upper()}"),
        ("fleets.md", EVENTS["fleet.declared"].schema, lambda _, field: field.alias),
    ],
)
def test_every_number_under_default_is_the_models(page, model, name_of):
    defaults = {name_of(name, field): field.default for name, field in model.model_fields.items()}
    numbers = {name: str(value).removesuffix(".0") for name, value in defaults.items() if value}
    numbers = {name: value for name, value in numbers.items() if re.fullmatch(r"[\d.]+%?", value)}
    assert numbers
    assert {name: default_in(page, name) for name in numbers} == numbers
