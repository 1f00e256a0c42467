"""The functions that Kubernetes adds to CEL: quantities, semantic versions and sets."""

import re
from collections.abc import Callable
from typing import Any

from deadreckon.core.placement.devices.cel.messages import message
from deadreckon.schemas.base import quoted
from deadreckon.schemas.quantity import billionths

# It stands around the range of each loop. The library's maps iterate in an order that differs between processes.
IN_ORDER = "@inOrder"

_Value = message("QuantityOrSemver")
_BILLION = 10**9
_NUMBER = r"(0|[1-9][0-9]{0,17})"
_LABEL = r"(?:0|[1-9][0-9]{0,17}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?")
_LOOSE_VERSION = re.compile(r"v?([0-9]{1,18})(?:\.([0-9]{1,18})(?:\.([0-9]{1,18})([-+].*)?)?)?")
_LONGEST = 256


def quantity(text: str) -> Any:
    return _Value(billionths=str(billionths(text)))


def _amount(value: Any) -> int:
    if isinstance(value, int):
        return value * _BILLION
    if not value.billionths:
        raise ValueError("a version is no quantity")
    return int(value.billionths)


def _is_integer(value: Any) -> bool:
    whole, rest = divmod(_amount(value), _BILLION)
    return not rest and -(2**63) <= whole < 2**63


def _as_integer(value: Any) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _amount(value) // _BILLION


def semver(text: str, normalizes: bool = False) -> Any:
    if normalizes and (loose := _LOOSE_VERSION.fullmatch(text)):
        text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
    match = _VERSION.fullmatch(text) if len(text) <= _LONGEST else None
    if not match or (match[4] and not all(re.fullmatch(_LABEL, label) for label in match[4].split("."))):
        raise ValueError(f"{quoted(text)} is not a semantic version such as 1.2.3")
    return _Value(version=text.partition("+")[0])


def _precedence(value: Any) -> tuple[Any, ...]:
    if not value.version:
        raise ValueError("a quantity is no version")
    release, _, labels = value.version.partition("-")
    ordered = [(0, int(label), "") if label.isdigit() else (1, 0, label) for label in labels.split(".")]
    return *map(int, release.split(".")), not labels, ordered


def _parses(parse: Callable[..., Any]) -> Callable[..., bool]:
    def check(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check


def _compare(one: Any, other: Any) -> int:
    key: Callable[[Any], Any] = _amount if one.billionths else _precedence
    return 0 if key(one) == key(other) else -1 if key(one) < key(other) else 1


def _sum(one: Any, other: Any, sign: int = 1) -> Any:
    return _Value(billionths=str(_amount(one) + sign * _amount(other)))


def _has(items: list[Any], wanted: Any) -> bool:
    """In Python alone, True equals 1."""
    return any(item == wanted and isinstance(item, bool) == isinstance(wanted, bool) for item in items)


def _contains(items: list[Any], wanted: list[Any]) -> bool:
    return all(_has(items, each) for each in wanted)


SIGNATURE = re.compile(r"(?:(Quantity|Semver|Either)\.)?(?P<name>.+)\((.*)\) (.+)")
# By signature: [RECEIVER.]NAME(PARAMETERS) RESULT
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity(string) Quantity": quantity,
    "isQuantity(string) bool": _parses(quantity),
    "Either.compareTo(Either) int": _compare,
    "Either.isGreaterThan(Either) bool": lambda one, other: _compare(one, other) > 0,
    "Either.isLessThan(Either) bool": lambda one, other: _compare(one, other) < 0,
    "Quantity.sign() int": lambda value: (_amount(value) > 0) - (_amount(value) < 0),
    "sign(Quantity) int": lambda value: (_amount(value) > 0) - (_amount(value) < 0),
    "Quantity.isInteger() bool": _is_integer,
    "Quantity.asInteger() int": _as_integer,
    "Quantity.asApproximateFloat() double": lambda value: _amount(value) / _BILLION,
    "Quantity.add(Quantity) Quantity": _sum,
    "Quantity.add(int) Quantity": _sum,
    "Quantity.sub(Quantity) Quantity": lambda one, other: _sum(one, other, -1),
    "Quantity.sub(int) Quantity": lambda one, other: _sum(one, other, -1),
    "semver(string) Semver": semver,
    "semver(string,bool) Semver": semver,
    "isSemver(string) bool": _parses(semver),
    "isSemver(string,bool) bool": _parses(semver),
    "Semver.major() int": lambda version: _precedence(version)[0],
    "Semver.minor() int": lambda version: _precedence(version)[1],
    "Semver.patch() int": lambda version: _precedence(version)[2],
    "sets.contains(list,list) bool": _contains,
    "sets.equivalent(list,list) bool": lambda one, other: _contains(one, other) and _contains(other, one),
    "sets.intersects(list,list) bool": lambda one, other: any(_has(one, each) for each in other),
    f"{IN_ORDER}(map) list": lambda found: sorted(found, key=lambda key: (type(key).__name__, key)),
    f"{IN_ORDER}(list) list": lambda items: items,
}
