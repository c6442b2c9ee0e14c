"""The terms that tell the classes of texts apart, and whether the model leans on any."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unshortcut.auditing.association import classes_of
from unshortcut.auditing.candidates import Candidate, Evidence, screen
from unshortcut.auditing.check import Check, Context, largest_classes
from unshortcut.auditing.checks.term_tests import TermTest, TermTrial
from unshortcut.auditing.checks.vocabulary import (
    TELLING,
    Encoded,
    Side,
    TermSet,
    Vocabulary,
    find_term_sets,
)
from unshortcut.auditing.finding import IF_MEASURED, NOT_IN_JSON, Finding, Lead, Rate, as_json
from unshortcut.auditing.judged import ClassScores
from unshortcut.auditing.survey import Survey
from unshortcut.core.dataset import Dataset
from unshortcut.core.inputs import TextInputs
from unshortcut.core.recipe import Recipe
from unshortcut.encoders.text import TextPairEncoder, split_pair
from unshortcut.hints.attributes.cells import mentioned_terms
from unshortcut.hints.edits.terms import NOTHING, TermSwap, swap_file
from unshortcut.utils.formatting import percent
from unshortcut.utils.messages import quoted

_MOST_TEXTS = 30_000
_TERMS = 8
_TESTED = 4  # sets of terms, that are deleted and inserted
Sets = list[tuple[str, ...]]


@dataclass(frozen=True)
class Term:
    term: str
    share: float  # of the class's texts
    share_elsewhere: float
    flips_when_deleted: Rate | None = field(default=None, metadata=IF_MEASURED)


@dataclass(frozen=True)
class ClassTerms:
    label: Any
    name: str = field(metadata=NOT_IN_JSON)  # such as "class spam"
    terms: list[Term]  # the most telling first
    tests: list[TermTest]


@dataclass(frozen=True)
class Terms(Finding):
    classes: list[ClassTerms]

    title, template = "Terms", "terms.html"

    def json(self) -> Any:
        return as_json(self.classes)


class TermCheck(Check[Terms]):
    key, empty, tasks = "terms", (), ("classification", "regression")

    def applies(self, context: Context) -> bool:
        return isinstance(context.inputs, TextInputs)

    def run(self, context: Context) -> Terms | None:
        survey, judged = Survey(context, _MOST_TEXTS), ClassScores.of(context)[0]
        try:
            vocabulary = Vocabulary(survey.rows.inputs.values)
        except ValueError:
            context.skip("terms", "No word is in three or more of the texts.")
            return None
        y = classes_of(survey.rows)[0]
        labels = largest_classes(np.bincount(y))
        found = _term_sets(survey, vocabulary, judged, labels)
        trials = [TermTrial(context, judged, each) for each in [*_named(context), *found]]
        candidates = _candidates(survey, trials)
        screened = screen(context, candidates, searched=len(vocabulary.tokens))
        context.need_more_rows(each.candidate.what for each in screened if each.undecided)
        context.tested.append("terms, fixed phrases, groups of related terms, and length")
        trial_of = {id(each): trial for each, trial in zip(candidates, trials, strict=False)}
        tested = _distinct([(each, trial_of.get(id(each.candidate))) for each in screened])
        tests = [trial.test for _, trial in tested if trial]
        classes = [_class_terms(context, judged, vocabulary, y, each, tests) for each in labels]
        return Terms(classes, leads=_leads(context, [each for each in tested if each[0].is_lead]))


def _term_sets(
    survey: Survey, whole: Vocabulary, judged: ClassScores, labels: list[int]
) -> list[TermSet]:
    """With two texts a row, each is searched alone: a "not" may tell in one and not the other."""
    context, plain = survey.context, survey.context.plain
    views = classes_of(survey.rows)[0], judged.y
    classes, sampled = ([y == label for label in labels] for y in views)
    if not isinstance(plain.encoder, TextPairEncoder):
        inputs = context.rows.inputs
        X = plain.X if context.is_plain else plain.encoder.encode(inputs)
        return find_term_sets(whole, classes, Encoded(inputs.values, X, sampled), plain.encoder)
    found, searched = [], _sides(survey.rows)
    for side, texts in _sides(context.rows).items():
        try:
            vocabulary = Vocabulary(searched[side])
        except ValueError:
            continue
        encoded = Encoded(texts, plain.encoder.each.encode(TextInputs.of(texts)), sampled)
        sets = find_term_sets(vocabulary, classes, encoded, plain.encoder.each)
        found += [replace(each, side=side) for each in sets]
    return found


def _sides(rows: Dataset) -> dict[Side, np.ndarray]:
    texts = np.array([split_pair(pair) for pair in rows.inputs.values], object)
    return {Side(*each): texts[:, each[0]] for each in enumerate(rows.schema.input_columns)}


def _own_sets(context: Context) -> Sets:
    swaps = [source for source in context.request.plan.sources if isinstance(source, TermSwap)]
    return [terms for swap in swaps for terms in swap.swapper.sets]


def _named(context: Context) -> list[TermSet]:
    """The terms of --swap, and those of `mentions:`, each as one set."""
    swapped = [term for terms in _own_sets(context) for term in terms if term.lower() != NOTHING]
    lists = (swapped, mentioned_terms(context.rows.schema))
    return [TermSet(terms, "named") for terms in {tuple(dict.fromkeys(t)): 0 for t in lists if t}]


def _candidates(survey: Survey, trials: list[TermTrial]) -> list[Candidate]:
    """One for each trial, and then the lengths."""

    def measure(rows: Dataset) -> dict[int, np.ndarray]:
        holders = [trial.terms.held_by(rows.inputs.values) for trial in trials]
        return dict(enumerate([*holders, *(each.values for each in _lengths(rows))]))

    surveyed_tests = survey.surveyed_tests(measure)
    found = [*(_candidate(trial, trials) for trial in trials), *_lengths(survey.context.rows)]
    return [
        replace(each, surveyed_tests=surveyed_tests.get(at, ())) for at, each in enumerate(found)
    ]


def _candidate(trial: TermTrial, trials: list[TermTrial]) -> Candidate:
    terms = trial.terms
    if terms.origin != "ordinary":
        return Candidate("term", terms.what, trial.holds, (), "shortcut")
    they = "they" if len(terms.terms) > 1 else "it"
    caveat = f"If {they} should not decide the answer, that is a shortcut."

    def without() -> np.ndarray:
        deleted = [trial, *trial.rivals(trials)[:1]]
        return trial.context.scores + sum(each.move_when_deleted() for each in deleted)

    return Candidate("term", terms.what, trial.holds, (), "suspect", caveat, without)


def _lengths(rows: Dataset) -> list[Candidate]:
    columns = rows.schema.input_columns
    if len(columns) < 2:
        return [_length("the text's length", rows.inputs.values, *columns)]
    sides = _sides(rows).items()
    return [_length(f"the length of {column}", texts, column) for (_, column), texts in sides]


def _length(what: str, texts: np.ndarray, column: str | None = None) -> Candidate:
    lengths = np.array([len(text) for text in texts], float)
    remedies = [Recipe.of(attribute=f"length:{column}")] if column else []
    caveat = "If length should not decide the answer, that is a shortcut."
    return Candidate("length", f"{what} in characters", lengths, remedies, caveat=caveat)


def _distinct(
    screened: list[tuple[Evidence, TermTrial | None]],
) -> list[tuple[Evidence, TermTrial | None]]:
    """The best few, without those that repeat a better one. Length has no trial."""
    kept: list[tuple[Evidence, TermTrial | None]] = []
    for evidence, trial in sorted(
        screened, key=lambda each: (not each[0].is_lead, each[0].candidate.level != "shortcut")
    ):
        others = [other for _, other in kept if other]
        if trial is None:
            kept.append((evidence, trial))
        elif evidence.is_associated and len(others) < _TESTED:
            kept += [(evidence, trial)] * (not any(map(trial.repeats, others)))
    return kept


def _class_terms(
    context: Context,
    judged: ClassScores,
    vocabulary: Vocabulary,
    y: np.ndarray,
    label: int,
    tests: list[TermTest],
) -> ClassTerms:
    """`y` holds the classes of the vocabulary's texts."""
    members, tests = y == label, [test for test in tests if test.label == label]
    z, terms = vocabulary.z_scores(members), []
    for at in np.argsort(-z, kind="stable")[:_TERMS]:
        if z[at] > TELLING:
            word, holds = quoted(vocabulary.tokens[at]), vocabulary.holders([at])
            flips = next((t.flips_when_deleted for t in tests if t.terms == (word,)), None)
            terms.append(Term(word, holds[members].mean(), holds[~members].mean(), flips))
    own = context.y[judged.y == label]
    name = context.classes[own[0]] if context.classes else ("low", "high")[label]
    return ClassTerms(name, judged.labels[label], terms, tests)


