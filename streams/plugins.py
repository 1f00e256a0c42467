"""Finding installed plug-ins, for workers and replays alike. Only the one that is asked for is imported."""

from importlib.metadata import EntryPoint, entry_points

from deadreckon.core.placement.profiles import rule_set_for
from deadreckon.core.placement.rules.registry import RULES
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.scheduler_profiles import PLUGIN_GROUP, PluginUnavailable, PluginUse
from deadreckon.schemas.stored.versions import LOGIC, LOGICS


def installed_plugin(wanted: PluginUse) -> object:
    """What its entry point names. Raises PluginUnavailable."""
    installed = entry_points(group=PLUGIN_GROUP)
    found = list(installed.select(name=wanted.entry_point))
    if not found:
        others = sorted(name for name in installed.names if name.rpartition("-v")[0] == wanted.name)
        but = f" (only {', '.join(others)})" if others else ""
        package = wanted.package or "the package"
        raise PluginUnavailable(
            "",
            f"the policy names {wanted}, which is not installed{but}; "
            f"install {package} with the entry point {wanted.entry_point} in the group {PLUGIN_GROUP}",
        )
    if len(found) > 1:
        raise PluginUnavailable("", f"{wanted} is in {' and '.join(sorted(map(_package, found)))}; uninstall one")
    try:
        return found[0].load()
    except (Exception, SystemExit) as error:
        raise PluginUnavailable("", f"{wanted}, of {_package(found[0])}, cannot be imported: {error!r}") from None


def check_plugins(policy: Policy) -> None:
    """Raises PluginUnavailable unless this process could follow the policy."""
    rule_set_for(RULES, LOGICS[LOGIC], policy.placement, installed_plugin)


def _package(entry_point: EntryPoint) -> str:
    return entry_point.dist.name if entry_point.dist else entry_point.module
