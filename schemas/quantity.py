"""Kubernetes quantities, in every spelling that the API server accepts."""

import decimal
import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

from deadreckon.schemas.base import quoted

# Larger amounts are read as this one, which leaves 64-bit scores room to multiply.
LARGEST = 2**52
_MOST_THOUSANDTHS = Decimal(10**40)
_LONGEST_CACHED = 64

_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_SUFFIXES = {
    **{suffix: Decimal(f"1e{3 * power}") for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **{f"{prefix}i": Decimal(1024**power) for power, prefix in enumerate("KMGTPE", start=1)},
}
_SPELLING = re.compile(
    r"(?=.)(?P<sign>[+-]?)(?P<number>[0-9]*(?:\.[0-9]*)?)"
    rf"(?:[eE](?P<exponent_sign>[+-]?)0*(?P<exponent>[0-9]{{1,19}})|(?P<suffix>{'|'.join(_SUFFIXES)}))"
)


def thousandths(text: str) -> int:
    """The quantity in thousandths of its unit, rounded up. It saturates far above what any node has."""
    return _read_cached(text) if len(text) <= _LONGEST_CACHED else _read(text)


def _exact(text: str) -> Decimal:
    if not (match := _SPELLING.fullmatch(text.strip())):
        raise ValueError(f"{quoted(text)} is not a quantity such as 250m, 2 or 512Mi")
    if match["exponent"]:
        # Kubernetes keeps 32 bits of it.
        exponent = (int(match["exponent_sign"] + match["exponent"]) + 2**31) % 2**32 - 2**31
        factor = Decimal(f"1e{exponent}")
    else:
        factor = _SUFFIXES[match["suffix"]]
    return _EXACT.multiply(Decimal(f"{match['sign']}0{match['number']}"), factor)


def _read(text: str) -> int:
    if (amount := _exact(text).scaleb(3, _EXACT)) < 0:
        raise ValueError(f"{quoted(text)} is negative")
    return math.ceil(min(amount, _MOST_THOUSANDTHS))


def billionths(text: str) -> int:
    """At Kubernetes' own precision, rounded away from zero. It may be negative, and saturates too."""
    amount = _exact(text).scaleb(9, _EXACT)
    return math.ceil(min(amount.copy_abs(), _MOST_THOUSANDTHS)) * (-1 if amount < 0 else 1)


_read_cached = lru_cache(maxsize=4096)(_read)


def in_units(resource: str, amount: int) -> int:
    """From thousandths to what the model counts: millicores for CPU, whole units for the rest."""
    return min(amount if resource == "cpu" else -(-amount // 1000), LARGEST)


def format_quantity(resource: str, units: int) -> str:
    if resource == "cpu":
        return f"{units}m" if units % 1000 else str(units // 1000)
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix, size in (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10)):
            if units and units % size == 0:
                return f"{units // size}{suffix}"
    return str(units)


def _checked(text: str) -> str:
    thousandths(text)
    return text


Quantity = Annotated[str, AfterValidator(_checked)]
