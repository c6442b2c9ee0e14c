from unshortcut.selection.search import SELECTION_ROWS, Choice, GridSearch, Weighting  # noqa  OLD

Tuner, Weigh = GridSearch, Weighting
