import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit
from tests.support.story import event, fleet, node, pod

LONG = "x" * 513
WINDOWS = {"consolidation": {"windows": [{"days": ["Mon"] * 5000}]}}


@pytest.mark.parametrize(
    ("refused", "cause"),
    [
        (pod("a", uid=LONG), "metadata.uid: .* at most 512"),
        (pod("a", namespace=LONG), "metadata.namespace: .* at most 512"),
        (pod("a", on=LONG), "spec.nodeName: .* at most 512"),
        (node("a", uid=LONG), "metadata.uid: .* at most 512"),
        (fleet("v1", 1, uid=LONG), "uid: .* at most 512"),
        (event("policy.changed", **WINDOWS), "the policy has more than the limit of 16384 bytes"),
        (event("history.lost", reason="", policy=WINDOWS), "the policy has more than the limit of 16384 bytes"),
    ],
)
def test_what_would_make_a_key_or_a_checkpoint_large_is_refused(refused, cause):
    # So that a replica's pattern is there to be used.
    admit(pod("a", on="n1"))
    with pytest.raises(BadInput, match=cause):
        admit(refused)
