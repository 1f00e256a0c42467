"""`deadreckon actuate`: the actuator alone."""

import logging

from deadreckon.cluster.actuator.actuator import Actuator
from deadreckon.cluster.actuator.hook import CommandHook
from deadreckon.cluster.actuator.routes import actuator_needs
from deadreckon.cluster.client.https import connect
from deadreckon.cluster.rights_check import RightsCheck
from deadreckon.console.cli import kube_options, options
from deadreckon.console.cli.duty import Duty
from deadreckon.console.cli.probes import Probes
from deadreckon.console.cli.providers import chosen_providers
from deadreckon.console.cli.running import run, together
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.sink import KafkaSink

log = logging.getLogger(__name__)


def command(
    broker: options.Broker,
    kubeconfig: kube_options.Kubeconfig = None,
    context: kube_options.Context = None,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    api_url: kube_options.ApiUrl = None,
    remove_hook: kube_options.RemoveHook = None,
    provider_hook: kube_options.ProviderHookCommand = None,
    cluster_api: kube_options.UseClusterApi = False,
    management_kubeconfig: kube_options.ManagementKubeconfig = None,
    listen: kube_options.ProbeListen = None,
) -> None:
    """Apply commands to a Kubernetes cluster. Of several actuators for one cluster, one acts and the rest stand by."""
    connection = options.connect(broker, prefix)
    addresses = kube_options.room_addresses(api_url, cluster)
    hook = CommandHook(remove_hook) if remove_hook else None
    providers = chosen_providers(cluster, provider_hook, cluster_api, management_kubeconfig)
    probes = Probes(listen)

    async def actuate() -> None:
        async with (
            connect(kubeconfig, context) as api,
            KafkaSink(connection, cluster, "/deadreckon/actuator") as sink,
            KafkaFeed(connection, cluster, "actuator") as feed,
        ):
            needs = actuator_needs(has_remove_hook=bool(hook), has_provider=bool(providers))
            rights = RightsCheck(api, needs, own_namespace=api.namespace)
            probes.ready = lambda: rights.granted.is_set() and api.reachable and not sink.stalled
            log.info("applying the commands of cluster %s to %s", cluster, api.address)
            duty = Duty("actuator", feed, sink)
            actuator = Actuator(
                rights.noting_refusals(api),
                duty.feed,
                sink,
                room_address=addresses,
                sidecar=kube_options.sidecar_options(),
                remove_hook=hook,
                providers=providers,
                max_record_bytes=connection.max_record_bytes,
            )
            beating = duty.keep_beating(api.problem, rights)
            await together(actuator.run_and_finish(), api.keep_checking(), rights.run(), beating)

    run(probes.serve(), actuate())
