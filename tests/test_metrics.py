"""Intervals and verdicts, against closed forms and by simulation.

`evaluate` gives each value of an attribute its own interval, so one call holds many runs. A paired
comparison would take a call for each of thousands of runs, so those simulations use its kernels.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import unshortcut
from unshortcut.core import metrics

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
RUNS = 600


def evaluate(y, answers, columns=None, **flags):
    rows = pd.DataFrame({"y": y, "answers": answers, **(columns or {})})
    return unshortcut.evaluate(rows, label="y", predictions="answers", **flags)


def simulate(draw, runs=RUNS, **flags):
    """`draw` gives one run's labels, answers and units."""
    rng = np.random.default_rng(0)
    drawn = [draw(rng) for _ in range(runs)]
    y, answers, units = map(np.concatenate, zip(*drawn, strict=True))
    run = np.arange(runs).repeat([len(each[0]) for each in drawn])
    columns = {"run": np.char.add("run", run.astype(str)), "person": run * 10_000 + units}
    return evaluate(y, answers, columns, attribute="run", unit="person", **flags)


def share_covering(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


def coverage(draw, truth):
    rng = np.random.default_rng(0)
    return share_covering((draw(rng) for _ in range(RUNS)), truth)


def accuracy_coverage(draw):
    """`draw` gives hits, at a true rate of 0.8, and units. One more row holds the other class."""

    def rows(rng):
        hits, units = draw(rng)
        return np.r_[np.ones(len(hits), int), 0], np.r_[1 * hits, 0], np.r_[units, 9999]

    groups = simulate(rows)["groups"]
    return share_covering([group["interval"] for group in groups if group["label"] == 1], 0.8)


@pytest.mark.parametrize(("hits", "n"), [(0, 5), (7, 20), (20, 20)])
def test_independent_rows_get_wilsons_interval(hits, n):
    expected = stats.binomtest(hits, n).proportion_ci(method="wilson")
    y = np.arange(n) % 2
    result = evaluate(y, np.where(np.arange(n) < hits, y, 1 - y))
    assert result["interval"] == pytest.approx(expected)


def test_independent_errors_get_students_interval_and_one_unit_gets_none():
    y, errors = np.random.default_rng(0).normal(size=(2, 400))
    found = evaluate(y, y + errors, task="regression")["bias_interval"]
    assert found == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval())
    alone = evaluate(y, y + errors, {"person": "Ann"}, task="regression", unit="person")
    assert alone["bias_interval"] is None


@pytest.mark.parametrize("rows_in_unit", [1, 6])
def test_accuracy_intervals_cover_95_percent(rows_in_unit):
    units = np.arange(40).repeat(rows_in_unit)

    def hits(rng):
        return rng.random(len(units)) < rng.beta(1.6, 0.4, 40)[units]

    assert 0.92 <= accuracy_coverage(lambda rng: (hits(rng), units)) <= 0.975
    if rows_in_unit > 1:  # the simulation can tell: ignoring the units undercovers
        assert accuracy_coverage(lambda rng: (hits(rng), np.arange(len(units)))) < 0.85


@pytest.mark.parametrize("likeness", [0.01, 2, 10])
def test_intervals_cover_with_thirty_units_of_lognormal_size(likeness):
    def draw(rng):
        units = np.arange(30).repeat(np.ceil(rng.lognormal(1.8, 1, 30)).astype(int))
        hits = rng.random(len(units)) < rng.beta(0.8 * likeness, 0.2 * likeness, 30)[units]
        return hits, units

    assert 0.93 <= accuracy_coverage(draw) <= 0.97


def test_the_trades_paired_intervals_cover():
    units = np.arange(80).repeat(3)
    positive = units < 20
    groups = [np.flatnonzero(positive), np.flatnonzero(~positive)]

    def scores(rng):
        shared = 0.6 * rng.normal(size=len(units))
        return [
            lead * positive + shared + 0.8 * rng.normal(size=80)[units] - 0.5 for lead in (1.5, 1)
        ]

    def areas(rng):
        return metrics.auroc_difference_interval(*scores(rng), positive, units)

    def means(rng):
        ours, theirs = (((each > 0) == positive) * 1.0 for each in scores(rng))
        return metrics.group_mean_interval(ours - theirs, groups, units)

    cdf = stats.norm.cdf
    assert 0.93 <= coverage(areas, cdf(1.5 / np.sqrt(2)) - cdf(1 / np.sqrt(2))) <= 0.975
    assert 0.93 <= coverage(means, (cdf(1) - cdf(0.5)) / 2) <= 0.975


