"""Each loss against a case worked out by hand, or against its definition through autograd."""

from math import exp, log, sqrt

import pytest

torch = pytest.importorskip("torch")

from unshortcut.deep import losses  # noqa: E402


def tensor(rows):
    return torch.tensor(rows, dtype=torch.float64)


def test_irm_penalty_is_the_product_of_slopes_in_a_dummy_scale():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(24, 3, generator=generator, dtype=torch.float64)
    y, domains = torch.randint(3, (24,), generator=generator), torch.arange(24) // 12

    def slope(rows):
        scale = torch.ones((), requires_grad=True, dtype=torch.float64)
        risk = torch.nn.functional.cross_entropy(logits[rows] * scale, y[rows])
        return torch.autograd.grad(risk, scale)[0].item()

    products = [slope(slice(i, i + 12, 2)) * slope(slice(i + 1, i + 12, 2)) for i in (0, 12)]
    assert losses.irm_penalty(logits, y, domains, 2).item() == pytest.approx(sum(products) / 2)


def test_pseudo_labels_count_only_when_confident_but_divide_by_all_rows():
    probabilities = tensor([[0.96, 0.04], [0.94, 0.06], [0.01, 0.99]])
    logits = tensor([[0, log(3)], [0, 9], [0, 0]])
    expected = (-log(1 / 4) - log(1 / 2)) / 3
    assert losses.pseudo_label_loss(logits, probabilities).item() == pytest.approx(expected)


def test_match_contrast_sets_a_match_against_both_sides_of_other_classes():
    a, b = tensor([[2, 0], [0, 1]]), tensor([[3, 4], [-1, 0]])
    first = -log(exp(0.6 / 0.5) / (exp(0.6 / 0.5) + exp(0) + exp(-1 / 0.5)))
    second = -log(exp(0) / (exp(0) + exp(0) + exp(0.8 / 0.5)))
    loss = losses.match_contrast(a, b, torch.tensor([0, 1]), temperature=0.5)
    assert loss.item() == pytest.approx((first + second) / 2)
    assert losses.match_contrast(a, b, torch.tensor([1, 1])).item() == 0


def test_upcsc_on_confident_unsure_and_opposed_rows():
    probabilities = tensor(
        [[0.97, 0.02, 0.01], [0.1, 0.5, 0.4], [0.45, 0.45, 0.1], [0.01, 0.01, 0.98]]
    )
    # Candidates: {0}, {1, 2}, {0, 1}, {2}. The disjoint pairs are 0-1, 0-3 and 2-3, and 0-3
    # point apart already.
    embeddings = tensor([[2, 0, 0], [3, 4, 0], [0, 1, 1], [-3, 0, 4]])
    positive = [1, 0.5 * 0.8 + 0.4 * 0, 0.45 * 0 + 0.45 / sqrt(2), 0.8]
    negative = [0.6, 0.6, 0.8 / sqrt(2), 0.8 / sqrt(2)]
    terms = [-log(exp(p) / (exp(p) + exp(n))) for p, n in zip(positive, negative, strict=True)]
    loss = losses.upcsc_loss(embeddings, 5 * torch.eye(3).double(), probabilities)
    assert loss.item() == pytest.approx(sum(terms) / 4)


def test_upcsc_has_finite_gradients_when_no_row_repels():
    embeddings = tensor([[1, 2], [2, 1]]).requires_grad_()
    losses.upcsc_loss(embeddings, torch.eye(2).double(), tensor([[0.9, 0.1]] * 2)).backward()
    assert embeddings.grad.tolist() == [[0, 0], [0, 0]]


def test_the_first_side_of_a_pair_teaches_both_but_only_when_confident():
    a, b = tensor([[0.97, 0.03], [0.6, 0.4]]), tensor([[0.2, 0.8], [0.01, 0.99]])
    expected = -log(0.97 * 0.2) / 4
    assert losses.teaching_loss(a.log(), b.log()).item() == pytest.approx(expected)
