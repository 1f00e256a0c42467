"""How the nodes ranked for a pod: the winner, the runner-up, what set them apart, and what ruled out the rest."""

from collections.abc import Iterator

import numpy as np

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.explain.obstacles import obstacle_groups, tell_groups
from deadreckon.core.inventory.grid import Numbers
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.ranking import RESOURCE_UNIT, Score
from deadreckon.core.scheduling.scheduler import SPACE_WAS_KEPT
from deadreckon.schemas.base import Json, format_time

_RANKED = 5


def weigh(context: Context, pod: PodInfo, chosen: str | None = None, reason: Reason | None = None) -> Json | None:
    """Of the model as it is, with the pod's own charge lifted. None if the pod fits nowhere."""
    state = context.state
    grid, strategy = state.ledger.grid, state.policy.placement.strategy_of(pod.profile.scheduler)
    ranks = state.placer.ranks(pod.profile, strategy)
    if ranks is None or not (fitting := int(np.count_nonzero(ranks >= 0))):
        return None
    best = [grid.names[slot] for slot in np.argsort(-ranks)[: min(fitting, _RANKED)].tolist()]
    order = list(dict.fromkeys([chosen or best[0], *best]))[:_RANKED]
    bonus, crowding = state.placer.image_bonus(pod.profile, strategy), state.placer.crowding(pod.profile, strategy)
    scores = [{"node": node, **_score(grid.slots[node], ranks, bonus, crowding)} for node in order]
    for plugin, points in state.placer.plugin_scores(pod.profile, ranks >= 0).items():
        for each in scores:
            each.setdefault("plugins", {})[plugin] = int(points[grid.slots[each["node"]]])
    last = state.ledger.offered_last
    fitting_last = sorted(node for node in last if node in grid.slots and ranks[grid.slots[node]] >= 0)
    offered_last = {node: words.listed(sorted(map(str, last[node]))) for node in fitting_last}
    return {
        **({"offeredLast": offered_last} if offered_last else {}),
        "offset": state.cluster.offset,
        "time": format_time(state.cluster.time),
        "node": order[0],
        "runnerUp": order[1] if fitting > 1 else None,
        "reason": str(reason or ""),
        "code": reason.code if reason else None,
        "strategy": strategy,
        "nodes": len(grid.slots),
        "fitting": fitting,
        "scores": scores,
        "ruledOut": obstacle_groups(context, pod.profile),
    }


def _score(slot: int, ranks: Numbers, bonus: Numbers | None, crowding: tuple[Numbers, Numbers] | None) -> Json:
    for_images = 0 if bonus is None else int(bonus[slot])
    score = Score.of(int(ranks[slot]) - for_images)
    found = {"preference": score.preference, "replicasThere": score.replicas_there, "resources": score.resources / 1000}
    if crowding:
        on_node, in_zone = (int(counts[slot]) for counts in crowding)
        found |= {"replicasThere": on_node, "replicasInZone": in_zone, "crowding": score.replicas_there}
    return found if bonus is None else {**found, "images": for_images // RESOURCE_UNIT / 1000}


def tell_placement(answer: Answer, title: str, placement: Json) -> None:
    scores, packs = placement["scores"], placement["strategy"] == "pack"
    fitted = f"{placement['fitting']:,} of {words.counted(placement['nodes'], 'node')} could take it."
    ranks = ["chosen", "runner-up", *[""] * _RANKED]
    every_column = {
        "preference": ("Preference", "{}"),
        "replicasThere": ("Replicas there", "{}"),
        "replicasInZone": ("In its zone", "{}"),
        "resources": ("In use after" if packs else "Free after", "{}%"),
        "images": ("For images", "+{}%"),
    }
    columns = {key: column for key, column in every_column.items() if key in scores[0]}
    rows = (
        [rank, Link("node", each["node"]), *(form.format(each[key]) for key, (_, form) in columns.items())]
        for rank, each in zip(ranks, scores, strict=False)
    )
    heads = ["", "Node", *(head for head, _ in columns.values())]
    last = [f"{node} is offered last: {cause}." for node, cause in placement.get("offeredLast", {}).items()]
    answer.add(title, fitted, _margin(placement), *_plugin_notes(scores), *last[:_RANKED]).table(
        heads, rows, len(scores)
    )
    tell_groups(answer, "What ruled out the rest", placement["ruledOut"], with_pods=False)


def _plugin_notes(scores: list[Json]) -> Iterator[str]:
    for plugin in scores[0].get("plugins", ()):
        points = ", ".join(f"{each['plugins'][plugin]} for {each['node']}" for each in scores)
        yield f"Of the preference, the plug-in {plugin} gives {points}."


def _margin(placement: Json) -> str:
    if placement["runnerUp"] is None:
        return ""
    first, second = placement["scores"][:2]
    if placement["code"] == SPACE_WAS_KEPT.code:
        return f"Space had been kept for it on {first['node']}, so scores did not count."
    last = placement.get("offeredLast", ())
    if second["node"] in last and first["node"] not in last:
        margin = f"{second['node']} is offered last, whatever its scores"
    elif first["preference"] != second["preference"]:
        by_plugins = sum(first.get("plugins", {}).values()) > sum(second.get("plugins", {}).values())
        margin = "plug-ins score it higher" if by_plugins else "it meets the pod's preferences better"
    elif first.get("crowding", first["replicasThere"]) != second.get("crowding", second["replicasThere"]):
        is_by_zone = "crowding" in first and first["replicasThere"] >= second["replicasThere"]
        margin = f"{'its zone' if is_by_zone else 'it'} has fewer of the pod's replicas"
    elif first.get("images", 0) > second.get("images", 0) and first["resources"] <= second["resources"]:
        margin = "it has more of the pod's images"
    elif first["resources"] != second["resources"]:
        margin = "it is left fuller (pack)" if placement["strategy"] == "pack" else "it is left emptier (spread)"
    else:
        margin = "they tie, and its name comes first"
    return f"{first['node']} beats {second['node']}: {margin}."
