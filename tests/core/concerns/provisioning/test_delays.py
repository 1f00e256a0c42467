"""A provider that keeps failing, and cannot say that a launch has no machine."""

from tests.core.concerns.provisioning.supplying import audited, market, stages, warnings
from tests.support.pools import pool
from tests.support.story import Story, event


def delayed(launch):
    return event("node.delayed", launch=launch, message="the key has expired")


def test_its_message_is_kept_for_each_launch_and_warned_of_once():
    story = audited(Story(pool()), 1, listing=["main-1", "main-2"])
    before = stages(story)
    story.at(2, delayed("main-1"), delayed("unknown")).at(3, delayed("main-1"), delayed("main-2"))
    assert warnings(story, "ProviderFailed") == ["Launch main-1 is delayed: the key has expired"]
    assert stages(story) == before
    story.at(4, event("node.created", launch="main-1"))
    errors = {launch: row.provider_error for launch, row in market(story).purchases.rows.items()}
    assert errors == {"main-1": "", "main-2": "the key has expired"}
