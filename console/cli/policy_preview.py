"""A cluster's policy, and what replacing it changes, for `policy apply` and `up --policy`."""

import asyncio
import logging

from deadreckon.console.cli.whatif_text import policy_change_line
from deadreckon.history.broker import LATEST, read_cluster_journal
from deadreckon.history.last_policy import LastPolicy, last_policy
from deadreckon.history.policy_changes import policy_changes
from deadreckon.schemas.policy import Policy, policy_under
from deadreckon.schemas.stored.versions import logic_numbered
from deadreckon.streams.connection import Connection

log = logging.getLogger(__name__)

_SECONDS = 60


async def _journalled_policy(connection: Connection, cluster: str) -> LastPolicy | None:
    async with asyncio.timeout(_SECONDS):
        history = await read_cluster_journal(connection, cluster, LATEST)
    return await asyncio.to_thread(last_policy, history) if history else None


def _warn_unreadable(error: Exception) -> None:
    log.warning("cannot read the policy in force: %s", str(error) or type(error).__name__)


async def policy_in_force(connection: Connection, cluster: str) -> Policy | None:
    """None, with a warning, if the journal cannot be read."""
    try:
        found = await _journalled_policy(connection, cluster)
    except Exception as error:  # As in `preview`.
        _warn_unreadable(error)
        return None
    return found.whole if found else Policy()


async def preview(connection: Connection, cluster: str, wanted: Policy) -> list[str]:
    """No lines, and a warning, if the journal cannot be read."""
    try:
        found = await _journalled_policy(connection, cluster)
    except Exception as error:  # A journal that cannot be read must not keep a policy from its cluster.
        _warn_unreadable(error)
        return []
    # What the file leaves out takes the default of the cluster's logic, which need not be the newest.
    after = policy_under(logic_numbered(found.logic), wanted.stated()) if found and found.logic else wanted
    changes = policy_changes(found.whole if found else Policy(), after, wanted.stated())
    before = "the previous policy" if found else "the defaults, since the cluster has no journal yet"
    if not changes:
        return [f"No change from {before}."]
    return [f"Changes from {before}:", *map(policy_change_line, changes)]
