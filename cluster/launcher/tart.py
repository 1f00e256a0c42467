"""`--tart`: the commands for Tart, github.com/cirruslabs/tart."""

import signal
from dataclasses import replace

from deadreckon.cluster.launcher.host_folders import HostFolders
from deadreckon.cluster.launcher.recipe import Recipe

RECIPE = Recipe(
    main=["tart", "run", "--no-graphics", "{name}"],
    prepare=[["tart", "clone", "{image}", "{name}"]],
    set_cpu=["tart", "set", "{name}", "--cpu", "{cpu}"],
    set_memory=["tart", "set", "{name}", "--memory", "{memory}"],
    cleanup=[["tart", "delete", "{name}"]],
    exec=["tart", "exec", "-i", "{name}"],
    exec_tty=["tart", "exec", "-i", "-t", "{name}"],
    ip=["tart", "ip", "{name}"],
    # `tart run` has no handler for TERM.
    stop_signal=signal.SIGINT,
    # It prints these on stdout, and exits with 0.
    error_pattern=".*(stopped the virtual machine due to error|has been disconnected with error).*",
    gone_pattern='the specified VM ".*" does not exist',
)
IMAGES = ["tart", "list", "--quiet"]


def with_shares(folders: HostFolders) -> HostFolders:
    return replace(
        folders,
        share=folders.share or ["--dir={volume}:{path}"],
        share_read_only=folders.share_read_only or ["--dir={volume}:{path}:ro"],
        # Where a macOS guest mounts them by itself.
        guest_root=folders.guest_root or "/Volumes/My Shared Files",
    )
