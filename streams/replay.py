"""A released import path. The code is in `history.replay`."""

from deadreckon.history.replay import final_model, read_history, replay, starting_model

__all__ = ["final_model", "read_history", "replay", "starting_model"]
