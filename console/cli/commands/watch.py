"""`deadreckon watch`: the watcher alone."""

from deadreckon.cluster.client.https import connect
from deadreckon.cluster.rights_check import RightsCheck
from deadreckon.cluster.watcher.subscriptions import watcher_needs
from deadreckon.cluster.watcher.watcher import Watcher
from deadreckon.console.cli import kube_options, options
from deadreckon.console.cli.probes import Probes
from deadreckon.console.cli.running import run, together
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.sink import KafkaSink


def command(
    broker: options.Broker,
    kubeconfig: kube_options.Kubeconfig = None,
    context: kube_options.Context = None,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    listen: kube_options.ProbeListen = None,
) -> None:
    """Publish a Kubernetes cluster's changes as events. Nothing is written to Kubernetes."""
    connection = options.connect(broker, prefix)
    probes = Probes(listen)

    async def watch() -> None:
        async with (
            connect(kubeconfig, context) as api,
            KafkaSink(connection, cluster, "/deadreckon/watcher") as sink,
            KafkaFeed(connection, cluster, "watcher") as feed,
        ):
            watcher = Watcher(api, sink)
            rights = RightsCheck(api, watcher_needs())
            probes.ready = lambda: rights.granted.is_set() and api.reachable and not (watcher.problem() or sink.stalled)
            await together(watcher.run(), watcher.follow(feed), api.keep_checking(), rights.run())

    run(probes.serve(), watch())
