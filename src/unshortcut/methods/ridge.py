from unshortcut.methods.regression import fit_plain_regression  # OLD
from unshortcut.methods.settings import LearnerSettings


def fit_ridge(problem, s):  # type: ignore[no-untyped-def]
    return fit_plain_regression(
        problem, LearnerSettings(alpha=s.alpha, scale=s.scale, selection=s.selection)
    )
