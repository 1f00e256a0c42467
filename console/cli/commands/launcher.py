"""`deadreckon launcher`."""

import logging
import os
import re
import shutil
import time
from pathlib import Path
from typing import Annotated

import platformdirs
import psutil
import typer

from deadreckon.cluster.client.https import connect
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

Main = Annotated[list[str], typer.Argument(metavar="COMMAND", help="Runs for as long as the VM does.")]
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
DataDir = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the records of this host's VMs are kept.")]


def command(
    main: Main,
    node: Node,
    broker: options.Broker,
    prepare: Prepare = None,
    cleanup: Cleanup = None,
    slots: Slots = 2,
    cpu: Cpu = None,
    memory: Memory = None,
    label: Labels = None,
    taint: Taints = None,
    step_seconds: StepSeconds = 1800,
    settle_seconds: SettleSeconds = 2,
    data_dir: DataDir = None,
    kubeconfig: kube_options.Kubeconfig = None,
    context: kube_options.Context = None,
    listen: kube_options.ProbeListen = None,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Register this host as a Node, and run a VM for each pod that gets one of its slots.

    Commands may use {name} (unique to the VM), {pod}, {namespace}, {uid}, {image}, {cpu} (whole cores), {millicpu},
    {memory} (MiB) and {memoryBytes}. No shell runs them. VMs keep running while the launcher restarts.

    \b
      deadreckon launcher --node mac-1 --broker kafka:9092 \\
        --prepare 'tart clone {image} {name}' --cleanup 'tart delete {name}' -- tart run {name}
    """
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", node):
        raise BadInput("--node", f"{quoted(node)} cannot name a Node: use lower-case letters, digits, '-' and '.'")
    recipe = Recipe(
        main,
        [split_command("--prepare", text) for text in prepare or ()],
        [split_command("--cleanup", text) for text in cleanup or ()],
        step_seconds,
        settle_seconds,
    )
    for program, *_ in recipe.commands:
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
    with open_machines(data_dir or platformdirs.user_data_path("deadreckon") / "launcher" / node, cluster, node) as vms:
        run(probes.serve(), _serve(host, recipe, vms, connection, cluster, kubeconfig, context, probes))


async def _serve(
    host: Host,
    recipe: Recipe,
    machines: LocalMachines,
    connection: Connection,
    cluster: str,
    kubeconfig: str | None,
    context: str | None,
    probes: Probes,
) -> None:
    async with connect(kubeconfig, context) as api:
        registration = Registration(host, machines.identity, api, _now)
        # Before joining the feed: a second launcher for this node must never take one of its commands.
        await registration.register()
        log.info("node %s has %d VM slots; found %d VMs from before", host.name, host.slots, len(machines.unreported()))

        async def launch() -> None:
            async with (
                KafkaSink(connection, cluster, source=f"/deadreckon/launcher/{host.name}") as sink,
                KafkaFeed(connection, cluster, group=f"launcher.{host.name}") as feed,
            ):
                probes.ready = lambda: api.reachable and not sink.stalled
                duty = Duty("launcher", feed, sink, host.name)
                launcher = Launcher(host.name, host.slots, recipe, machines, api, duty.feed, sink, _now)
                await together(launcher.run(), duty.keep_beating(api.problem))

        # The Lease does not wait for Kafka: a node that lost it would have its running VMs' pods evicted.
        await together(registration.keep(), api.keep_checking(), launch())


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
