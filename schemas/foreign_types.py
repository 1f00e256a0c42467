"""The `type` of a CloudEvent that another project's producer made."""

from difflib import get_close_matches
from functools import lru_cache

from deadreckon.schemas.events import EVENTS

# Knative's ApiServerSource in the mode Resource, whose data is the object.
KNATIVE_CHANGES = {
    "dev.knative.apiserver.resource.add": "observed",
    "dev.knative.apiserver.resource.update": "observed",
    "dev.knative.apiserver.resource.delete": "deleted",
}
_KNATIVE_REFERENCES = "dev.knative.apiserver.ref."


def is_foreign(name: object) -> bool:
    """Neither one of our types, nor a misspelling of one."""
    return isinstance(name, str) and name not in EVENTS and not _resembles_ours(name[:64].casefold())


@lru_cache(maxsize=256)
def _resembles_ours(name: str) -> bool:
    return bool(get_close_matches(name, EVENTS, n=1, cutoff=0.8))


def remedy_for(name: object, data: object) -> str:
    """For a type that is not read. Empty unless it is another producer's, and about an object."""
    if not (is_foreign(name) and isinstance(data, dict)):
        return ""
    if str(name).startswith(_KNATIVE_REFERENCES):
        return "it carries only a reference, so set the ApiServerSource's mode to Resource"
    if "metadata" in data:
        return (
            "its object may be a deleted one, so send the whole watch event as data, "
            "or use types such as pod.observed and pod.deleted"
        )
    return ""
