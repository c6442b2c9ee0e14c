"""A regression's errors by attribute, and how its answers move between the sides of pairs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.stats import norm

from unshortcut.auditing.candidates import FALSE_ALARMS
from unshortcut.auditing.cells import possible_attributes
from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.finding import NOT_IN_JSON, Finding, Lead
from unshortcut.core.recipe import Recipe
from unshortcut.core.tasks.scoring import Answers, Figures
from unshortcut.hints.pairs import PairBatch
from unshortcut.reports.evaluation import Evaluator
from unshortcut.utils.formatting import number, table

_MOST_CANDIDATES = 5
_CLEAR = 0.5  # times the model's own error
_DIRECTIONS = 8
_PLOTTED = 300
_Z_95 = norm.isf(0.025)


@dataclass(frozen=True)
class Bias:
    attribute: str
    named: bool
    groups: list[Figures]  # as `evaluate` reports them, for the target whose bias differs most
    gap: float  # between the two groups furthest apart, less what chance explains, in RMSEs
    values: np.ndarray = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class PairShift:
    """Second sides less first sides."""

    source: str
    n: int
    shift: float  # of the answers, as a root mean square
    bias: float  # and as a mean
    ratio: float  # of the shift to the model's own error
    mean_difference: np.ndarray  # of each feature: for spectra, the difference spectrum
    deviation: np.ndarray
    spectrum: np.ndarray  # the share of the differences in each of their main directions

    def outline(self) -> tuple[str, str]:
        """SVG points in a box of 100 by 100: the mean, and the band of one deviation around it."""
        step = -(-len(self.deviation) // _PLOTTED)
        mean, deviation = self.mean_difference[::step], self.deviation[::step]
        scale, x = 48 / (np.max(np.abs(mean) + deviation) or 1), np.linspace(0, 100, len(mean))

        def points(x: np.ndarray, y: np.ndarray) -> str:
            return " ".join(f"{a:.1f},{50 - scale * b:.1f}" for a, b in zip(x, y, strict=True))

        band = np.r_[mean + deviation, (mean - deviation)[::-1]]
        return points(x, mean), points(np.r_[x, x[::-1]], band)


@dataclass(frozen=True)
class Residuals(Finding):
    attributes: list[Bias]
    pairs: list[PairShift]

    title, template = "Where the errors fall", "bias.html"

    def paragraph(self) -> list[str]:
        rows = [
            [g["name"], f"{g['n']:,}", number(g["rmse"]), number(g["bias"], g["bias_interval"])]
            for bias in self.attributes
            if bias.named or bias.gap
            for g in bias.groups[:12]
        ]
        return [table(["group", "rows", "RMSE", "bias"], rows)] if rows else []


class BiasCheck(Check[Residuals]):
    key, tasks = "residuals", ("regression",)

    def run(self, context: Context) -> Residuals:
        columns = {**context.rows.attributes, **possible_attributes(context.rows)}
        biases = [_bias(context, name, values, len(columns)) for name, values in columns.items()]
        biases.sort(key=lambda bias: (not bias.named, -bias.gap))
        biases = biases[: len(context.rows.attributes) + _MOST_CANDIDATES]
        plain, request = context.plain, context.request
        batches = request.plan.make(plain.encoder, request.seed, request.hardware)
        shifts = [_shift(context, batch) for batch in batches]
        if biases:
            context.tested.append("whether the errors lean one way in any group")
        if shifts:
            context.tested.append("how far the answers move between the sides of your pairs")
        else:
            why = "Give the same samples as measured on both, with --pairs."
            context.skip("A change of instrument or conditions", why)
        leads = [_bias_lead(bias) for bias in biases if bias.gap >= _CLEAR]
        leads += [
            _shift_lead(*it) for it in zip(batches, shifts, strict=True) if it[1].ratio > _CLEAR
        ]
        return Residuals(biases, shifts, leads=leads)


def _bias(context: Context, name: str, values: np.ndarray, n_tested: int) -> Bias:
    rows = replace(context.rows, attributes={name: values})
    scored = Evaluator(rows).score(Answers(context.answers))
    targets = list(scored.get("targets", {"": scored}).values())
    z = norm.isf(FALSE_ALARMS / n_tested / len(targets) / len(scored["groups"]) ** 2)

    def gap(figures: Figures) -> float:
        groups = [g for g in figures["groups"] if g["bias_interval"] and g["judged"]]
        bias = np.array([g["bias"] for g in groups])
        error = np.array([np.ptp(g["bias_interval"]) / 2 / _Z_95 for g in groups])
        apart = bias - bias[:, None]
        clear = apart > z * np.hypot(error, error[:, None])
        return float(np.max(apart * clear, initial=0) / (figures["rmse"] or 1))

    worst = max(targets, key=gap)
    return Bias(name, name in context.rows.attributes, worst["groups"], gap(worst), values)


def _bias_lead(bias: Bias) -> Lead:
    low, *_, high = sorted((g for g in bias.groups if g["judged"]), key=lambda g: g["bias"])
    evidence = (
        f"Its answers are off by {high['bias']:+.3g} on average for {high['name']}, and by "
        f"{low['bias']:+.3g} for {low['name']}."
    )
    return Lead(
        "shortcut" if bias.named else "suspect",
        "attribute",
        bias.attribute if bias.named else f"what goes with the column {bias.attribute}",
        evidence,
        [Recipe.of(attribute=bias.attribute)],
        "" if bias.named else f"If {bias.attribute} should not matter, that is a shortcut.",
        strength=bias.gap / (1 + bias.gap),
        rows=np.arange(len(bias.values)),
        values=bias.values,
    )


def _shift(context: Context, batch: PairBatch) -> PairShift:
    origins = np.zeros(len(batch), int)  # one fold answers for both sides
    before, after = (side.answers for side in context.predict_pairs(batch, origins))
    first, second = batch.source.encode(batch, context.plain.encoder)
    differences, moves = second.astype(float) - first, after - before
    shifts, errors = _rms(moves), _rms(context.answers - context.y).clip(1e-12)
    worst = np.argmax(shifts / errors)
    energy = np.linalg.svd(differences, compute_uv=False) ** 2
    return PairShift(
        batch.source.name,
        len(batch),
        shifts[worst],
        moves[:, worst].mean(),
        shifts[worst] / errors[worst],
        differences.mean(axis=0),
        differences.std(axis=0),
        energy[:_DIRECTIONS] / (energy.sum() or 1),
    )


def _rms(values: np.ndarray) -> Any:
    return np.sqrt(np.mean(values**2, axis=0))


def _shift_lead(batch: PairBatch, shift: PairShift) -> Lead:
    evidence = (
        f"Between the sides of a pair its answer typically moves by {shift.shift:.3g} "
        f"({shift.bias:+.3g} on average), which is {shift.ratio:.1f} times its error otherwise."
    )
    source, strength = batch.source, shift.ratio / (1 + shift.ratio)
    return Lead("shortcut", source.name, source.noun, evidence, [source.remedy], strength=strength)
