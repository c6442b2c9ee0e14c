"""Every method by name. A new one is a file that defines a `Method`, and a line in `METHODS`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from unshortcut._errors import UnshortcutError, check_choice, listing, warn
from unshortcut.methods.auto import AUTO
from unshortcut.methods.base import Method
from unshortcut.methods.baselines import BASELINES
from unshortcut.methods.fsr.method import FSR
from unshortcut.methods.fsr.paper import PAPER_FSR
from unshortcut.methods.grit.kernel import KERNEL_GRIT
from unshortcut.methods.grit.matched import GRIT_NEAREST, GRIT_RANDOM
from unshortcut.methods.grit.method import GRIT, SOFT_GRIT
from unshortcut.methods.notes import check_labels, compared_with_plain, one_answer_warnings
from unshortcut.methods.settings import Settings
from unshortcut.methods.weighted import BALANCED, PLAIN
from unshortcut.problem import FitResult, Problem
from unshortcut.specs import MethodSpec

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        AUTO,
        PLAIN,
        BALANCED,
        GRIT,
        SOFT_GRIT,
        KERNEL_GRIT,
        GRIT_RANDOM,
        GRIT_NEAREST,
        FSR,
        PAPER_FSR,
        *BASELINES,
    )
}
FROZEN = [name for name, method in METHODS.items() if method.fitters]
FINETUNED = [name for name, method in METHODS.items() if method.finetuning]


@dataclass(frozen=True)
class ConfiguredMethod:
    method: Method
    settings: Any  # of the method's own type
    plain_settings: Settings  # those of the plain model that it is compared with

    def fit(self, problem: Problem) -> FitResult:
        warnings = check_labels(problem)
        if problem.pairs is not None and not self.method.uses("pairs"):
            name = self.method.name
            warnings.append(f"The method {name} does not use pairs, so they are ignored.")
            problem = replace(problem, pairs=None)
        fit = self.method.fitters[problem.task.name](problem, self.settings)
        return replace(fit, warnings=(*warnings, *fit.warnings, *one_answer_warnings(problem, fit)))

    def fit_beside_plain(self, problem: Problem) -> tuple[FitResult, FitResult]:
        """Its fit, with a note on what that costs in ordinary accuracy, and the plain model's."""
        fit = plain = self.fit(problem)
        if fit.method != "plain":
            plain = PLAIN.fitters[problem.task.name](problem, self.plain_settings)
        return compared_with_plain(problem, fit, plain), plain


def configure(
    spec: MethodSpec, task: str, *, has_pairs: bool, has_attribute: bool, **context: Any
) -> ConfiguredMethod:
    """The method that the flags ask for, or why it cannot run. It needs no features.

    `context`, such as `scale` and `ray`, goes to those methods that have such a setting.
    """
    given = spec.settings()
    if spec.finetune:
        check_choice("method for fine-tuning", spec.method, FINETUNED)
        method = METHODS[spec.method]
        assert method.finetuning
        kind = method.finetuning.settings
    else:
        method = find_method(spec.method, task, has_pairs=has_pairs, has_attribute=has_attribute)
        kind = method.settings
        if has_pairs and not method.uses("pairs"):
            raise UnshortcutError(
                f"The method {method.name} does not use pairs. Leave out the pairs, or the method."
            )
    misplaced = {name: place for name, place in kind.ONLY_WITH.items() if name not in kind.names()}
    if "pair_penalty" in given:
        misplaced = {"rank": "a projection, not a penalty"} | misplaced
    finds_pairs = spec.finetune or ("rank" in kind.names() and not method.uses("pairs"))
    if not (has_pairs or finds_pairs):
        misplaced = dict.fromkeys(("rank", "pair_penalty"), "pairs") | misplaced
    for name in given:
        if name in misplaced:
            flag = f"--{name.replace('_', '-')}"
            raise UnshortcutError(f"{flag} only applies with {misplaced[name]}. Leave it out here.")
    return _configured(method, kind, given, context)


def configure_for(
    name: str, problem: Problem, given: Mapping[str, Any], **context: Any
) -> ConfiguredMethod:
    """The named method on frozen features, with the settings that a user gave in Python."""
    has_pairs, task = problem.pairs is not None, problem.task.name
    method = find_method(name, task, has_pairs=has_pairs, has_attribute=problem.has_attribute)
    return _configured(method, method.settings, given, context)


def fit_method(name: str, problem: Problem, **settings: Any) -> FitResult:
    return configure_for(name, problem, settings).fit(problem)


def find_method(name: str, task: str, *, has_pairs: bool, has_attribute: bool) -> Method:
    """The named method, if it can do this task on frozen features with what is known."""
    check_choice("method", name, FROZEN)
    method = METHODS[name]
    if task not in method.fitters:
        able = listing((other for other in FROZEN if task in METHODS[other].fitters), 40)
        raise UnshortcutError(f"The method {name} does not do {task}. These do: {able}.")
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
    return method


def _configured(
    method: Method, kind: type[Settings], given: Mapping[str, Any], context: Mapping[str, Any]
) -> ConfiguredMethod:
    for name in given:
        if name not in kind.names():
            warn(f"The method {method.name} has no setting {name}, so it is ignored.")
    values = {**context, **given}
    own = {name: value for name, value in values.items() if name in kind.names()}
    shared = {name: values[name] for name in ("scale", "head") if name in values}
    return ConfiguredMethod(method, kind(**own), PLAIN.settings(**shared))
