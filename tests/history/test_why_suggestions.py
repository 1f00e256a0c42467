"""What `why` suggests for a name that it does not know."""

import pytest

from deadreckon.api import InvalidInput, load
from tests.history.samples import lines, saved
from tests.support.story import gone, node, pod


@pytest.mark.parametrize(
    ("asked", "meant"), [("node/ip-10-0-1-7", "node/ip-10-0-1-7.ec2.internal"), ("pod/web-1", "pod/shop/web-1")]
)
def test_what_is_gone_is_suggested_too(tmp_path, asked, meant):
    objects = node("ip-10-0-1-7.ec2.internal"), pod("web-1", namespace="shop")
    history = load(saved(tmp_path, lines(*objects, *map(gone, objects))))
    with pytest.raises(InvalidInput, match=f"gone by then: {meant}"):
        history.why(asked)
