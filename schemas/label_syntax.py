"""Kubernetes' rules for labels and annotations. Each function returns what is wrong, or nothing."""

import re

from deadreckon.schemas.base import quoted

_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_WORD}")
_VALUE = re.compile(f"({_WORD})?")
_WORD_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or a digit at each end"


def label_problem(key: str, value: str) -> str:
    if not _KEY.fullmatch(key):
        return f"invalid label key {quoted(key)}: use {_WORD_RULE}"
    if not _VALUE.fullmatch(value):
        return f"invalid label value {quoted(value)} for key {quoted(key)}: use {_WORD_RULE}"
    return ""


def annotation_problem(key: str) -> str:
    # Unlike a label's, its prefix may have capitals.
    return "" if _KEY.fullmatch(key.lower()) else f"invalid annotation key {quoted(key)}: use {_WORD_RULE}"
