"""Every feature at once. Each step checks the restored twin. More seeds: MIXED_SEEDS="0 200"."""

import os

import pytest

from deadreckon.schemas.stored.versions import LOGIC
from tests.support.mixed_story import MixedStory

SEEDS = range(*map(int, os.environ.get("MIXED_SEEDS", "0 2").split()))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_order_of_events_halts_the_model_or_leaves_anything_charged(seed):
    mixed = MixedStory(seed, [LOGIC, 5, 5, LOGIC, LOGIC][seed % 5])
    for _ in range(60):
        mixed.step()
    mixed.delete_everything()
    state = mixed.story.model.state
    assert (state.ledger.loads, state.ledger.holders, state.ledger.closed) == ({}, {}, {})
