import warnings

import pytest

from unshortcut import UnshortcutWarning


@pytest.fixture(autouse=True)
def unexpected_doubts_fail():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnshortcutWarning)
        warnings.simplefilter("error", RuntimeWarning)
        yield
