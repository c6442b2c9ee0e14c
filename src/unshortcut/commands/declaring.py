"""Declaring a command once: as a Python function, from which its flags are read.

A parameter is `Annotated` with a `Flag`, or else is a spec, whose fields are spread over the
signature as keywords of their own.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, dataclass, is_dataclass, replace
from functools import wraps
from typing import Annotated, Any, TypeVar, get_args

from unshortcut.commands.terminal import show_result
from unshortcut.core.flags import Flag, flag_fields, with_flags
from unshortcut.utils.files import PathLike

Returned = TypeVar("Returned")
Show = Callable[[Any, Any, bool], None]  # prints a result, given its output and whether as JSON

Data = Annotated[Any, Flag("DATA", "A folder of images, a table or an .npz.")]
ModelFile = Annotated[Any, Flag("MODEL", "A file that fit wrote.")]
MovedEncoder = Annotated[
    str | Callable | None,
    Flag("FOLDER", "Where the model's own encoder now is, if not on the hub."),
]
ContactSheet = Annotated[
    PathLike | None, Flag("PNG", "Write examples of the pairs that were made.")
]
NoExcerpts = Annotated[bool, Flag(None, "Quote none of the data's texts and cells.", bool)]


@dataclass(frozen=True)
class Command:
    """What the command line needs to know of a function."""

    flags: Mapping[str, Flag]  # by keyword, in order
    most_used: Sequence[str]  # the flags that its help lists first
    show: Show
    prints_data: bool  # without an output file, its result goes to stdout and all else to stderr


def output_flag(metavar: str, help: str, default: Any = None, typed: Any = str) -> Flag:
    return Flag(metavar, help, typed, "-o", default)


def command(
    *,
    most_used: Sequence[str] = ("output",),
    without: Collection[str] = (),
    helps: Mapping[str, str] | None = None,
    show: Show = show_result,
    prints_data: bool = False,
) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """`without` are the flags of its specs that it lacks, and `helps` reword some of the others."""

    def decorate(function: Callable[..., Returned]) -> Callable[..., Returned]:
        signature, parameters, flags, specs = inspect.signature(function), [], {}, {}
        for name, parameter in signature.parameters.items():
            if not is_dataclass(spec := parameter.annotation):
                annotation, flags[name] = get_args(parameter.annotation)
                parameters.append(parameter.replace(annotation=annotation))
                continue
            specs[name] = (
                parameter.annotation,
                [each for each in flag_fields(spec) if each.name not in without],
            )
            parameters += map(_keyword, specs[name][1])
            flags |= {each.name: each.metadata["flag"] for each in specs[name][1]}
        flags |= {name: replace(flags[name], help=text) for name, text in (helps or {}).items()}
        public = signature.replace(parameters=parameters)

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Returned:
            try:
                public.bind(*arguments, **keywords)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            for name, (spec, offered) in specs.items():
                given = {f.name: keywords.pop(f.name) for f in offered if f.name in keywords}
                keywords[name] = with_flags(spec(), **given)
            return function(*arguments, **keywords)

        declared = Command(flags, most_used, show, prints_data)
        vars(call).update(__signature__=public, command=declared)
        return call

    return decorate


def _keyword(each: Field) -> inspect.Parameter:
    default = None if each.default == () else each.default
    return inspect.Parameter(
        each.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=each.type
    )
