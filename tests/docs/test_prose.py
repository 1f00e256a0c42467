"""The docs describe today's product, and the defaults that they quote are the models'."""

import re

from deadreckon.schemas.policy import Policy
from tests.docs.pages import DOCS, PAGES, prose
from tests.support.programs import ROOT

DEFAULTS = {
    f"{section}.{field.alias}": field.default
    for section, settings in Policy.model_fields.items()
    for field in settings.annotation.model_fields.values()
}
DIARY = (
    r"was added (?:after|later)|were added (?:after|later)|used to be|formerly|previously|at the time of writing|TODO"
)
# In code these mostly describe a loop's progress, or a row's state.
DIARY_IN_DOCS = r"so far|until now|we now|recently|does not yet|the (?:real )?first release"


def found_in_docs(pattern):
    return [(page.name, found) for page in PAGES for found in re.findall(pattern, " ".join(prose(page).split()))]


def test_no_page_is_a_diary():
    assert found_in_docs(rf"(?i)\b({DIARY}|{DIARY_IN_DOCS})\b") == []


def test_no_source_file_is_a_diary():
    folders = [
        "agents",
        "api",
        "benchmarks",
        "cluster",
        "console",
        "core",
        "history",
        "schemas",
        "simulation",
        "streams",
    ]
    files = (path for folder in folders for path in (ROOT / folder).rglob("*.py"))
    assert [str(path) for path in files if re.search(DIARY, path.read_text())] == []


def test_a_default_in_brackets_after_its_key_is_the_models():
    quoted = found_in_docs(r"`((?:\w+\.)?\w+)` \((\d[\d,]*)\)")
    for page, (key, number) in quoted:
        defaults = [value for name, value in DEFAULTS.items() if key in (name, name.partition(".")[2])]
        assert not defaults or int(number.replace(",", "")) in defaults, f"{page}: {key}"
    assert len(quoted) > 20


def test_every_policy_key_that_is_named_exists():
    # Events, such as `heartbeats.ended`, have no capital.
    named = found_in_docs(rf"`((?:{'|'.join(Policy.model_fields)})\.[a-z]+[A-Z]\w*)[`:]")
    assert [(page, key) for page, key in named if key not in DEFAULTS] == []


def test_the_on_call_guide_says_what_to_do_about_every_alert():
    alerts = re.findall(r"alert: Deadreckon(\w+)", (ROOT / "deploy" / "monitoring" / "alerts.yaml").read_text())
    guide = (DOCS / "guides" / "on-call.md").read_text()
    assert alerts
    assert [alert for alert in alerts if f"`{alert}`" not in guide] == []
