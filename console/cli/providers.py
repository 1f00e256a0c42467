"""The providers of machines that `up` and `actuate` are given."""

from deadreckon.cluster.providers.hook import ProviderHook
from deadreckon.cluster.providers.provider import HOOK, Provider, Providers
from deadreckon.console.settings import read_settings


def chosen_providers(cluster: str, hook: str | None) -> Providers:
    settings = read_settings()
    providers: dict[str, Provider] = {}
    if hook:
        seconds, at_once = settings.provider_hook_seconds, settings.provider_hook_concurrency
        providers[HOOK] = ProviderHook(hook, cluster, seconds, at_once)
    return providers