def test_auroc_equals_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    positive = rng.random(200) < 0.3
    scores = np.round(positive + rng.normal(size=200))
    result = evaluate(positive, scores, {"site": np.where(positive, "a", "b")}, attribute="site")
    assert result["auroc"] == pytest.approx(roc_auc_score(positive, scores))
    assert [site.get("auroc") for site in result["by_attribute"]] == [None, None]  # one class each


def test_auroc_intervals_cover_at_three_percent_positives_with_several_rows_a_unit():
    units = np.arange(600).repeat(2)
    positive = units < 18

    def draw(rng):
        scores = (
            1.5 * positive + 0.8 * rng.normal(size=600)[units] + 0.6 * rng.normal(size=len(units))
        )
        return positive, scores, units

    intervals = [run["auroc_interval"] for run in simulate(draw, RUNS // 2)["by_attribute"]]
    assert 0.93 <= share_covering(intervals, stats.norm.cdf(1.5 / np.sqrt(2))) <= 0.98


def test_regression_intervals_cover():
    units = np.arange(50).repeat(3)

    def draw(rng):
        y = rng.normal(size=150)
        return y, y + 0.8 * rng.normal(size=50)[units] + 0.6 * rng.normal(size=150), units

    runs = simulate(draw, task="regression")["groups"]
    assert 0.92 <= share_covering([run["interval"] for run in runs], 1) <= 0.975
    assert 0.93 <= share_covering([run["bias_interval"] for run in runs], 0) <= 0.975


def verdicts(ours, theirs, sizes, rows_in_unit=1):
    """The share of each verdict, for two models with these true accuracies by group."""
    rng, group = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    units = np.arange(len(group)) // rows_in_unit
    groups = [np.flatnonzero(group == index) for index in range(len(sizes))]

    def right(accuracies, shared):
        own = np.sqrt(0.3) * rng.normal(size=units.max() + 1)[units] + np.sqrt(0.2) * rng.normal(
            size=len(group)
        )
        return stats.norm.cdf(shared + own) < np.array(accuracies)[group]

    found = []
    for _ in range(RUNS // 2):
        shared = np.sqrt(0.5) * rng.normal(size=units.max() + 1)[units]
        found.append(
            metrics.compare_worst_groups(
                right(ours, shared), right(theirs, shared), groups, units
            ).verdict
        )
    return {name: found.count(name) / len(found) for name in ("better", "worse")}


@pytest.mark.parametrize(
    ("ours", "theirs", "sizes", "rows_in_unit"),
    [
        ([0.7, 0.95, 0.9, 0.95], [0.7, 0.95, 0.9, 0.95], [60, 300, 60, 300], 1),
        ([0.7, 0.95, 0.9, 0.95], [0.7, 0.95, 0.9, 0.95], [120, 300, 120, 300], 6),
        (
            [0.7] + [0.99] * 7,
            [0.7] * 8,
            [400] + [30] * 7,
            1,
        ),  # their worst is the unluckiest of eight
        ([0.9, 0.9], [0.9, 0.9], [12, 12], 1),
    ],
)
def test_with_no_true_difference_a_verdict_is_rare(ours, theirs, sizes, rows_in_unit):
    assert max(verdicts(ours, theirs, sizes, rows_in_unit).values()) <= 0.05


def test_a_real_difference_is_found_in_the_right_direction():
    robust, plain, sizes = [0.85, 0.88, 0.88, 0.9], [0.65, 0.98, 0.85, 0.95], [150, 400, 150, 400]
    assert verdicts(robust, plain, sizes)["better"] > 0.9
    assert verdicts(plain, robust, sizes)["worse"] > 0.9
