"""Choosing a data set's `Folds`, and setting test rows aside by them."""

from unshortcut.splitting.choice import choose_folds, stored_folds, with_near_copies
from unshortcut.splitting.holdout import Turn, folds_in_turn, hold_out

__all__ = ["Turn", "choose_folds", "folds_in_turn", "hold_out", "stored_folds", "with_near_copies"]
