"""`deadreckon up`: every role for one cluster, in one process."""

import asyncio
import contextlib
import hashlib
import logging
from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_data_path

from deadreckon.agents.runtime.worker import Worker
from deadreckon.cluster.actuator.hook import CommandHook
from deadreckon.cluster.actuator.routes import actuator_needs
from deadreckon.cluster.client.https import connect
from deadreckon.cluster.rights_check import RightsCheck
from deadreckon.cluster.watcher.subscriptions import watcher_needs
from deadreckon.console.cli import kube_options, options, roles
from deadreckon.console.cli.policy_preview import policy_in_force, preview
from deadreckon.console.cli.providers import chosen_providers
from deadreckon.console.cli.running import finish, run, together
from deadreckon.console.cli.upgrading import raise_logic_or_warn
from deadreckon.console.http.listening import parse_listen
from deadreckon.history.files import read_policy
from deadreckon.schemas.policy import Policy
from deadreckon.streams.keys import key_rule_for
from deadreckon.streams.plugins import check_plugins

logger = logging.getLogger(__name__)


def command(
    kubeconfig: kube_options.Kubeconfig = None,
    context: kube_options.Context = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="Apply this policy. Without it, the journal's stays in force.")
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Decide and explain, but write nothing to Kubernetes.")
    ] = False,
    hold_logic: Annotated[
        bool,
        typer.Option(
            "--hold-logic",
            envvar="DEADRECKON_HOLD_LOGIC",
            help="Leave the cluster on its decision logic, so that the previous release can still take over.",
        ),
    ] = False,
    broker: options.OptionalBroker = None,
    broker_port: Annotated[
        int, typer.Option(min=0, max=65535, help="Of the local Kafka that runs without --broker; 0 picks a free one.")
    ] = 0,
    data_dir: Annotated[
        Path | None,
        typer.Option(
            envvar="DEADRECKON_DATA_DIR",
            help="For the tables and the local Kafka. Default: in the user's data folder, one for each API server.",
        ),
    ] = None,
    listen: options.Listen = options.DEFAULT_LISTEN,
    api_url: kube_options.ApiUrl = None,
    remove_hook: kube_options.RemoveHook = None,
    provider_hook: kube_options.ProviderHookCommand = None,
    cluster_api: kube_options.UseClusterApi = False,
    management_kubeconfig: kube_options.ManagementKubeconfig = None,
    input_topic: options.InputTopics = None,
    ignore_keys: options.IgnoreKeys = False,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Run the worker, the watcher, the actuator and the HTTP API for one cluster, and a local Kafka if need be."""
    # Whatever can be wrong with the arguments is found before Kafka starts.
    chosen_policy = read_policy(policy) if policy else None
    if chosen_policy:
        check_plugins(chosen_policy)
    hook = CommandHook(remove_hook) if remove_hook else None
    providers = chosen_providers(cluster, provider_hook, cluster_api, management_kubeconfig)
    parse_listen(listen)
    kube_options.room_addresses(api_url, cluster)
    keys = key_rule_for(options.connect(broker or "localhost", prefix, input_topics=input_topic), cluster, ignore_keys)
    server = finish(_server_address(kubeconfig, context))
    # Two clusters' histories must never meet in one journal.
    folder = data_dir or user_data_path("deadreckon") / f"up-{hashlib.sha256(server.encode()).hexdigest()[:12]}"
    roles.keep_room_secret(folder)
    logger.info("keeping data for %s in %s", server, folder)

    with contextlib.ExitStack() as stack:
        local = None if broker else stack.enter_context(roles.local_broker(folder, broker_port))
        connection = options.connect(local.address if local else broker or "", prefix, input_topics=input_topic)
        worker = Worker(connection, folder, keys=keys)
        kubernetes = roles.KubernetesRoles(
            connection, cluster, shadow=shadow, policy=chosen_policy, shortcuts=worker.shortcuts
        )

        acting = actuator_needs(has_remove_hook=bool(hook), has_provider=bool(providers))
        needs = watcher_needs() + ([] if shadow else acting)

        first_policy = chosen_policy

        def policy_to_follow() -> Policy | None:
            """It says which features are in use, and so which rights are needed."""
            model = worker.model(cluster) if kubernetes.declared or not chosen_policy else None
            return model.policy if model else first_policy

        async def serve() -> None:
            url: asyncio.Future[str] = asyncio.get_running_loop().create_future()
            async with connect(kubeconfig, context) as api:
                rights = RightsCheck(api, needs, policy_to_follow, api.namespace)

                def ready() -> bool:
                    return worker.ready and kubernetes.ready and api.reachable and rights.granted.is_set()

                async def check_rights() -> None:
                    nonlocal first_policy
                    if not (chosen_policy or shadow):
                        while not worker.ready:
                            await asyncio.sleep(0.1)
                        # The cluster is new, or another worker has it.
                        if worker.model(cluster) is None:
                            first_policy = await policy_in_force(connection, cluster)
                    await rights.run()

                async def watch_and_act() -> None:
                    addresses = kube_options.room_addresses(api_url or await url, cluster)
                    await kubernetes.run(api, addresses, hook, rights, api.problem, providers)

                async def raise_logic_when_ready() -> None:
                    # A release that never gets ready can still be rolled back.
                    while not ready():
                        await asyncio.sleep(0.5)
                    await raise_logic_or_warn(connection, cluster)
                    # The first role to end would end the others.
                    await asyncio.Future()

                async def work() -> None:
                    # Before the worker starts, so that it does not decide under the old policy meanwhile.
                    if chosen_policy:
                        for line in await preview(connection, cluster, chosen_policy):
                            logger.info("%s", line)
                    await together(worker.run(), check_rights(), watch_and_act())

                http = roles.serve_http(listen, connection, cluster, worker, ready, url.set_result)
                raising = [] if hold_logic else [raise_logic_when_ready()]
                await together(http, work(), api.keep_checking(), *raising)

        run(serve(), *([roles.while_running(local)] if local else []))


async def _server_address(kubeconfig: str | None, context: str | None) -> str:
    async with connect(kubeconfig, context, quiet=True) as api:
        return api.address
