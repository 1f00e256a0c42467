"""`deadreckon launcher`."""

import logging
import os
import platform
import re
import shutil
import signal
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
import psutil
import typer

from deadreckon.cluster.client.https import connect
from deadreckon.cluster.launcher import tart as tart_preset
from deadreckon.cluster.launcher.admission import PodAdmission
from deadreckon.cluster.launcher.environment import HostFacts
from deadreckon.cluster.launcher.host_folders import HostFolders
from deadreckon.cluster.launcher.images import keep_listing
from deadreckon.cluster.launcher.kubelet.endpoint import KubeletEndpoint, open_endpoint
from deadreckon.cluster.launcher.kubelet.server import KubeletServer
from deadreckon.cluster.launcher.launcher import Launcher
from deadreckon.cluster.launcher.machines import LocalMachines, open_machines
from deadreckon.cluster.launcher.node import Host, Registration
from deadreckon.cluster.launcher.recipe import Recipe, split_command
from deadreckon.console.cli import kube_options, options
from deadreckon.console.cli.duty import Duty
from deadreckon.console.cli.probes import Probes
from deadreckon.console.cli.running import run, together
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.quantity import thousandths
from deadreckon.streams.connection import Connection
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.sink import KafkaSink

log = logging.getLogger(__name__)

_MACOS_VMS = 2

Main = Annotated[list[str] | None, typer.Argument(metavar="COMMAND", help="Runs for as long as the VM does.")]
Node = Annotated[str, typer.Option("--node", metavar="NAME", help="This host's name as a Kubernetes Node.")]
Prepare = Annotated[list[str] | None, typer.Option(metavar="COMMAND", help="Run before the main command. Repeatable.")]
Cleanup = Annotated[list[str] | None, typer.Option(metavar="COMMAND", help="Run once the VM is gone. Repeatable.")]
Slots = Annotated[int, typer.Option(min=0, max=10_000, metavar="N", help="The most VMs that run at once.")]
Cpu = Annotated[str | None, typer.Option(metavar="QUANTITY", help="The CPU to offer; by default all of the host's.")]
Memory = Annotated[str | None, typer.Option(metavar="QUANTITY", help="The memory to offer; by default all.")]
Labels = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label for the Node. Repeatable.")]
Taints = Annotated[
    list[str] | None, typer.Option(metavar="KEY[=VALUE]:EFFECT", help="A taint for a new Node. Repeatable.")
]
StepSeconds = Annotated[
    float, typer.Option(min=0.1, metavar="N", help="The limit for each prepare or clean-up command.")
]
SettleSeconds = Annotated[
    float, typer.Option(min=0, metavar="N", help="A VM counts as started after running this long.")
]
Tart = Annotated[bool, typer.Option("--tart", help="Use Tart's commands for whatever is not given.")]
Exec = Annotated[
    str | None, typer.Option("--exec", metavar="COMMAND", help="Runs a program in the VM; `env` runs it on the host.")
]
ExecTty = Annotated[str | None, typer.Option(metavar="COMMAND", help="As --exec, on a terminal, for kubectl exec -t.")]
KubeletListen = Annotated[
    str | None, typer.Option(metavar="HOST[:PORT]", help="Serve kubectl logs and exec to the API server here.")
]
KubeletClientCa = Annotated[Path | None, typer.Option(metavar="FILE", help="The CA of the API server's certificate.")]
KubeletCert = Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate to serve; else self-signed.")]
KubeletKey = Annotated[Path | None, typer.Option(metavar="FILE", help="That certificate's key.")]
Ip = Annotated[str | None, typer.Option(metavar="COMMAND", help="Prints the VM's IP address.")]
Images = Annotated[str | None, typer.Option(metavar="COMMAND", help="Prints the host's images, one on each line.")]
BootSeconds = Annotated[float, typer.Option(min=0.1, metavar="N", help="The limit for a VM to answer --exec.")]
StopSignal = Annotated[
    Literal["TERM", "INT"] | None, typer.Option(help="Stops the main command; by default TERM, or INT with --tart.")
]
Folders = Annotated[
    list[str] | None, typer.Option(metavar="DIR[:ro]", help="Allow hostPath volumes under this folder. Repeatable.")
]
Share = Annotated[
    str | None, typer.Option(metavar="ARGUMENTS", help="Added to the main command to share {path} as {volume}.")
]
ShareReadOnly = Annotated[str | None, typer.Option(metavar="ARGUMENTS", help="The same, for a readOnly mount.")]
ShareRoot = Annotated[str | None, typer.Option(metavar="DIR", help="The guest's folder in which shares appear.")]
DataDir = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the records of this host's VMs are kept.")]


