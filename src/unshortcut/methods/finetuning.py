"""How methods train a whole network, as plain data: `unshortcut.deep` acts on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import ClassVar

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut.methods.settings import LINEAR_ONLY, Settings


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(Settings):
    epochs: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    pair_penalty: float | None = None

    ONLY_WITH: ClassVar[Mapping[str, str]] = {**Settings.ONLY_WITH, **LINEAR_ONLY}

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "learning_rate", "pair_penalty"):
            value, wanted = getattr(self, name), "a number above 0"
            valid = isinstance(value, Real) and 0 < float(value) < np.inf
            if name == "batch_size":
                valid = isinstance(value, Integral) and int(value) >= 2
                wanted = "a whole number, 2 or more"
            if value is not None and not valid:
                flag = f"--{name.replace('_', '-')}"
                raise UnshortcutError(f"{flag} must be {wanted}, not {value!r}.")


@dataclass(frozen=True)
class Finetuning:
    needs: str = "nothing"  # or "pairs", "attribute" or "unlabelled rows"
    settings: type[Settings] = FinetuneSettings


FINETUNED_AUTO = Finetuning()
FINETUNED_GRIT = Finetuning("pairs")
FINETUNED_FSR = Finetuning()
