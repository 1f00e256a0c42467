"""The providers of machines that `up` and `actuate` are given."""

from deadreckon.cluster.client.credentials import Credentials
from deadreckon.cluster.providers.cluster_api.provider import ClusterApi
from deadreckon.cluster.providers.hook import ProviderHook
from deadreckon.cluster.providers.provider import CLUSTER_API, HOOK, Provider, Providers
from deadreckon.console.cli.running import finish
from deadreckon.console.settings import read_settings
from deadreckon.schemas.base import BadInput


def chosen_providers(cluster: str, hook: str | None, cluster_api: bool, management_kubeconfig: str | None) -> Providers:
    settings = read_settings()
    providers: dict[str, Provider] = {}
    if hook:
        seconds, at_once = settings.provider_hook_seconds, settings.provider_hook_concurrency
        providers[HOOK] = ProviderHook(hook, cluster, seconds, at_once)
    if management_kubeconfig:
        finish(_check_kubeconfig(management_kubeconfig))
    if cluster_api or management_kubeconfig:
        providers[CLUSTER_API] = ClusterApi(management_kubeconfig)
    return providers


async def _check_kubeconfig(path: str) -> None:
    try:
        await Credentials(path, None).load()
    except BadInput as error:
        raise BadInput("--management-kubeconfig", str(error).removesuffix("; name one with --kubeconfig")) from None
