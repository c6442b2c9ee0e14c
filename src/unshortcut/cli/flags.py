"""The arguments and flags that commands share. Most come from the specs."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import Field
from typing import Annotated, Any

import typer

from unshortcut._errors import UnshortcutError
from unshortcut.specs import flag_fields

Command = Callable[..., None]


def option(flag: str, metavar: str | None, text: str, *aliases: str) -> Any:
    return typer.Option(*aliases, flag, metavar=metavar, help=text, show_default=False)


Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A folder of images, a table or an .npz.")
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]

NoAttribute = Annotated[
    bool, option("--no-attribute", None, "Hide the attribute that a folder or an .npz supplies.")
]
MovedEncoder = Annotated[
    str | None,
    option("--encoder", "FOLDER", "Where the model's own encoder now is, if not on the hub."),
]
Positive = Annotated[
    str | None,
    option(
        "--positive",
        "CLASS",
        "The class that is looked for, against the rest (default: 1, true or yes).",
    ),
]
ContactSheet = Annotated[
    str | None, option("--contact-sheet", "PNG", "Write examples of the pairs that were made.")
]
Threshold = Annotated[
    str | None,
    option("--threshold", "GOAL", "sensitivity=0.9, specificity=0.9 or a probability."),
]
Seed = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, help="Repeats the random choices.")
]
IdleSeed = Annotated[int, option("--seed", "N", "Accepted everywhere; nothing here is random.")]
Json = Annotated[bool, option("--json", None, "Print the result as JSON, and all else to stderr.")]


def flags_of(*specs: type, without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each field of these specs. They arrive in its `**flags`."""

    def decorate(command: Any) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        offered = [f for spec in specs for f in flag_fields(spec) if f.name not in without]
        shared = [each for each in own if each.name in ("seed", "as_json")]
        parameters = [
            each.replace(kind=each.KEYWORD_ONLY)
            for each in (*(p for p in own if p not in shared), *map(_parameter, offered), *shared)
        ]
        command.__signature__ = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


def _parameter(field: Field) -> inspect.Parameter:
    typed, text = field.metadata["typed"], field.metadata["help"].format(default=field.default)
    declared = option(f"--{field.name.replace('_', '-')}", field.metadata["metavar"], text)
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if typed is bool else None,
        annotation=Annotated[typed if typed is bool else typed | None, declared],
    )


def keywords(arguments: dict[str, Any], *unused: str) -> dict[str, Any]:
    """What the user typed, as the keywords of the command's function, which have the same names."""
    typed = {name: value for name, value in arguments.get("flags", {}).items() if value is not None}
    if "pairs" in typed:
        typed["pairs"] = _pair_sources(typed["pairs"])
    own = arguments.keys() - {"flags", "as_json", *unused}
    return {name: arguments[name] for name in own} | typed


def _pair_sources(given: list[str]) -> str | tuple[str, ...] | None:
    """One source of pairs, or the two sides."""
    if not given:
        return None
    if len(given) == 1 and "," in given[0] and not os.path.exists(given[0]):  # noqa: PTH110
        given = given[0].split(",")
    if len(given) > 2:
        raise UnshortcutError(f"--pairs takes one source or two sides, not {len(given)}.")
    return given[0] if len(given) == 1 else tuple(given)
