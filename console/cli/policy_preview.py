"""A cluster's policy, and what replacing it changes, for `policy apply` and `up --policy`."""

import asyncio
import logging

from deadreckon.console.cli.whatif_text import policy_change_line
from deadreckon.core.model import Model
from deadreckon.history.broker import LATEST, read_cluster_journal
from deadreckon.history.policy_changes import policy_changes
from deadreckon.history.replay import final_model
from deadreckon.schemas.policy import Policy, policy_under
from deadreckon.schemas.stored.versions import logic_numbered
from deadreckon.streams.connection import Connection

log = logging.getLogger(__name__)

_SECONDS = 60


async def _journalled_model(connection: Connection, cluster: str) -> Model | None:
    async with asyncio.timeout(_SECONDS):
        history = await read_cluster_journal(connection, cluster, LATEST)
    return await asyncio.to_thread(final_model, history) if history else None


def _warn_unreadable(error: Exception) -> None:
    log.warning("cannot read the policy in force: %s", str(error) or type(error).__name__)


async def policy_in_force(connection: Connection, cluster: str) -> Policy | None:
    """None, with a warning, if the journal cannot be read."""
    try:
        model = await _journalled_model(connection, cluster)
    except Exception as error:  # As in `preview`.
        _warn_unreadable(error)
        return None
    return model.policy if model else Policy()


async def preview(connection: Connection, cluster: str, wanted: Policy) -> list[str]:
    """No lines, and a warning, if the journal cannot be read."""
    try:
        model = await _journalled_model(connection, cluster)
    except Exception as error:  # Replaying a halted cluster repeats its fault, which must not keep a policy from it.
        _warn_unreadable(error)
        return []
    # What the file leaves out takes the default of the cluster's logic, which need not be the newest.
    after = policy_under(logic_numbered(model.logic), wanted.stated()) if model and model.logic else wanted
    changes = policy_changes(model.policy if model else Policy(), after, wanted.stated())
    before = "the previous policy" if model else "the defaults, since the cluster has no journal yet"
    if not changes:
        return [f"No change from {before}."]
    return [f"Changes from {before}:", *map(policy_change_line, changes)]
