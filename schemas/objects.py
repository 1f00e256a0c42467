"""From a Kubernetes object to its fact for the journal, or to a trimmed copy that is safe to publish."""

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, validate
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.python_client import in_api_spelling
from deadreckon.schemas.salvage import IDENTITY, readable_part


def trim(kind: str, raw: Json) -> Json:
    """Only what we read, still shaped like the object: no env values, commands or unrelated annotations."""
    raw = in_api_spelling(raw)
    parsed = validate(KINDS[kind].model, raw)
    trimmed = parsed.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    annotations = trimmed["metadata"].pop("annotations", {})
    if read := {key: text for key, text in annotations.items() if key in names.READ_ANNOTATIONS}:
        trimmed["metadata"]["annotations"] = read
    KINDS[kind].trim_further(trimmed, parsed, raw)
    return {"kind": kind, **trimmed}


def stand_in(kind: str, raw: Json) -> Json:
    """A trimmed copy of an object that cannot be read whole. Leaving it out would hide it from the model."""
    readable = readable_part(KINDS[kind].model, in_api_spelling(raw))
    safe = KINDS[kind].stand_in(readable)
    identity = {key: value for key, value in readable["metadata"].items() if key in IDENTITY}
    return trim(kind, {**safe, "metadata": {**safe.get("metadata", {}), **identity}})


def fact_of(kind: str, raw: Json) -> Json:
    fact: Json = dict(KINDS[kind].to_fact(validate(KINDS[kind].model, raw), raw))
    if isinstance(raw.get("list"), str):
        fact["list"] = raw["list"]
    return fact
