"""Checks on a plug-in that is a `NodeRule` or a `LoadRule`. A fault ends the step, as a built-in rule's does."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.placement.rule import PREFERENCE, LoadRule, NodeRule, Obstacle, Rule, Scene
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.scheduler_profiles import PluginUse


class PluginFault(BadInput):
    """A plug-in raised, or gave an answer that the protocol does not allow."""


def guard(rule: Rule[Any], use: PluginUse) -> None:
    """Puts a checked method in the place of each of the protocol's."""
    checks: dict[str, Callable[..., Any]] = {
        "constraint": _hashable,
        "resolve": _hashable,
        "reject": _obstacle if isinstance(rule, NodeRule) else _obstacles,
        "score": lambda *given: _scores(use.weight, *given),
        "crowding": lambda counts, _, ledger: _counts(counts, ledger.grid),
        "no_worse": lambda nodes, _, scene, __: _mask(nodes, scene.ledger.grid),
    }
    protocol = NodeRule if isinstance(rule, NodeRule) else LoadRule
    for name in dir(protocol):
        if not name.startswith("_") and callable(getattr(protocol, name)):
            setattr(rule, name, _guarded(getattr(rule, name), checks.get(name), f"{use} failed in {name}"))


def _guarded(method: Callable[..., Any], check: Callable[..., Any] | None, failed: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        try:
            result = method(*arguments)
            # A generator's body would otherwise run, and raise, outside this guard.
            result = list(result) if isinstance(result, Iterator) else result
            return check(result, *arguments) if check else result
        except (Exception, SystemExit) as error:
            raise PluginFault("", f"{failed}: {error!r}") from error

    return call


def _hashable(constraint: object, *_: object) -> object:
    hash(constraint)
    return constraint


def _per_slot(array: Any, kind: str, what: str, grid: Grid) -> Any:
    if not (isinstance(array, np.ndarray) and array.dtype.kind == kind and array.shape == (grid.size,)):
        found = f"{array.dtype} of shape {array.shape}" if isinstance(array, np.ndarray) else type(array).__name__
        raise TypeError(f"expected an array of {what} with one for each of grid.size slots, not {found}")
    return array


def _mask(nodes: object, grid: Grid) -> Mask:
    checked: Mask = _per_slot(nodes, "b", "bools", grid)
    return checked


def _obstacle(obstacle: object, _: object, grid: Grid) -> Obstacle | None:
    if obstacle is None:
        return None
    if not isinstance(obstacle, Obstacle):
        raise TypeError(f"expected an Obstacle, not {type(obstacle).__name__}")
    _mask(obstacle.nodes, grid)
    return obstacle


def _obstacles(obstacles: Any, constraint: object, scene: Scene) -> list[Obstacle]:
    if isinstance(obstacles, Obstacle):
        raise TypeError("expected Obstacles in a list, not one alone")
    return [found for each in obstacles if (found := _obstacle(each, constraint, scene.ledger.grid))]


def _scores(weight: int, scores: object, _: object, where: Grid | Scene, among: Mask) -> Numbers | None:
    if scores is None:
        return None
    grid = where.ledger.grid if isinstance(where, Scene) else where
    counted = _per_slot(scores, "i", "integers", grid).astype(np.int64) * among
    if counted.min() < 0 or counted.max() > PREFERENCE:
        raise ValueError(f"expected scores from 0 to {PREFERENCE}")
    weighted: Numbers = counted * weight
    return weighted


def _counts(counts: object, grid: Grid) -> Numbers | None:
    if counts is None:
        return None
    checked: Numbers = _per_slot(counts, "i", "integers", grid).astype(np.int64)
    if checked.min() < 0:
        raise ValueError("expected counts from 0 up")
    return checked
