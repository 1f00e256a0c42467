"""The page's copies of the recent past, which share facts with the head."""

from deadreckon.history.travel.frozen_models import FrozenModels
from deadreckon.history.travel.playback import Playback
from deadreckon.history.travel.sources import Origin
from deadreckon.schemas.stored.entry import Entry
from tests.console.page.serving import at, history_of
from tests.support.mixed_story import MixedStory
from tests.support.story import event, node, pod


def frozen_after_each(entries, frozen):
    """The head, and its rows by position."""
    head, rows = Playback("test", Origin(None, 0)), {}
    for entry in entries:
        head.step(entry)
        if not head.halted:
            frozen.add(head)
            rows[head.position] = dict(head.model.rows())
    return head, rows


def test_each_restores_the_model_of_its_moment_and_goes_on_as_the_head_did():
    mixed = MixedStory(2)
    for _ in range(25):
        mixed.step()
    head, rows = frozen_after_each(entries := mixed.story.entries, frozen := FrozenModels())
    assert len(frozen.kept) > 20
    for each in frozen.kept:
        assert dict(each.restore("test").model.rows()) == rows[each.position]
    playback = frozen.kept[-20].restore("test")
    for entry in entries[-19:]:
        playback.step(entry)
    assert dict(playback.model.rows()) == rows[head.position]


def test_a_restored_model_has_facts_of_its_own():
    head, _ = frozen_after_each(history_of((0, node("n"), pod("p", on="n"))).entries(), frozen := FrozenModels())
    ours, theirs = (each.model.state.pods["p"].fact for each in (frozen.kept[0].restore("test"), head))
    assert ours == theirs
    assert ours is not theirs


def test_nothing_is_left_of_a_model_that_was_reset_or_halted():
    first, lost, again = history_of(
        (0, node("n"), pod("p", on="n")),
        *((time, event("history.lost", reason="test"), node(f"m{time}")) for time in (1, 3)),
    ).entries()
    broken = Entry("test", 2, at(2), [{"type": "pod.observed", "data": {}}])
    for entries in ([first, lost], [first, broken, Entry("test", 3, at(3), again.events)]):
        head, rows = frozen_after_each(entries, frozen := FrozenModels())
        assert dict(frozen.before(at(9)).restore("test").model.rows()) == rows[head.position]


def test_the_oldest_go_when_they_hold_too_much():
    moments = [(time, *(pod(f"p{n}", on="n", labels={"round": str(time)}) for n in range(10))) for time in range(30)]
    frozen_after_each(history_of(*moments).entries(), frozen := FrozenModels(most_bytes=50_000))
    assert 1 < len(frozen.kept) < 7
    assert frozen.before(at(20)) is None
    assert [frozen.before(at(time)).time for time in (28.5, 29, 99)] == [at(28), at(29), at(29)]
