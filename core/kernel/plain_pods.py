"""Most pods are nothing to most concerns, and calling each of those to find that out would be a fifth of a step.

`PodInfo.is_plain` says which pods are plain. Skipping changes speed, never a result: a story's twin skips nothing.
"""

from collections.abc import Callable, Sized
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_CONDITIONS: dict[object, Callable[[Any], Sized]] = {}


def skips_plain_pods(unless: Callable[[Any], Sized] = lambda _: ()) -> Callable[[F], F]:
    """For an override that does nothing about a plain pod while a container is empty; by default, never does.

    `unless` is given the listener once, so the container must never be replaced. In `pod_changed`, the pod must also
    have been plain before.
    """

    def mark(override: F) -> F:
        _CONDITIONS[override] = unless
        return override

    return mark


def condition_of(override: Any) -> Sized | bool:
    """True whenever this bound method has to be called for a plain pod."""
    unless = _CONDITIONS.get(getattr(override, "__func__", None))
    return unless(override.__self__) if unless else True
