from importlib.metadata import version

import pytest

from deadreckon.console.cli.main import COMMANDS
from deadreckon.schemas.stored.versions import FORMAT, LOGIC
from tests.support.programs import deadreckon, output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["bogus"], "bogus"), (["replay", "--frob"], "--frob"), (["simulate", "--jobs", "many"], "--jobs")],
)
def test_wrong_usage_is_one_line_and_exit_2(arguments, cause):
    done = deadreckon(*arguments)
    [line] = done.stderr.splitlines()
    assert (done.returncode, cause in line, line.endswith("--help`")) == (2, True, True)


def test_the_help_lists_every_command():
    for text in (output("--help"), deadreckon().stderr):
        assert [name for name in COMMANDS if f"  {name} " not in text] == []


def test_the_version_is_followed_by_the_logic_and_the_format():
    assert output("--version") == f"deadreckon {version('deadreckon')}\nlogic {LOGIC}, format {FORMAT}\n"


def test_a_stated_policy_is_never_the_defaults():
    done = deadreckon("policy", "get", "--stated", "--defaults")
    assert (done.returncode, done.stderr) == (2, "deadreckon: --stated: give it or --defaults, not both\n")
