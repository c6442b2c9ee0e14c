"""The `Recipe`: everything that a user asks of a fit. Each field is a flag and a Python keyword."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from unshortcut.core.flags import Flag, changed_flags, flag, switch, with_flags
from unshortcut.utils.errors import UnshortcutError, check_choice

SCALES = ("auto", "global", "columns")
FINETUNING_FLAGS = ("train_blocks", "blend", "epochs", "batch_size", "learning_rate")
# They make no sense for a linear layer in someone else's classifier.
NOT_FOR_REPAIR = (
    *("head", "kernel", "ray", "max_rows", "finetune", *FINETUNING_FLAGS),
    *("encoder", "image_size", "scale", "preprocess", "range"),
)
POSITIVE = Flag(
    "CLASS", "The class that is looked for, against the rest (default: 1, true or yes)."
)
SEED = Flag("N", "Repeats the random choices (default 0).", int)
_FEWEST_ROWS = 10  # two for each fold


@dataclass(frozen=True)
class Roles:
    """What the user said about their data. Anything left out is inferred or remembered."""

    label: tuple[str, ...] = flag(
        (),
        "COL",
        "The column to predict. Repeat it for several labels or targets.",
        typed=list[str],
    )
    attribute: tuple[str, ...] = flag(
        (),
        "COL",
        "What must not matter: a column such as the site, or a rule such as file:aspect or "
        "'shows:a lake|a forest'. Repeatable.",
        typed=list[str],
    )
    split: str | None = flag(None, "COL", "The column that says train, val or test (or 0, 1, 2).")
    unit: str | None = flag(
        None, "COL", "Rows that share it, such as a patient, stay together (default: found)."
    )
    time: str | None = flag(None, "COL", "Dates or rising numbers: test on the latest rows.")
    random_split: bool = switch("The rows are independent: draw them at random, infer no unit.")
    input: Any = flag(  # one name, or a tuple of two
        None, "COL", "The column of images or of text; twice, for pairs of texts.", typed=list[str]
    )
    pair_id: str | None = None  # its flag is PairSpec's
    drop: tuple[str, ...] = flag(
        (), "COL", "A column that is not an input. Repeatable.", typed=list[str]
    )
    keep: tuple[str, ...] = flag(
        (), "COL", "An input, though it looks like an id or the label. Repeatable.", typed=list[str]
    )
    task: str = flag(
        "classification", "TASK", "classification (default), regression or multilabel."
    )
    no_header: bool = switch("The table has no header; columns are 0, 1, ...")
    skip_bad: bool = switch("Go on without unreadable images, and list them.")
    encoding: str | None = flag(
        None, "NAME", "A text file's encoding, such as cp1251 (default: Unicode or Windows-1252)."
    )
    separator: str | None = flag(
        None, "CHAR", "What stands between a text table's cells, such as ; or tab (default: found)."
    )
    root: str | None = flag(
        None, "FOLDER", "Where a table's image paths or ids start (default: the table's folder)."
    )
    exact_labels: bool = switch("Take labels and attributes as written: NA is one, Co is not CO.")
    categorical: tuple[str, ...] = flag(
        (), "COL", "Numbers that are categories, such as zip codes. Repeatable.", typed=list[str]
    )

    def __post_init__(self) -> None:
        for name in ("label", "attribute", "drop", "keep", "categorical"):
            object.__setattr__(self, name, _column_names(getattr(self, name)))
        for name in ("split", "unit", "time", "pair_id", "root"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        if self.random_split and self.time is not None:
            raise UnshortcutError("--time and --random-split both say how to split. Give one.")
        if len(inputs := self.inputs) > 2:
            raise UnshortcutError(
                f"--input names one column of images or text, or two of text, and not {len(inputs)}"
                ". Without it, every column that has no role is an input; --drop leaves one out."
            )
        object.__setattr__(self, "input", inputs if len(inputs) == 2 else next(iter(inputs), None))

    @property
    def inputs(self) -> tuple[str, ...]:
        return _column_names(self.input)

    def for_other_files(self) -> "Roles":
        """What holds for every file of a run, such as those of its pairs."""
        return Roles(
            skip_bad=self.skip_bad, encoding=self.encoding, separator=self.separator, root=self.root
        )


def _column_names(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    # A pandas Index holds names; an array or a Series holds a column's values.
    if getattr(names, "ndim", 0) and not hasattr(names, "get_loc"):
        raise UnshortcutError(
            "A role such as label or attribute takes the name of a column, not its values. For "
            'arrays, pass the data as {"X": X, "y": y, "attribute": attribute}.'
        )
    is_one = isinstance(names, str) or not hasattr(names, "__iter__")
    listed: list[str] = []
    for given in [names] if is_one else names:
        listed.append(_name(given, listed))
    return tuple(listed)


class FunctionName(str):
    """How an attribute that is a Python function goes among the names of columns."""

    function: Callable


def _name(given: Any, taken: Sequence[str]) -> str:
    if not callable(given):
        return given if isinstance(given, FunctionName) else str(given)
    text = f"function:{getattr(given, '__name__', type(given).__name__)}"
    name = FunctionName(f"{text}.{len(taken) + 1}" if text in taken else text)  # lambdas share one
    name.function = given
    return name


@dataclass(frozen=True)
class PairSpec:
    """Where pairs of inputs that must get the same answer come from."""

    pairs: Any = flag(
        None,
        "P",
        "Inputs that must get the same answer: a two-column table, an .npz with A and B, or two "
        "folders or tables (--pairs A B).",
        typed=list[str],
    )
    pair_id: str | None = flag(
        None, "COL", "Joins two tables of pairs; alone, pairs the rows of DATA that share it."
    )
    ignore: str | Callable | Sequence[str | Callable] | None = flag(
        None,
        "KIND,...",
        "What must not matter in images. Copied from another class: source, stamp, look, "
        "background, style, fourier, tangent-fourier. Changed at random: color, lighting, strong, "
        "blur, noise, jpeg, text, border, resolution, aspect, grey.",
        typed=list[str],
    )
    swap: Any = flag(
        None, "FILE", "Make pairs of texts; each line is a set of interchangeable terms."
    )
    like: Any = flag(
        None,
        "FOLDER",
        "Unlabelled images from where the model will run, for --ignore to borrow from.",
    )
    mask: str | None = flag(
        None, "COL", "A column of mask images, or of boxes, around what may matter in each image."
    )
    n_pairs: int = flag(
        400, "N", "Pairs to make for each kind of edit (default {default}).", typed=int
    )

    def __post_init__(self) -> None:
        if self.n_pairs < 1:
            raise UnshortcutError(f"--n-pairs must be at least 1, not {self.n_pairs}.")

    @property
    def edits(self) -> list[Any]:
        """What `ignore` lists: names, one by one, and functions."""
        given = self.ignore if isinstance(self.ignore, list | tuple) else [self.ignore]
        parts = (
            [each] if callable(each) else map(str.strip, str(each).split(","))
            for each in given
            if each is not None
        )
        return list(dict.fromkeys(edit for part in parts for edit in part if edit != ""))

    @property
    def makes_pairs(self) -> bool:
        return bool(self.ignore or self.swap or self.mask)

    @property
    def has_pairs(self) -> bool:
        return self.makes_pairs or self.pairs is not None or self.pair_id is not None


@dataclass(frozen=True)
class EncoderSpec:
    """How inputs become features."""

    encoder: str | Callable | None = flag(
        None, "NAME", "The network that makes features: a timm or Hugging Face name, or a folder."
    )
    image_size: int | None = flag(
        None, "PIXELS", "The side to which whole images are resized.", typed=int
    )
    scale: str = flag(
        "auto",
        "HOW",
        "How numbers are scaled: auto (default), global (all alike) or columns (each).",
    )
    preprocess: str | Sequence[str] | None = flag(
        None,
        "STEP,...",
        "For spectra, in order: snv, savgol, msc; or auto, chosen by held-out pairs.",
        typed=list[str],
    )
    range: str | tuple[float, float] | None = flag(
        None, "FROM:TO", "For spectra, the wavelengths to keep, such as 600:1638."
    )

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, SCALES)


@dataclass(frozen=True)
class Hardware:
    """Where the work runs. It is never stored in a model."""

    device: str = flag("auto", "DEVICE", "auto (default), cpu, cuda or mps.")
    ray: str | None = flag(None, "ADDRESS", "Spread the work over a Ray cluster; local starts one.")


@dataclass(frozen=True)
class MethodSpec:
    """A method by name, and those of its settings that the user fixed."""

    method: str = flag(
        "auto",
        "NAME",
        "auto (default: by what you gave), plain, balanced, grit, grit-soft, kernel-grit, "
        "grit-random, grit-nearest, fsr, fsr-paper, or a baseline such as groupdro or dfr.",
    )
    head: str = flag("auto", "KIND", "auto (default: trees if they clearly win), linear or trees.")
    finetune: bool = switch("Train the image or text encoder too, if that gains.")
    rank: int | None = flag(
        None, "N", "How many directions GRIT removes (default: chosen).", typed=int
    )
    alpha: float | None = flag(None, "X", "The weight penalty (default: chosen).", typed=float)
    pair_penalty: float | None = flag(
        None, "X", "Penalise what differs within pairs, in place of removing it.", typed=float
    )
    kernel: str = flag("rbf", "NAME", "For kernel-grit: rbf (default), linear or poly.")
    n_models: int | None = flag(
        None, "N", "For fsr-paper: subset models to sample, in place of the closed form.", typed=int
    )
    train_blocks: int | str | None = flag(
        None, "N", "How many of the top blocks train, or all (default on a CPU: 2)."
    )
    blend: float | None = flag(
        None,
        "SHARE",
        "How much of the training to keep, up to 1 (default: chosen).",
        typed=float,
    )
    epochs: int | None = flag(None, "N", "Passes over the training rows.", typed=int)
    batch_size: int | None = flag(None, "N", "Rows in each step.", typed=int)
    learning_rate: float | None = flag(None, "X", "The size of each step.", typed=float)

    def settings(self) -> dict[str, Any]:
        """The settings that the user gave, by name."""
        given = changed_flags(self)
        return {name: given[name] for name in given if name not in ("method", "finetune")}


@dataclass(frozen=True)
class SplitSpec:
    """Which rows train, and which test, beyond what a split column says."""

    holdout: float | None = flag(
        None, "SHARE", "Set this share aside as test rows, and evaluate on them.", typed=float
    )
    cross_validate: int | None = flag(
        None, "K", "Repeat the whole fit on K folds, so that every row is tested once.", typed=int
    )
    train_on_val: bool = switch("Train on the validation rows too.")
    max_rows: int | None = flag(
        None, "N", "Fit on a sample of N rows, in which small groups are whole.", typed=int
    )

    def __post_init__(self) -> None:
        if self.holdout is not None and self.cross_validate is not None:
            raise UnshortcutError("--holdout and --cross-validate both choose test rows. Give one.")
        rows = self.max_rows
        if rows is not None and not (isinstance(rows, Integral) and rows >= _FEWEST_ROWS):
            raise UnshortcutError(
                f"--max-rows is a whole number of rows, {_FEWEST_ROWS} or more, not {rows}."
            )


@dataclass(frozen=True)
class Recipe:
    """All that decides a fit, but the data. `fit`, `repair` and the audit's advice are each one.

    A recipe with only a few flags set also stands for a change to another: see `|`.
    """

    roles: Roles = Roles()
    no_attribute: bool = switch("Hide the attribute from the fit. Figures are still by group.")
    pairing: PairSpec = PairSpec()
    learning: MethodSpec = MethodSpec()
    testing: SplitSpec = SplitSpec()
    positive: Any = flag(None, POSITIVE.metavar, POSITIVE.help)
    threshold: str | float | None = flag(
        None, "GOAL", "When to answer positive: sensitivity=0.9, specificity=0.9 or a probability."
    )
    features: EncoderSpec = EncoderSpec()
    hardware: Hardware = Hardware()
    seed: int = flag(0, SEED.metavar, SEED.help, typed=int)

    def __post_init__(self) -> None:
        check_seed(self.seed)
        object.__setattr__(self, "seed", int(self.seed))  # a NumPy integer would overflow in hashes

    @classmethod
    def of(cls, **flags: Any) -> Self:
        return with_flags(cls(), **flags)

    def __or__(self, change: "Recipe") -> "Recipe":
        """With the flags of `change` too. Attributes, dropped columns and edits add up."""
        flags = changed_flags(change)
        repeated = {
            "attribute": (*self.roles.attribute, *change.roles.attribute),
            "drop": (*self.roles.drop, *change.roles.drop),
            "ignore": (*self.pairing.edits, *change.pairing.edits),
        }
        flags |= {name: tuple(dict.fromkeys(repeated[name])) for name in repeated if name in flags}
        if change.roles.attribute:
            flags["no_attribute"] = False
        return with_flags(self, **flags)


def check_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise UnshortcutError(f"--seed is a whole number, 0 or more, not {seed!r}.")
