from enum import StrEnum
from typing import Annotated

import typer
from typer._completion_shared import get_completion_script

from deadreckon.console.cli.main import COMPLETE_VARIABLE


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def command(shell: Annotated[Shell, typer.Argument()]) -> None:
    """Print the script that completes commands, flags, choices and file names. Load it in your shell's start-up file:

    \b
    bash:  eval "$(deadreckon completion bash)"
    zsh:   eval "$(deadreckon completion zsh)"    # after compinit
    fish:  deadreckon completion fish | source
    """
    print(get_completion_script(prog_name="deadreckon", complete_var=COMPLETE_VARIABLE, shell=shell.value))
