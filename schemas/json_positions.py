"""On which line of a JSON document a value stands."""

import json
import re
from collections.abc import Sequence

_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def _skip(text: str, position: int) -> int:
    match = _PUNCTUATION.match(text, position)
    return match.end() if match else position


def lines_down_to(document: str, path: Sequence[str | int]) -> int:
    """How many lines of a valid document come before the value at `path`."""
    position = _skip(document, 0)
    for step in path:
        if document[position] != ("[" if isinstance(step, int) else "{"):
            break
        inside = _skip(document, position + 1)
        if isinstance(step, int):
            for _ in range(step):
                inside = _next_value(document, inside)[1]
            position = inside
            continue
        # Of a repeated key, the last counts.
        while document[inside] != "}":
            key, inside = _next_value(document, inside)
            if key == step:
                position = inside
            inside = _next_value(document, inside)[1]
    return document.count("\n", 0, position)


def _next_value(document: str, position: int) -> tuple[object, int]:
    value, end = _DECODER.raw_decode(document, position)
    return value, _skip(document, end)
