"""A released import path. The code is in `history.history`."""

from deadreckon.history.history import History, Start, choose_cluster, history_of

__all__ = ["History", "Start", "choose_cluster", "history_of"]
