from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from tests.deep import runs  # noqa: E402
from unshortcut.data.dataset import UNLABELLED  # noqa: E402
from unshortcut.deep import losses, methods, semi_supervised  # noqa: E402
from unshortcut.deep.examples import Examples  # noqa: E402
from unshortcut.deep.network import Network, linear_head, seeded  # noqa: E402
from unshortcut.deep.recipes import Recipe  # noqa: E402
from unshortcut.deep.sampler import BatchSampler, Step  # noqa: E402
from unshortcut.deep.supervised import GroupDRO, Supervised, shifted  # noqa: E402


def planted(n, agreement, seed=0):
    """A weak real feature, and a strong one that follows the attribute."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    attribute = y ^ (rng.random(n) > agreement)
    X = np.c_[2 * y - 1, 6 * attribute - 3] + rng.normal(size=(n, 2))
    return X.astype(np.float32), y, attribute


def mlp():
    return nn.Sequential(nn.Linear(2, 16), nn.Tanh())


@pytest.mark.parametrize(
    ("method", "balance", "low", "high"),
    [
        ("erm", True, 0, 0.35),
        ("erm-upweighted", True, 0.7, 1),
        ("groupdro", True, 0.7, 1),
        ("grit", False, 0.7, 1),
        ("grit", True, 0.7, 1),
        ("matchdg", True, 0.6, 1),
    ],
)
def test_accuracy_once_the_shortcut_is_reversed(method, balance, low, high):
    X, y, attribute = planted(1000, 0.95)
    examples = Examples(X, y, 2, np.ones(1000, bool), attribute[:, None])
    if method in ("erm", "grit"):
        inputs = np.concatenate([X, X[:100] * np.float32([1, -1])])
        examples = replace(examples, inputs=inputs, pairs=np.c_[:100, 1000:1100])
    recipe = Recipe(method, 10, 100, 0.03, balance=balance)
    network = methods.train_network(mlp, examples, recipe).network
    X, y, _ = planted(1000, 0.0, seed=1)
    assert low <= np.mean(network.infer(X, np.arange(1000)).argmax(axis=1) == y) <= high


@pytest.mark.parametrize(("change", "gap"), [([1, 0, 0], 4), ([0, 1, 0], 0), ([0, 0, 1], 0)])
def test_only_a_change_in_the_answer_is_penalised(change, gap):
    # The first feature moves the logits 4 apart, the second moves both, and the third neither.
    head = nn.Linear(3, 2, bias=False)
    head.weight.data = torch.tensor([[3.0, 5.0, 0.0], [-1.0, 5.0, 0.0]])
    inputs = np.float32([[0, 0, 0], [0, 0, 0], change])
    pairs, nothing = np.array([[1, 2]]), np.empty((1, 0), int)
    examples = Examples(inputs, np.array([0]), 2, np.array([True]), nothing, pairs)
    sampler = BatchSampler(np.ones(1), 2, 0)
    objective = Supervised(Network(nn.Identity(), head, "cpu"), examples, sampler, sampler, 3.0)
    loss = objective(Step(0, 0.0, np.random.default_rng(0)))
    assert loss.item() == pytest.approx(np.log(2) + 3 * (gap / 2) ** 2)


def test_irm_leans_less_on_a_feature_whose_worth_differs_between_domains():
    X, y, _ = map(np.concatenate, zip(planted(1000, 0.99), planted(1000, 0.7, 1), strict=True))
    examples = Examples(X, y, 2, np.ones(2000, bool), np.arange(2000)[:, None] // 1000)
    tests, y_test, _ = planted(1000, 0.0, seed=2)

    def accuracy(method):
        network = methods.train_network(mlp, examples, Recipe(method, 100, 2000, 0.03)).network
        return np.mean(network.infer(tests, np.arange(1000)).argmax(axis=1) == y_test)

    assert accuracy("irm") > accuracy("erm") + 0.1


def test_groupdro_takes_the_exponentiated_gradient_step():
    y, groups = np.array([0, 0, 0, 1]), np.array([[0], [0], [1], [1]])
    examples = Examples(np.zeros((4, 2), np.float32), y, 2, np.ones(4, bool), groups)
    objective = GroupDRO(Network(nn.Identity(), nn.Identity(), "cpu"), examples, None)
    chances = torch.tensor([[0.5, 0.5], [0.25, 0.75], [0.1, 0.9], [0.2, 0.8]])
    risks = -np.log([np.sqrt(0.5 * 0.25), 0.1, 0.8])
    for steps in (1, 2):
        loss = objective.risk(chances.log(), torch.tensor(y), np.arange(4), Step(0, 0.0, None))
        weights = np.exp(0.01 * steps * risks)
        assert loss.item() == pytest.approx(weights @ risks / weights.sum(), rel=1e-5)


def test_validation_rows_choose_the_epoch_and_teach_nothing():
    examples = runs.tinted()
    flipped = replace(examples, y=np.where(examples.trains, examples.y, 1 - examples.y))

    def trained(rows, epochs):
        return methods.train_network(runs.convolutional, rows, Recipe("erm", epochs, 12, 2e-4))

    assert np.array_equal(runs.weights(trained(examples, 1)), runs.weights(trained(flipped, 1)))
    assert trained(flipped, 6).settings["kept_epoch"] < trained(examples, 6).settings["kept_epoch"]
    blind = replace(examples, attributes=np.empty((96, 0), int))
    robust = methods.train_network(runs.convolutional, blind, Recipe("erm-upweighted", 1, 12))
    assert "kept_epoch" not in robust.settings


def test_batch_statistics_are_learnt_from_the_first_step():
    trained = methods.train_network(runs.convolutional, runs.tinted(), Recipe("erm", 1, 12))
    assert trained.network.body.module[1].num_batches_tracked == 6


def test_a_shift_moves_every_image_of_a_batch_alike():
    images = np.zeros((2, 16, 16, 3), np.uint8)
    images[:, 8, 8] = 1
    rng, places = np.random.default_rng(0), set()
    for _ in range(200):
        first, second = shifted(images, rng)
        assert np.array_equal(first, second)
        places.add(tuple(np.argwhere(first[..., 0])[0]))
    assert places == {(row, column) for row in range(6, 11) for column in range(6, 11)}


def few_labels():
    examples = runs.tinted()
    return replace(examples, y=np.where(examples.trains & (np.arange(96) >= 8), -1, examples.y))


@pytest.mark.parametrize("method", runs.SEMI_SUPERVISED)
def test_a_semi_supervised_network_learns_and_folds_into_a_linear_head(method):
    examples, everyone = few_labels(), np.arange(96)
    network = methods.train_network(
        runs.convolutional, examples, Recipe(method, 4, 8, 0.003)
    ).network
    answers = network.infer(examples.inputs, everyone).argmax(axis=1)
    assert np.mean((answers == runs.tinted().y)[examples.y == UNLABELLED]) > 0.9
    head = linear_head(network, examples.inputs, examples.labelled)
    features = network.infer(examples.inputs, everyone, logits=False)
    assert np.array_equal(head.scores(features).argmax(axis=1), answers)


@pytest.mark.parametrize("upcsc", [False, True])
@pytest.mark.parametrize("style", [False, True])
def test_a_step_is_the_sum_of_its_published_terms(style, upcsc, monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_PRECISION", "float32")
    monkeypatch.setattr(semi_supervised, "shifted", lambda images, rng: images)
    monkeypatch.setattr(semi_supervised, "strongly_edited", lambda images, rng: 255 - images)
    monkeypatch.setattr(semi_supervised, "other_domain", lambda domains, rng: np.r_[1:12, 0])
    examples, step = few_labels(), Step(0, 0.0, None)
    sampler = BatchSampler(np.ones(8), 4, 0), BatchSampler(np.ones(64), 8, 1)
    with seeded(0):
        network = Network(runs.convolutional().eval(), nn.Linear(144, 2), "cpu")
        network.head.weight.data *= 20
        objective = semi_supervised.SemiSupervised(
            network, examples, *sampler, style=style, upcsc=upcsc
        )
    rows = np.r_[sampler[0](step), 8 + sampler[1](step)]
    images = examples.inputs[rows]
    weak, views = network.features(images), [network.features(255 - images)]
    if style:
        first, rest = network.body.module[0], network.body.module[1:]
        maps = first((torch.tensor(images).permute(0, 3, 1, 2) - 127.5) / 63.75)
        deviation, mean = torch.std_mean(maps.roll(-1, 0), (2, 3), correction=0, keepdim=True)
        views.append(rest(nn.functional.instance_norm(maps) * deviation + mean))
    probabilities = network.head(weak).softmax(1)
    confident = probabilities.amax(1) >= 0.95
    assert 0 < confident.sum() < 12
    expected = -probabilities[range(4), examples.y[rows[:4]]].log().mean()
    for view in views:
        expected -= (
            network.head(view).log_softmax(1)[range(12), probabilities.argmax(1)][confident].sum()
            / 12
        )
    if upcsc:
        embeddings = objective.embed_features(torch.cat([view[4:] for view in (weak, *views)]))
        proxies = objective.embed_classes(network.head.weight)
        expected += losses.upcsc_loss(
            embeddings, proxies, torch.cat([probabilities[4:]] * (2 + style))
        )
    assert objective(step).item() == pytest.approx(expected.item(), rel=1e-3)


def test_styles_come_from_another_domain_where_there_is_one():
    rng, domains = np.random.default_rng(0), np.array([0, 0, 0, 1, 2])
    for _ in range(20):
        assert (domains[semi_supervised.other_domain(domains, rng)] != domains).all()
        assert (semi_supervised.other_domain(0 * domains, rng) != np.arange(5)).all()
