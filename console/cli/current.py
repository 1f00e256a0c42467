"""A live cluster's model or policy, for commands that must know it before they write."""

from deadreckon.console.cli.source import Source
from deadreckon.core.model import Model
from deadreckon.history.last_policy import LastPolicy, last_policy
from deadreckon.history.replay import final_model


def model_now(broker: str, cluster: str, prefix: str) -> Model:
    """From the newest snapshot and the journal since, so it needs no worker."""
    return final_model(Source(broker=broker, cluster=cluster, prefix=prefix).open("end"))


def policy_now(broker: str, cluster: str, prefix: str) -> LastPolicy:
    return last_policy(Source(broker=broker, cluster=cluster, prefix=prefix).open("end"))
