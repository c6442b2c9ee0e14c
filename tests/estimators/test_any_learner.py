"""A scikit-learn learner of the user's own, in place of the head."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.problems import shortcut_arrays, shortcut_pairs
from unshortcut import FSRClassifier, RobustClassifier, UnshortcutError, UnshortcutWarning

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
X, Y, SITE = shortcut_arrays(600)
X_TEST, Y_TEST, _ = shortcut_arrays(400, agreement=0.0, seed=3)
NAMES = np.array(["no", "yes"])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # naive Bayes, on a fold of one row
@parametrize_with_checks([RobustClassifier(estimator=GaussianNB(), cv=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("known", [{"attribute": SITE}, {"pairs": shortcut_pairs(X)}], ids=list)
@pytest.mark.parametrize(
    "learner",
    [
        DecisionTreeClassifier(max_depth=1),
        make_pipeline(StandardScaler(), LogisticRegression(C=0.01)),
        KNeighborsClassifier(60),
    ],
    ids=["weights", "pipeline", "resampled"],
)
def test_any_learner_leaves_the_shortcut(learner, known):
    model = RobustClassifier(estimator=learner, cv=2).fit(X, NAMES[Y], **known)
    plain = clone(learner).fit(X, Y).score(X_TEST, Y_TEST)
    assert model.score(X_TEST, NAMES[Y_TEST]) > max(0.75, plain + 0.1)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.estimator_.predict(X_TEST), model.predict(X_TEST))
    assert not hasattr(model, "coef_") and not hasattr(learner, "classes_")


def test_the_weights_reproduce_the_fit():
    given = 1.0 * (np.arange(600) >= 10)
    model = RobustClassifier(estimator=GaussianNB()).fit(X, Y, given, attribute=SITE)
    again = GaussianNB().fit(X, Y, model.sample_weight_)
    np.testing.assert_allclose(model.estimator_.theta_, again.theta_)
    assert not model.sample_weight_[:10].any()


def test_the_linear_head_also_gives_its_weights():
    weights = RobustClassifier().fit(X, Y, attribute=SITE).sample_weight_
    assert weights.mean() == pytest.approx(1)
    assert weights[Y != SITE].mean() > 5 * weights[Y == SITE].mean()
    np.testing.assert_allclose(RobustClassifier().fit(X, Y).sample_weight_, 1)


@pytest.mark.parametrize("kind", [RobustClassifier, FSRClassifier])
def test_a_pipeline_gets_its_named_columns_with_their_text_and_gaps(kind):
    frame = pd.DataFrame({"dose": X[:, 0], "ward": np.where(X[:, 1] > 1, "east", "west")})
    frame.loc[::9, "dose"] = np.nan
    steps = make_column_transformer((SimpleImputer(), ["dose"]), (OneHotEncoder(), ["ward"]))
    learner = make_pipeline(steps, LogisticRegression())
    model = kind(estimator=learner, cv=2).fit(frame, Y)
    again = clone(learner).fit(frame, Y, logisticregression__sample_weight=model.sample_weight_)
    np.testing.assert_allclose(model.predict_proba(frame), again.predict_proba(frame), atol=1e-6)


def test_an_array_with_gaps_reaches_a_learner_that_takes_them():
    gappy = np.where(np.arange(600)[:, None] % 7 == np.arange(7), np.nan, X)
    learner = make_pipeline(SimpleImputer(), GaussianNB())
    model = RobustClassifier(estimator=learner, cv=2).fit(gappy, Y)
    np.testing.assert_allclose(
        model.predict_proba(gappy), learner.fit(gappy, Y).predict_proba(gappy), atol=1e-9
    )
    with pytest.raises(UnshortcutError, match="gaps"):
        model.fit(gappy, Y, pairs=shortcut_pairs(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"method": "groupdro"}, "groupdro.*estimator"),
        ({"alpha": 0.1}, "alpha.*estimator"),
        ({"head": "trees"}, "head and estimator"),
        ({"estimator": "forest"}, "scikit-learn classifier"),
        ({"estimator": LinearRegression()}, "scikit-learn classifier"),
    ],
)
def test_what_cannot_work_is_refused(parameters, message):
    with pytest.raises(UnshortcutError, match=message):
        RobustClassifier(**{"estimator": GaussianNB(), **parameters}).fit(X, Y, attribute=SITE)


def test_trees_are_only_taken_when_asked_for():
    rows = np.random.default_rng(0).normal(size=(1000, 3))
    y = rows[:, 0] * rows[:, 1] > 0
    model = RobustClassifier(cv=2).fit(rows, y)
    assert model.coef_.shape == (1, 3)
    model.set_params(head="auto").fit(rows, y)
    assert model.score(-rows, y) > 0.9 and not hasattr(model, "coef_")


def test_fsr_keeps_the_balanced_learner_where_the_strongest_feature_is_the_signal():
    rows = np.random.default_rng(0).normal(size=(600, 3))
    y = rows[:, 0] + rows[:, 2] > 0
    with pytest.warns(UnshortcutWarning, match="not used"):
        model = FSRClassifier(estimator=LogisticRegression()).fit(rows[:, :2], y)
    assert model.method_ == "balanced" and model.score(rows[:, :2], y) > 0.7
