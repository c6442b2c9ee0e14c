"""Embed the audit's vocabulary with the default words model, so that no user has to wait for it.

python scripts/embed_vocabulary.py
"""

import numpy as np

from unshortcut.core.recipe import Hardware
from unshortcut.encoders.words import KNOWN_PHRASES, words_model
from unshortcut.hints.attributes.shows import vocabulary


def main():
    model, phrases = words_model(Hardware()), [each.lower() for each in vocabulary().captions]
    vectors = model.embed_phrases(phrases).astype(np.float16)
    with KNOWN_PHRASES.open("wb") as file:
        np.savez(file, model=model.images.checkpoint.fingerprint, phrases=phrases, vectors=vectors)


if __name__ == "__main__":
    main()
