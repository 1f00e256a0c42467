"""Why a node is being drained, in the words that reports and metrics share."""

from deadreckon.core.concerns.consolidation.concern import Consolidation

_BY_ROW = {"drifted": "drift", "expired": "expiry", "interrupted": "interruption"}
DRAIN_CAUSES = ("drain", "replacement", *_BY_ROW.values())


def drain_cause(consolidation: Consolidation, node: str) -> str:
    """No command says it as a code, so it is known only while the drain lasts."""
    drain = consolidation.drains.rows.get(node)
    is_replaced = any(node in row.old_nodes for row in consolidation.pools.replacements.rows.values())
    return _BY_ROW.get((drain and drain.cause) or "", "replacement" if is_replaced else "drain")
