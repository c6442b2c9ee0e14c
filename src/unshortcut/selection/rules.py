from unshortcut.selection.scorer import Scorer, calibrating_factor, correctness, margins  # noqa  OLD

Judge, credit = Scorer, correctness
Scorer.error = Scorer.standard_error  # type: ignore[attr-defined]
