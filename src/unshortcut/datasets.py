"""Generated problems with a planted shortcut, for trying a method where the truth is known."""

from dataclasses import dataclass

import numpy as np

from unshortcut.utils.errors import UnshortcutError

__all__ = [
    "Planted",
    "make_colored_digits",
    "make_colored_mnist",
    "make_synthetic",
    "make_two_shortcuts",
]

_RED_GREEN = np.array([[1, 0, 0], [0, 1, 0]])
_TEN_COLOURS = np.array(
    [
        [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1],
        [0, 1, 1], [1, 0.5, 0], [0.5, 0, 1], [0, 0.5, 1], [1, 1, 1],
    ]
)  # fmt: skip


@dataclass(frozen=True)
class Planted:
    """Training rows in which a shortcut predicts the label, and test rows in which it does not.

    Attributes
    ----------
    X, y, attribute : ndarray
        Training inputs, their labels, and the value of the shortcut in each: one column for each
        shortcut, where there are two.
    X_test, y_test, attribute_test : ndarray
        The same for the test rows.
    pairs : tuple of two ndarrays
        Training inputs, and the same inputs with only the shortcut changed.
    domain : ndarray or None
        The training environment of each row, where there are several.
    spurious_basis : ndarray or None
        Orthonormal rows that span the shortcut, where it is linear.
    pair_changes : ndarray or None
        Which shortcut each pair changes, 0 or 1, where there are two.
    """

    X: np.ndarray
    y: np.ndarray
    attribute: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    attribute_test: np.ndarray
    pairs: tuple[np.ndarray, np.ndarray]
    domain: np.ndarray | None = None
    spurious_basis: np.ndarray | None = None
    pair_changes: np.ndarray | None = None


def make_synthetic(
    *,
    n_samples: int = 2000,
    n_features: int = 100,
    n_spurious: int = 20,
    n_pairs: int = 100,
    noise: float = 0.0,
    deviations: tuple[float, float] = (0.05, 0.15),
    test_deviation: float = 3.0,
    seed: int = 0,
) -> Planted:
    """The linear problem of the GRIT paper.

    The label is the sign of a linear function of the stable variables. Each spurious variable has
    the mean label / `n_spurious`, and a deviation that depends on the domain: `deviations` in the
    two training domains, and `test_deviation` at test. The paper's authors used (0.1, 0.2) and 2.
    A random rotation mixes the two kinds. A pair redraws a training row's spurious variables as at
    test, and adds Gaussian noise of deviation `noise` to every feature.
    `attribute` is whether the spurious variables point to the positive class.

    Examples
    --------
    >>> make_synthetic(n_pairs=30).pairs[0].shape
    (30, 100)
    """
    if not 0 < n_spurious < n_features:
        raise UnshortcutError(f"n_spurious must lie between 1 and {n_features - 1}.")
    if np.shape(deviations) != (2,):
        raise UnshortcutError(f"Give deviations for the two training domains, not {deviations!r}.")
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    spurious_basis, stable_basis = rotation[:n_spurious], rotation[n_spurious:]
    truth = rng.standard_normal(len(stable_basis))

    def spurious(y: np.ndarray, deviation: np.ndarray | float) -> np.ndarray:
        mean = (2 * y[:, None] - 1) / n_spurious
        return (mean + deviation * rng.standard_normal((len(y), n_spurious))) @ spurious_basis

    def stable() -> tuple[np.ndarray, np.ndarray]:
        variables = rng.standard_normal((n_samples, len(truth)))
        return variables @ stable_basis, (variables @ truth > 0).astype(int)

    (core, y), (core_test, y_test) = stable(), stable()
    domain = np.arange(n_samples) % 2
    X = core + spurious(y, np.array(deviations)[domain, None])
    X_test = core_test + spurious(y_test, test_deviation)
    source = np.arange(n_pairs) % n_samples
    edited = core[source] + spurious(y[source], test_deviation)
    edited += noise * rng.standard_normal(edited.shape)
    points, points_test = ((rows @ spurious_basis.sum(axis=0) > 0) * 1 for rows in (X, X_test))
    pairs = (X[source], edited)
    return Planted(X, y, points, X_test, y_test, points_test, pairs, domain, spurious_basis)