def command(
    node: Node,
    broker: options.Broker,
    main: Main = None,
    tart: Tart = False,
    prepare: Prepare = None,
    cleanup: Cleanup = None,
    exec_command: Exec = None,
    exec_tty: ExecTty = None,
    ip: Ip = None,
    images: Images = None,
    stop_signal: StopSignal = None,
    host_folder: Folders = None,
    share: Share = None,
    share_read_only: ShareReadOnly = None,
    share_root: ShareRoot = None,
    slots: Slots = 2,
    cpu: Cpu = None,
    memory: Memory = None,
    label: Labels = None,
    taint: Taints = None,
    step_seconds: StepSeconds = 1800,
    settle_seconds: SettleSeconds = 2,
    boot_seconds: BootSeconds = 300,
    data_dir: DataDir = None,
    kubelet_listen: KubeletListen = None,
    kubelet_client_ca: KubeletClientCa = None,
    kubelet_cert: KubeletCert = None,
    kubelet_key: KubeletKey = None,
    kubeconfig: kube_options.Kubeconfig = None,
    context: kube_options.Context = None,
    listen: kube_options.ProbeListen = None,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Register this host as a Node, and run a VM for each pod that gets one of its slots.

    Commands may use {name} (unique to the VM), {pod}, {namespace}, {uid}, {image}, {cpu} (whole cores), {millicpu},
    {memory} (MiB) and {memoryBytes}, and --exec also {ip}. No shell runs them. VMs and their jobs keep running while
    the launcher restarts.

    \b
      deadreckon launcher --node mac-1 --broker kafka:9092 --tart
      deadreckon launcher --node test-1 --broker kafka:9092 --exec env -- sleep 86400
    """
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", node):
        raise BadInput("--node", f"{quoted(node)} cannot name a Node: use lower-case letters, digits, '-' and '.'")
    if not main and not tart:
        raise BadInput("", "give --tart, or the command that runs a VM after --")
    preset = tart_preset.RECIPE if tart else Recipe(main or ())
    recipe = replace(
        preset,
        main=main or preset.main,
        prepare=[*preset.prepare, *(split_command("--prepare", text) for text in prepare or ())],
        cleanup=[*(split_command("--cleanup", text) for text in cleanup or ()), *preset.cleanup],
        exec=_words("--exec", exec_command) or preset.exec,
        exec_tty=_words("--exec-tty", exec_tty) or (() if exec_command else preset.exec_tty),
        ip=_words("--ip", ip) or preset.ip,
        stop_signal=signal.Signals[f"SIG{stop_signal}"] if stop_signal else preset.stop_signal,
        step_seconds=step_seconds,
        settle_seconds=settle_seconds,
        boot_seconds=boot_seconds,
    )
    if recipe.exec_tty and not recipe.exec:
        raise BadInput("--exec-tty", "it needs --exec too")
    list_images = _words("--images", images) or (tart_preset.IMAGES if tart else [])
    folders = _host_folders(host_folder or (), share, share_read_only, share_root, tart=tart)
    for program, *_ in filter(None, (*recipe.commands, list_images)):
        if shutil.which(program) is None:
            raise BadInput("", f"{quoted(program)} is not a program on PATH; a command and its arguments follow --")
    host = Host(
        node,
        slots,
        _quantity("--cpu", cpu or str(os.cpu_count() or 1)),
        _quantity("--memory", memory or f"{psutil.virtual_memory().total // 2**20}Mi"),
        dict(map(_label, label or ())),
        [*map(_taint, taint or ())],
    )
    connection = options.connect(broker, prefix)
    probes = Probes(listen)
    data_dir = data_dir or platformdirs.user_data_path("deadreckon") / "launcher" / node
    with open_machines(data_dir, cluster, node) as vms:
        endpoint = open_endpoint(kubelet_listen, kubelet_client_ca, kubelet_cert, kubelet_key, data_dir)
        host = replace(host, kubelet=endpoint.node_status() if endpoint else None)
        run(
            probes.serve(),
            _serve(host, recipe, folders, list_images, endpoint, vms, connection, cluster, kubeconfig, context, probes),
        )


async def _serve(
    host: Host,
    recipe: Recipe,
    folders: HostFolders,
    list_images: Sequence[str],
    endpoint: KubeletEndpoint | None,
    machines: LocalMachines,
    connection: Connection,
    cluster: str,
    kubeconfig: str | None,
    context: str | None,
    probes: Probes,
) -> None:
    if warning := slots_warning(host.slots, platform.system()):
        log.warning(warning)
    async with connect(kubeconfig, context) as api:
        registration = Registration(host, machines.identity, api, _now)
        # Before joining the feed: a second launcher for this node must never take one of its commands.
        await registration.register()
        log.info("node %s has %d VM slots; found %d VMs from before", host.name, host.slots, len(machines.unreported()))
        facts = HostFacts({"cpu": host.cpu, "memory": host.memory}, endpoint.ip if endpoint else "")
        admission = PodAdmission(api, facts, folders)
        serving = [KubeletServer(endpoint, host.name, machines, admission, api).serve()] if endpoint else []

        async def launch() -> None:
            async with (
                KafkaSink(connection, cluster, source=f"/deadreckon/launcher/{host.name}") as sink,
                KafkaFeed(connection, cluster, group=f"launcher.{host.name}") as feed,
            ):
                probes.ready = lambda: api.reachable and not sink.stalled
                duty = Duty("launcher", feed, sink, host.name)
                launcher = Launcher(host.name, host.slots, recipe, machines, api, duty.feed, sink, _now, admission)
                await together(launcher.run(), duty.keep_beating(api.problem))

        listing = [keep_listing(list_images, machines, registration.set_images)] if list_images else []
        # The Lease does not wait for Kafka: a node that lost it would have its running VMs' pods evicted.
        await together(registration.keep(), api.keep_checking(), launch(), *listing, *serving)


def slots_warning(slots: int, system: str) -> str:
    if system != "Darwin" or slots <= _MACOS_VMS:
        return ""
    return f"--slots is {slots}, but macOS runs at most {_MACOS_VMS} macOS VMs at once; a further one fails to start"


def _words(option: str, text: str | None) -> list[str]:
    words = split_command(option, text or "")
    if text is not None and not words:
        raise BadInput(option, "it is empty")
    return words


def _host_folders(
    allowed: Sequence[str], share: str | None, share_read_only: str | None, root: str | None, *, tart: bool
) -> HostFolders:
    paths = {text: Path(text.removesuffix(":ro")).resolve() for text in allowed}
    for text, path in paths.items():
        if not text.removesuffix(":ro") or not path.is_dir():
            raise BadInput("--host-folder", f"{quoted(text)} is not a folder")
    folders = HostFolders(
        [path for text, path in paths.items() if not text.endswith(":ro")],
        [path for text, path in paths.items() if text.endswith(":ro")],
        _words("--share", share),
        _words("--share-read-only", share_read_only),
        root or "",
    )
    folders = tart_preset.with_shares(folders) if tart else folders
    for option, words in (("--share", folders.share), ("--share-read-only", folders.share_read_only)):
        if words and not (any("{path}" in word for word in words) and folders.guest_root.startswith("/")):
            raise BadInput(option, "it needs {path}, and an absolute --share-root")
    return folders


def _now() -> int:
    return time.time_ns() // 1000


def _quantity(option: str, text: str) -> str:
    try:
        thousandths(text)
    except ValueError as error:
        raise BadInput(option, str(error)) from None
    return text.strip()


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise BadInput("--label", f"{quoted(text)} should be KEY=VALUE")
    return key, value


def _taint(text: str) -> Json:
    match = re.fullmatch(r"([^=:]+)(?:=([^=:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)", text)
    if not match:
        raise BadInput("--taint", f"{quoted(text)} should be KEY=VALUE:NoSchedule, or PreferNoSchedule or NoExecute")
    return {"key": match[1], "value": match[2] or "", "effect": match[3]}
