"""`deadreckon whatif`."""

import re
from collections.abc import Iterable
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.disputes import warn_of_dispute
from deadreckon.console.cli.progress import Counter
from deadreckon.console.cli.source import PolicyFile, with_history
from deadreckon.console.cli.whatif_text import describe
from deadreckon.history.files import read_policy
from deadreckon.history.history import History
from deadreckon.history.whatif.additions.manifests import read_additions, read_pools
from deadreckon.history.whatif.comparison import add_warning, compare, record
from deadreckon.history.whatif.supply import BOOT_SECONDS, OtherPools
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.scheduler_profiles import PluginUnavailable

WithoutNodes = Annotated[
    list[str] | None,
    typer.Option("--without-node", metavar="NODE", help="As if this node had never been there. Repeatable."),
]
Add = Annotated[
    list[str] | None,
    typer.Option("--add", metavar="FILE", help="As if these workloads or nodes had been applied too. Repeatable."),
]
AddLike = Annotated[
    list[str] | None,
    typer.Option("--add-like", metavar="NODE[=COUNT]", help="As if there were more nodes like this one. Repeatable."),
]
Pools = Annotated[
    list[str] | None,
    typer.Option("--pool", metavar="FILE", help="As if this NodePool had bought the nodes instead. Repeatable."),
]
BootSeconds = Annotated[
    float, typer.Option("--boot-seconds", metavar="SECONDS", help="How long a bought node takes to join.")
]
AddedNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="For the manifests of --add that name none.")
]


@with_history
def command(
    history: History,
    policy: PolicyFile = None,
    without_node: WithoutNodes = None,
    add: Add = None,
    add_like: AddLike = None,
    namespace: AddedNamespace = None,
    pool: Pools = None,
    keep_node: options.KeepNodes = None,
    boot_seconds: BootSeconds = BOOT_SECONDS,
    as_json: options.JsonOutput = False,
) -> None:
    """Run a history again with another policy or pool, other nodes or more workloads. Exits 1 if anything differs."""
    other_policy = None if policy is None else read_policy(policy)
    additions = read_additions(add or (), _counts(add_like or ()), namespace)
    other_pools = OtherPools(read_pools(pool or ()), keep_node or (), boot_seconds)
    try:
        recording = record(history)
    except PluginUnavailable as error:
        # Restoring a snapshot takes its plug-ins, for a replay too.
        if policy is None or history.start:
            raise
        raise PluginUnavailable(
            "", f"{error}. `deadreckon replay --policy` runs only the new policy, and does not need it"
        ) from None
    with Counter(f"of {2 * len(recording.moments):,} entries run again") as counter:
        report = compare(recording, other_policy, without_node or (), lambda: counter.add(1), additions, other_pools)
    add_warning(report, warn_of_dispute(history))
    print(orjson.dumps(report).decode() if as_json else "\n".join(describe(report)))
    raise typer.Exit(1 if report["different"] else 0)


def _counts(given: Iterable[str]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for each in given:
        if not (found := re.fullmatch(r"([^=]+)(?:=([0-9]{1,9}))?", each)):
            raise BadInput("--add-like", f"should be NODE or NODE=COUNT, not {quoted(each)}")
        counts[found[1]] = counts.get(found[1], 0) + int(found[2] or 1)
    return counts
