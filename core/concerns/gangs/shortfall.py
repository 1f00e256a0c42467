"""How far a gang gets that does not fit, and what stops it."""

from typing import NamedTuple

import numpy as np

from deadreckon.core import words
from deadreckon.core.concerns.gangs.domains import GangDomains
from deadreckon.core.concerns.gangs.layout import Seating
from deadreckon.core.concerns.gangs.request import GangRequest
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.schemas.commands import PendingCode

_SHAPES_DIAGNOSED = 8


class GangShortfall(NamedTuple):
    fitting: int
    # The first member that finds no node, if it is not `minResources` that is short.
    pod: PodInfo | None
    # A sentence.
    cause: str
    code: PendingCode
    # What could help, besides free space.
    tags: list[str]


def shortfall_of(request: GangRequest) -> GangShortfall:
    state, terms = request.state, request.terms
    with state.ledger.trial(without=request.kept.values()) as trial:
        seating = Seating(request, trial, GangDomains(request).roomiest())
        seating.most_left = _SHAPES_DIAGNOSED + len(request.gang.waiting) * (len(request.shapes) <= _SHAPES_DIAGNOSED)
        left = seating.fill(request.everyone)
        fitting = len(seating.seats)
        if not left or (request.quorum.is_start and request.quorum.is_met_by(seating.pods)):
            lacking = words.amounts(seating.spare().lacking)
            return GangShortfall(fitting, None, f"Its minResources lack {lacking}.", "Unschedulable", [])
        samples = list({request.shape_of[pod.uid]: pod for pod in reversed(left)}.values())[::-1][:_SHAPES_DIAGNOSED]
        diagnoses = [state.placer.diagnose(pod.profile) for pod in samples]
        cause = diagnoses[0].message
        if (nodes := seating.domain.nodes) is not None and state.placer.best(samples[0].profile, "pack"):
            inside = state.ledger.grid.names_of(nodes)
            value = state.nodes[inside[0]]["labels"][terms.required] if inside else None
            cause = (
                f"No node has the label {terms.required}." if value is None else f"There is no more room in {value}."
            )
            # Other domains have space, so the diagnosis is silent on what would help in this one.
            everywhere = (each.obstacle for each in state.placer.ruled_out(samples[0].profile))
            obstacles = [each for each in everywhere if np.any(each.nodes & nodes)]
            tags = [tag for each in obstacles for tag in each.exact_tags()]
            if not all(each.resource for each in obstacles):
                reasons = sorted(f"{np.count_nonzero(each.nodes & nodes)} {each.reason}" for each in obstacles)
                cause += f" There, {', '.join(reasons)}."
            diagnoses[0] = diagnoses[0]._replace(tags=tuple(tags))
        request.work += 4 * len(samples)
        tags = sorted({tag for each in diagnoses for tag in each.tags})
        return GangShortfall(fitting, samples[0], cause, diagnoses[0].code, tags)
