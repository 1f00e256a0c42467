"""What `deadreckon.api` offers, and what importing it costs."""

import ast
import inspect
import subprocess
import sys

import pytest

from deadreckon import api
from deadreckon.schemas.commands import COMMAND_TYPES
from deadreckon.schemas.events import EVENTS


def test_type_checkers_and_programs_see_the_same_documented_names():
    [typed] = [each for each in ast.parse(inspect.getsource(api)).body if ast.unparse(each).startswith("if TYPE_")]
    assert sorted(name.name for line in typed.body for name in line.names) == sorted(api.__all__) == dir(api)
    assert [name for name in api.__all__ if not getattr(api, name).__doc__] == []
    with pytest.raises(AttributeError, match="has no attribute 'lode'"):
        _ = api.lode


def test_every_type_of_command_and_event_has_its_class():
    assert [each for each in COMMAND_TYPES.values() if each.__name__ not in api.commands.__all__] == []
    assert [
        name for name, each in EVENTS.items() if not each.kind and each.schema.__name__ not in api.events.__all__
    ] == []


def modules_after(program):
    script = f"import sys; before = set(sys.modules); {program}; print(*set(sys.modules) - before)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_importing_loads_nothing_else():
    assert modules_after("import deadreckon.api") <= modules_after("import importlib, typing") | {
        "deadreckon",
        "deadreckon.api",
    }


def test_the_pytest_plug_in_loads_nothing_else():
    loaded = modules_after("import pytest, deadreckon.api.pytest_plugin") - modules_after("import pytest")
    assert loaded <= {"deadreckon", "deadreckon.api", "deadreckon.api.pytest_plugin"}


def test_reading_a_file_loads_no_kafka_client(tmp_path):
    (tmp_path / "events.json").write_text('{"type": "clock.ticked"}')
    loaded = modules_after(f"from deadreckon import api; api.load({str(tmp_path / 'events.json')!r}).state()")
    assert not loaded & {"aiokafka", "faust", "aiohttp"}
