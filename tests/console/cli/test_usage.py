import pkgutil
import re
from importlib.metadata import version

import pytest

from deadreckon.console.cli import commands
from deadreckon.console.cli.main import GROUPS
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


def test_the_help_lists_every_command_once_under_its_heading():
    modules = [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]
    assert sorted(name for group in GROUPS.values() for name in group) == sorted(modules)
    for text in (output("--help"), deadreckon().stderr):
        sections = dict(section.split(":\n", 1) for section in text.split("\n\n") if ":\n" in section)
        for heading, group in GROUPS.items():
            assert re.findall(r"^  (\S+)", sections[heading], re.M) == list(group)


def test_the_version_is_followed_by_the_logic_and_the_format():
    assert output("--version") == f"deadreckon {version('deadreckon')}\nlogic {LOGIC}, format {FORMAT}\n"


def test_a_stated_policy_is_never_the_defaults():
    done = deadreckon("policy", "get", "--stated", "--defaults")
    assert (done.returncode, done.stderr) == (2, "deadreckon: --stated: give it or --defaults, not both\n")
