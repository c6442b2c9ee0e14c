"""Every method by name. A new one is a file that defines a `Method`, and a line in `METHODS`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from unshortcut.core.flags import flag_name
from unshortcut.core.problem import Problem
from unshortcut.core.recipe import MethodSpec
from unshortcut.heads.registry import LEARNERS, find_learner
from unshortcut.methods.auto import AUTO
from unshortcut.methods.balancing import BALANCED, PLAIN
from unshortcut.methods.base import FitResult, Method
from unshortcut.methods.baselines import BASELINES
from unshortcut.methods.fsr import FSR, PAPER_FSR
from unshortcut.methods.grit.kernel import KERNEL_GRIT
from unshortcut.methods.grit.matched import GRIT_NEAREST, GRIT_RANDOM
from unshortcut.methods.grit.method import GRIT, SOFT_GRIT
from unshortcut.methods.head_choice import HeadChoice, choose_head
from unshortcut.methods.notes import check_labels, compared_with_plain, one_answer_warnings
from unshortcut.methods.settings import LearnerSettings, Settings
from unshortcut.utils.errors import UnshortcutError, check_choice, listing, warn
from unshortcut.utils.threads import one_blas_thread

HEAD_CHOICES = ("auto", *LEARNERS)
_LINEAR_SETTINGS = ("alpha", "pair_penalty")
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
    plain_settings: LearnerSettings  # those of the plain model that it is compared with
    head: HeadChoice | Literal["auto"] | None = None  # None leaves it to the settings

    def fit(self, problem: Problem) -> FitResult:
        return self.fits(problem, with_plain=False)[0]

    def fit_beside_plain(self, problem: Problem) -> tuple[FitResult, FitResult]:
        """Its fit, with a note on what that costs in ordinary accuracy, and the plain model's.

        The plain model has the same class balance, so a moved threshold cannot look like a gain.
        """
        fit, plain = self.fits(problem, with_plain=True)
        return compared_with_plain(problem, fit, plain), plain

    def without_hint(self, balanced: bool) -> "ConfiguredMethod":
        """What makes the plain model, from `Problem.without_hint()`."""
        method = BALANCED if balanced else PLAIN
        return replace(self, method=method, settings=self.plain_settings)

    @one_blas_thread()
    def fits(self, given: Problem, *, with_plain: bool) -> tuple[FitResult, FitResult]:
        """Its fit, and the plain model's with the same kind of head (itself, if not asked for)."""
        problem, warnings = given, check_labels(given)
        if problem.pairs is not None and not self.method.uses("pairs"):
            name = self.method.name
            warnings.append(f"The method {name} does not use pairs, so they are ignored.")
            problem = replace(problem, pairs=None)
        choice = (
            choose_head(problem, self.plain_settings.scale) if self.head == "auto" else self.head
        )

        def run(configured: ConfiguredMethod, problem: Problem) -> FitResult:
            settings = configured.settings
            if choice and choice.head != "linear":  # which is every method's own
                learner = find_learner(choice.head, problem.task.name)
                settings = replace(settings, head=learner.with_categories(problem.categories))
            return configured.method.fitters[problem.task.name](problem, settings)

        fit, plain = run(self, problem), None
        is_told_nothing = fit.method == "plain" or (
            self.method is BALANCED and not problem.has_attribute
        )
        if with_plain and not is_told_nothing:
            plain = run(self.without_hint(fit.balanced), problem.without_hint())
        fit = choice.described(fit) if choice else fit
        fit = replace(fit, warnings=(*warnings, *fit.warnings, *one_answer_warnings(problem, fit)))
        return fit, plain or fit


def configure(
    spec: MethodSpec, task: str, *, has_pairs: bool, has_attribute: bool, **context: Any
) -> ConfiguredMethod:
    """The method that the flags ask for, or why it cannot run. It needs no features.

    `context`, such as `scale` and `ray`, goes to those methods that have such a setting.
    """
    given = spec.settings() | {"head": spec.head}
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
            flag = flag_name(name)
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
    values = {**context, **given}
    head = _allowed_head(method, kind, values)
    if isinstance(values.get("head"), str):
        del values["head"]
    for name in given:
        if name not in (*kind.names(), "head"):
            warn(f"The method {method.name} has no setting {name}, so it is ignored.")
    own = {name: value for name, value in values.items() if name in kind.names()}
    shared: dict[str, Any] = {name: values[name] for name in ("scale", "head") if name in values}
    if issubclass(kind, LearnerSettings) and given.get("alpha") is not None:
        shared["alpha"] = given["alpha"]
    return ConfiguredMethod(method, kind(**own), LearnerSettings(**shared), head)


def _allowed_head(
    method: Method, kind: type[Settings], values: Mapping[str, Any]
) -> HeadChoice | Literal["auto"] | None:
    """The head that is asked for by name, once it is known to suit the method and its settings."""
    head = values.get("head")
    if isinstance(head, str):
        check_choice("head", head, HEAD_CHOICES)
    fixed = [name for name in _LINEAR_SETTINGS if values.get(name) is not None]
    obstacle = flag_name(fixed[0]) if fixed else None
    if kind is not method.settings:
        obstacle = "--finetune"
    elif "head" not in kind.names() or method in (SOFT_GRIT, *BASELINES):
        obstacle = f"--method {method.name}"
    if obstacle and head not in (None, "auto", "linear"):
        wanted = head if isinstance(head, str) else "your estimator"
        raise UnshortcutError(f"{obstacle} does not work with {wanted}. Leave out one of the two.")
    if head == "auto":
        return HeadChoice("linear", f"{obstacle} rules out trees", False) if obstacle else "auto"
    return HeadChoice(head, "you asked for that", False) if isinstance(head, str) else None
