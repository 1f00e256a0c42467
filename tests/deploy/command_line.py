"""Whether the real command line accepts some arguments and environment. The command is parsed, and not run."""

import os
from unittest import mock

from deadreckon.console.cli.main import load_command
from deadreckon.console.settings import ENV_PREFIX, Settings, read_settings


def check_accepted(arguments, environment):
    """Returns the parsed parameters."""
    name, *rest = arguments
    command = load_command(name)
    known = {f"{ENV_PREFIX}{field}".upper() for field in (*Settings.model_fields, "log_format", "log_level")}
    known |= {parameter.envvar for parameter in command.params}
    assert {variable for variable in environment if variable.startswith(ENV_PREFIX)} <= known
    with mock.patch.dict(os.environ, environment, clear=True):
        read_settings()
        return command.make_context(name, rest).params