def make_two_shortcuts(
    *,
    n_samples: int = 2000,
    n_features: int = 30,
    agreement: tuple[float, float] = (0.95, 0.9),
    n_pairs: int = 100,
    seed: int = 0,
) -> Planted:
    """Two classes with a weak real signal, and two shortcuts that are easier to read.

    The label and each shortcut move a row along a direction of their own, by ±1, ±3 and ±2, amid
    Gaussian noise of deviation 1. So a model that uses neither shortcut is at best 84% accurate.
    In a training row, each shortcut equals the label with its probability in `agreement`; at test
    both are random. A pair flips one shortcut, the first and the second in turn.

    Examples
    --------
    >>> data = make_two_shortcuts()
    >>> of_the_first = [side[data.pair_changes == 0] for side in data.pairs]
    >>> data.attribute.shape, of_the_first[0].shape
    ((2000, 2), (50, 30))
    """
    if n_features < 3:
        raise UnshortcutError(f"n_features must be 3 or more, not {n_features}.")
    if np.shape(agreement) != (2,) or not all(0 <= share <= 1 for share in agreement):
        raise UnshortcutError(f"agreement must be two shares from 0 to 1, not {agreement!r}.")
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.standard_normal((n_features, 3)))[0].T
    moves = directions * [[1], [3], [2]]

    def rows(shares: tuple[float, float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        y = rng.integers(2, size=n_samples)
        shortcuts = y[:, None] ^ (rng.random((n_samples, 2)) >= shares)
        signs = 2 * np.c_[y, shortcuts] - 1
        return signs @ moves + rng.standard_normal((n_samples, n_features)), y, shortcuts

    (X, y, shortcuts), test = rows(agreement), rows((0.5, 0.5))
    source, changes = np.arange(n_pairs) % n_samples, np.arange(n_pairs) % 2
    flipped = X[source] - (4 * shortcuts[source, changes, None] - 2) * moves[1 + changes]
    return Planted(X, y, shortcuts, *test, (X[source], flipped), None, directions[1:], changes)


def make_colored_mnist(
    images: np.ndarray,
    digits: np.ndarray,
    *,
    n_test: int | None = None,
    n_pairs: int = 256,
    seed: int = 0,
) -> Planted:
    """ColoredMNIST (Arjovsky et al., 2019) from grey uint8 `images` of `digits`.

    The label is whether the digit is 5 or more, flipped in 25% of rows, so 75% is the ceiling.
    The colour, red or green, is the label flipped in 10% and 20% of the two training domains, and
    in 90% of the `n_test` test rows (a quarter by default). Inputs are uint8 RGB images.
    """
    rng = np.random.default_rng(seed)
    images, digits, n_train = _shuffle(images, digits, n_test, rng)
    y = (digits >= 5) ^ (rng.random(len(digits)) < 0.25)
    domain = np.arange(n_train) % 2
    flip_rate = np.full(len(y), 0.9)
    flip_rate[:n_train] = np.where(domain, 0.2, 0.1)
    colour = y ^ (rng.random(len(y)) < flip_rate)
    return _paint(images, y * 1, colour * 1, _RED_GREEN, n_train, n_pairs, rng, domain)


def make_colored_digits(
    images: np.ndarray,
    digits: np.ndarray,
    *,
    agreement: float = 0.95,
    n_test: int | None = None,
    n_pairs: int = 256,
    seed: int = 0,
) -> Planted:
    """Ten classes from grey uint8 `images` of `digits`, each in a colour of its own.

    A training row has its class's colour with probability `agreement`, and otherwise one of the
    other nine. The `n_test` test rows (a quarter by default) are coloured at random.
    """
    rng = np.random.default_rng(seed)
    images, y, n_train = _shuffle(images, digits, n_test, rng)
    colour = np.where(rng.random(len(y)) < agreement, y, (y + rng.integers(1, 10, len(y))) % 10)
    colour[n_train:] = rng.integers(0, 10, len(y) - n_train)
    return _paint(images, y, colour, _TEN_COLOURS, n_train, n_pairs, rng)


def _shuffle(
    images: np.ndarray, digits: np.ndarray, n_test: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, int]:
    images, digits = np.asarray(images), np.asarray(digits, int)
    if images.ndim != 3 or len(images) != len(digits):
        raise UnshortcutError(
            f"Give grey images of shape (rows, height, width) and a digit for each, not shapes "
            f"{images.shape} and {digits.shape}."
        )
    n_test = len(digits) // 4 if n_test is None else n_test
    if not 0 <= n_test < len(digits):
        raise UnshortcutError(f"n_test must be less than the {len(digits)} images, not {n_test}.")
    order = rng.permutation(len(digits))
    return images[order], digits[order], len(digits) - n_test


def _paint(
    images: np.ndarray,
    y: np.ndarray,
    colour: np.ndarray,
    palette: np.ndarray,
    n_train: int,
    n_pairs: int,
    rng: np.random.Generator,
    domain: np.ndarray | None = None,
) -> Planted:
    def coloured(grey: np.ndarray, colours: np.ndarray) -> np.ndarray:
        return (grey[..., None] * palette[colours, None, None].astype(np.float32)).astype(np.uint8)

    X = coloured(images, colour)
    source = np.arange(n_pairs) % n_train
    other = (colour[source] + rng.integers(1, len(palette), n_pairs)) % len(palette)
    train, test = slice(n_train), slice(n_train, None)
    pairs = (X[source], coloured(images[source], other))
    return Planted(X[train], y[train], colour[train], X[test], y[test], colour[test], pairs, domain)
