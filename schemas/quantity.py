"""Kubernetes quantities, read exactly."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

from deadreckon.schemas.base import quoted

# Larger amounts are read as this one, which leaves 64-bit scores room to multiply.
LARGEST = 2**52

_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **{f"{prefix}i": Fraction(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)},
}
_SPELLING = re.compile(r"([+-]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,3})|([A-Za-z]{0,2}))")


@lru_cache(maxsize=4096)
def thousandths(text: str) -> int:
    """The quantity in thousandths of its unit, rounded up."""
    match = _SPELLING.fullmatch(text.strip())
    if not match or (match[2] is None and match[3] not in _SUFFIXES):
        raise ValueError(f"{quoted(text)} is not a quantity such as 250m, 2 or 512Mi")
    amount = Fraction(match[1]) * (Fraction(10) ** int(match[2]) if match[2] else _SUFFIXES[match[3]])
    if amount < 0:
        raise ValueError(f"{quoted(text)} is negative")
    return math.ceil(amount * 1000)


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
