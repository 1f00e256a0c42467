"""What Kubernetes allows in a Node's labels, taints and resource names. It would refuse to register any other."""

import re
from difflib import get_close_matches
from typing import Annotated

from pydantic import AfterValidator, Field

from deadreckon.schemas.base import quoted
from deadreckon.schemas.quantity import Quantity

_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_DNS_NAME = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]*[a-z0-9])?)*"
_VALUE = re.compile(_WORD)
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_NAME}/)?{_WORD}")
_POOL = re.compile(_DNS_NAME)
_WORD_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_NATIVE_RESOURCES = ("cpu", "memory", "pods", "ephemeral-storage")
# A launch id adds 13 characters to it, and is a label's value.
LONGEST_POOL_NAME = 50
_MOST_ENTRIES = 64


def pool_name(text: str) -> str:
    if len(text) > LONGEST_POOL_NAME or not _POOL.fullmatch(text):
        rule = f"up to {LONGEST_POOL_NAME} lower-case letters, digits, '-' and '.', with a letter or digit at each end"
        raise ValueError(f"{quoted(text)} is not a pool's name: {rule}")
    return text


def label_key(text: str) -> str:
    if not _KEY.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a key such as team or example.com/team: {_WORD_RULE}")
    return text


def label_value(text: str) -> str:
    if not _VALUE.fullmatch(text):
        raise ValueError(f"{quoted(text)} cannot be a label's value: {_WORD_RULE}")
    return text


def is_native_resource(name: str) -> bool:
    return name in _NATIVE_RESOURCES or name.startswith(("hugepages-", "attachable-volumes-"))


def resource_name(text: str) -> str:
    if "/" not in text and not is_native_resource(text):
        similar = get_close_matches(text[:64].lower(), _NATIVE_RESOURCES, n=1, cutoff=0.67)
        remedy = f"did you mean {similar[0]}?" if similar else "an extended one has a domain, as nvidia.com/gpu has"
        raise ValueError(f"{quoted(text)} is not a resource; {remedy}")
    return label_key(text)


def _value_or_empty(text: str) -> str:
    return text and label_value(text)


def _label_keys(labels: dict[str, str]) -> dict[str, str]:
    return {label_key(key): value for key, value in labels.items()}


def _resource_names(amounts: dict[str, str]) -> dict[str, str]:
    return {resource_name(name): amount for name, amount in amounts.items()}


LabelKey = Annotated[str, AfterValidator(label_key)]
LabelValue = Annotated[str, AfterValidator(_value_or_empty)]
# A type's or a zone's.
LabelName = Annotated[str, AfterValidator(label_value)]
ResourceName = Annotated[str, AfterValidator(resource_name)]
Labels = Annotated[dict[str, LabelValue], Field(max_length=_MOST_ENTRIES), AfterValidator(_label_keys)]
Amounts = Annotated[dict[str, Quantity], Field(max_length=_MOST_ENTRIES), AfterValidator(_resource_names)]
