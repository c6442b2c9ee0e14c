import warnings

import pytest

from unshortcut import UnshortcutWarning


@pytest.fixture(autouse=True)
def unexpected_doubts_fail():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnshortcutWarning)
        warnings.simplefilter("error", RuntimeWarning)
        # These come of having very few rows, and not of how they were read.
        for words in ("far outside", "predicts one class", "under 10 rows", "function:keep"):
            warnings.filterwarnings("ignore", f".*{words}")
        yield
