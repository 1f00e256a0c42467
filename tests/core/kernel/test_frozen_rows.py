from deadreckon.core.kernel.rows import Detached, thawed
from deadreckon.core.model import Model
from tests.support.mixed_story import MixedStory


def test_frozen_rows_stay_as_they_were_whatever_steps_follow():
    mixed = MixedStory(1)
    for _ in range(25):
        mixed.step()
    model, moments = Model("test"), []
    for entry in mixed.story.entries:
        model.step(entry)
        moments.append((model.frozen_rows(every=True), dict(model.rows())))
    assert any(isinstance(row, Detached) for frozen, _ in moments for row in frozen.values())
    for frozen, rows in moments:
        assert {key: thawed(row) for key, row in frozen.items()} == rows