def _leads(context: Context, found: list[tuple[Evidence, TermTrial | None]]) -> list[Lead]:
    """A fit takes one --swap file, so each draft holds the user's sets and every shortcut's."""
    plain_cases = [t.terms for _, t in found if t and t.terms.origin != "ordinary"]
    leads = []
    for evidence, trial in found:
        lead = evidence.lead()
        if trial is not None:
            together = [trial, *trial.rivals([other for _, other in found if other])]
            deleted = dict.fromkeys([*plain_cases, *(each.terms for each in together)])
            sets = _draft(_own_sets(context), list(deleted))
            path = context.request.drafts.write("terms.txt", swap_file(sets))
            sentences = (
                f"{lead.evidence} {_sentences(trial.test, trial.judged.labels[trial.label])}"
            )
            lead = replace(lead, evidence=sentences, remedies=[Recipe.of(swap=path)])
        leads.append(lead)
    return leads


def _draft(own: Sets, to_delete: list[TermSet]) -> Sets:
    """The user's sets keep their lines. Any other terms get a line for each set."""
    deleted = {term for each in to_delete for term in each.terms}
    listed = {term for terms in own for term in terms}
    lines = [(*t, NOTHING) if deleted & {*t} and NOTHING not in t else t for t in own]
    new = ([term for term in each.terms if term not in listed] for each in to_delete)
    return [*lines, *((*terms, NOTHING) for terms in new if terms)]


def _sentences(test: TermTest, name: str) -> str:
    sentences = [f"Deleting it changes {percent(test.flips_when_deleted.rate)} of the answers."]
    if pulled := test.pulled_when_inserted:
        sentences.append(f"Inserting it moves {percent(pulled.rate)} of other texts to {name}.")
    if test.false_positives and test.false_positives_without:
        sentences.append(
            f"Other texts are wrongly put in {name} {percent(test.false_positives.rate)} of the "
            f"time when they hold it, and {percent(test.false_positives_without.rate)} when not."
        )
    return " ".join(sentences)
