import pytest

from deadreckon.console.cli.commands.launcher import command, slots_warning
from deadreckon.schemas.base import BadInput


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"main": None}, "give --tart, or the command"),
        ({"exec_command": " "}, "--exec: it is empty"),
        ({"exec_command": "ssh admin@{ip}"}, "needs --ip"),
        ({"exec_command": "no-such-program"}, "'no-such-program' is not a program"),
        ({"images": "no-such-program"}, "'no-such-program' is not a program"),
        ({"host_folder": ["/no/such/folder:ro"]}, "is not a folder"),
        ({"share": "--dir={path}"}, "--share-root"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(options, said):
    with pytest.raises(BadInput, match=said):
        command(**{"node": "mac-1", "broker": "127.0.0.1:1", "main": ["true"], **options})


def test_more_than_two_slots_are_warned_about_on_macos_only():
    assert "at most 2 macOS VMs" in slots_warning(3, "Darwin")
    assert slots_warning(2, "Darwin") == slots_warning(3, "Linux") == ""
