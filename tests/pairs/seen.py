"""What an encoder is shown during a fit with edits."""

import warnings

import unshortcut
from tests.data.samples import fingerprint
from tests.encoders.tiny import labelled
from unshortcut import UnshortcutWarning


def content(item):
    return item if isinstance(item, str) else (item.size, item.tobytes())


def shown(data, cache_key=None, **flags):
    """The distinct images or texts that the encoder got, by their content."""
    seen = {}

    def encoder(batch):
        seen.update({content(item): item for item in batch})
        return fingerprint(batch)

    encoder.cache_key = cache_key
    unshortcut.fit(data, encoder=encoder, pair_penalty=1.0, alpha=0.1, **flags)
    return seen


def edits(items, **flags):
    """The edited copies of these images or texts."""
    with warnings.catch_warnings(action="ignore", category=UnshortcutWarning):
        seen = shown(labelled(items), input="x", **flags)
    originals = set(map(content, items))
    return [item for key, item in seen.items() if key not in originals]


def swapped(text, swap, **flags):
    return set(edits([text, "zzz"], swap=swap, **flags))
