"""Every method by name, and the choice among them."""

from dataclasses import replace
from functools import partial

from unshortcut._errors import UnshortcutError, check_choice, listing
from unshortcut.methods.account import check_labels, one_answer_warnings, with_price
from unshortcut.methods.baselines import BASELINES
from unshortcut.methods.fsr.method import fit_fsr, fit_paper_fsr
from unshortcut.methods.grit.kernel import fit_kernel_grit
from unshortcut.methods.grit.matched import fit_attribute, fit_matched
from unshortcut.methods.grit.method import fit_grit, fit_soft_grit
from unshortcut.methods.grit.regression import fit_regression, fit_ridge
from unshortcut.methods.method import Fitter, Method
from unshortcut.methods.options import Options
from unshortcut.methods.weighted import fit_balanced, fit_plain
from unshortcut.problem import Fit, Problem
from unshortcut.units import UNKNOWN


def _choose_classifier(problem: Problem, options: Options) -> Fit:
    """What the user knows picks the method. FSR can do harm, so it is never picked."""
    if problem.pairs is not None:
        return fit_grit(problem, options)
    if (problem.attributes != UNKNOWN).any():
        return fit_attribute(problem, options)
    return fit_plain(problem, options)


def _choose_regressor(problem: Problem, options: Options) -> Fit:
    told = problem.pairs is not None or (problem.attributes != UNKNOWN).any()
    return (fit_regression if told else fit_ridge)(problem, options)


METHODS: dict[str, Method] = {
    "auto": Method("nothing", _choose_classifier, _choose_regressor, may_use_pairs=True),
    "plain": Method("nothing", fit_plain, fit_ridge),
    "balanced": Method("nothing", fit_balanced, fit_regression),
    "grit": Method("pairs", fit_grit, fit_regression),
    "grit-soft": Method("pairs", fit_soft_grit, partial(fit_regression, soft=True)),
    "kernel-grit": Method("pairs", fit_kernel_grit),
    "grit-random": Method("attribute", partial(fit_matched, kind="random")),
    "grit-nearest": Method("attribute", partial(fit_matched, kind="nearest")),
    "fsr": Method("nothing", fit_fsr, may_use_pairs=True),
    "fsr-paper": Method("nothing", fit_paper_fsr),
    **BASELINES,
}


def find_fitter(name: str, *, regression: bool, has_pairs: bool, has_attribute: bool) -> Fitter:
    """The named method, or why it cannot run. Cheap, so that it can come before any encoding."""
    check_choice("method", name, list(METHODS))
    method = METHODS[name]
    fitter = method.regress if regression else method.classify
    if fitter is None:
        task = "regression" if regression else "classification"
        able = [n for n, m in METHODS.items() if (m.regress if regression else m.classify)]
        raise UnshortcutError(
            f"The method {name} does not do {task}. These do: {listing(able, 40)}."
        )
    if method.needs == "pairs" and not has_pairs:
        raise UnshortcutError(
            f"The method {name} needs pairs. Give --pairs, --pair-id, --ignore or --swap "
            "(for an estimator, pairs=(A, B))."
        )
    if "attribute" in method.needs and not has_attribute:
        raise UnshortcutError(
            f"The method {name} needs an attribute, such as the site or the domain of each row. "
            "Name it with --attribute (for an estimator, attribute=)."
        )
    return fitter


def uses_pairs(name: str) -> bool:
    return METHODS[name].needs == "pairs" or METHODS[name].may_use_pairs


def fit_method(name: str, problem: Problem, options: Options) -> Fit:
    fitter = find_fitter(
        name,
        regression=not problem.n_classes,
        has_pairs=problem.pairs is not None,
        has_attribute=bool((problem.attributes != UNKNOWN).any()),
    )
    warnings = check_labels(problem)
    if problem.pairs is not None and not uses_pairs(name):
        warnings.append(f"The method {name} does not use pairs, so they are ignored.")
        problem = replace(problem, pairs=None)
    fit = fitter(problem, options)
    return replace(fit, warnings=(*warnings, *fit.warnings, *one_answer_warnings(problem, fit)))


def fit_beside_plain(name: str, problem: Problem, options: Options) -> tuple[Fit, Fit]:
    """The named method's fit, with its price in ordinary accuracy, and the plain model's."""
    fit = fit_method(name, problem, options)
    plain = fit
    if fit.method != "plain":
        fitter = fit_plain if problem.n_classes else fit_ridge
        plain = fitter(problem, Options(scale=options.scale))
    return with_price(problem, fit, plain), plain
