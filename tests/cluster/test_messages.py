import pytest

from deadreckon.cluster.messages import printable


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("0/3 nodes: größe 大", "0/3 nodes: größe 大"),
        ("a\x1b[2Jb\r\nc\x00\x7f\x9b\u202e\u2028\ud800d", "a [2Jb  c      d"),
        ("x" * 1024, "x" * 1024),
        ("x" * 1025, "x" * 1021 + "..."),
        ("大" * 5000, "大" * 340 + "..."),
    ],
    ids=["plain", "control", "at the limit", "past it", "wide"],
)
def test_text_is_one_printable_line_within_the_limit(text, written):
    assert printable(text) == written
