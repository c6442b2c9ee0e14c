"""The `unshortcut` command line, made from the functions of the commands."""

import ast
import inspect
import os
import sys
from collections.abc import Callable, Collection
from importlib.resources import files
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import unshortcut
from unshortcut.commands.help import by_topic
from unshortcut.commands.terminal import reporting
from unshortcut.core.flags import Flag, flag_name
from unshortcut.utils.cluster import is_main_process
from unshortcut.utils.errors import UnshortcutError

COMMANDS = ("demo", "audit", "fit", "repair", "evaluate", "predict", "compare", "embed", "export")
_JSON = Flag(None, "Print the result as JSON, and all else to stderr.", bool)
_IDLE_SEED = Flag("N", "Has no effect here.", int)


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # whichever library imports ONNX Runtime first
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # see `import_patiently`
    make_app(sys.argv[1:3])(prog_name="unshortcut")


def make_app(wanted: Collection[str] = COMMANDS) -> typer.Typer:
    """Only the wanted commands are imported, so that --help and --version need no numpy."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name in COMMANDS:
        summary = summary_of(name)
        run = _runner(getattr(unshortcut, name)) if name in wanted else lambda: None
        app.command(name, cls=_Command, help=summary, short_help=summary)(run)
    return app


def summary_of(name: str) -> str | None:
    return ast.get_docstring(ast.parse((files(__package__) / f"{name}.py").read_bytes()))


def flags_of(function: Any) -> tuple[dict[str, Flag], dict[str, Flag]]:
    """A command's arguments and its options, as the command line has them."""
    declared, own = function.command.flags, inspect.signature(function).parameters
    flags = {**declared, "seed": declared.get("seed", _IDLE_SEED), "json": _JSON}
    positional = [name for name in own if own[name].kind != own[name].KEYWORD_ONLY]
    arguments = {name: flags[name] for name in positional if not flags[name].short}
    options = {name: each for name, each in flags.items() if each.typed and name not in arguments}
    return arguments, options


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        function = getattr(unshortcut, str(self.name))
        arguments, options = flags_of(function)
        records = {each.name: each.get_help_record(ctx) for each in self.params}
        records["help"] = ("-h, --help", "Show this message and exit.")
        topics = by_topic([*options, "help"], function.command.most_used)
        for title, names in {"Arguments": [*arguments], **topics}.items():
            with formatter.section(title):
                formatter.write_dl([records[name] for name in names])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Read `DATA --pairs A B` as `DATA --pairs A --pairs B`."""
        if "--pairs" in args and not args[0].startswith("-"):
            second = args.index("--pairs") + 2
            if second < len(args) and not args[second].startswith("-"):
                args.insert(second, "--pairs")
        return super().parse_args(ctx, args)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"unshortcut {unshortcut.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Show the shortcut that a classifier leans on, remove it, and prove what changed."""


def _runner(function: Any) -> Callable[..., None]:
    """A function whose signature Typer reads, and which runs the command with what was typed."""
    command, own = function.command, inspect.signature(function).parameters
    arguments, options = flags_of(function)

    def run(**typed: Any) -> None:
        given = {name: value for name, value in typed.items() if name in own and value is not None}
        output, as_json = given.get("output"), typed["json"]
        with reporting(stdout_is_data=as_json or (command.prints_data and output is None)):
            if "pairs" in given:
                given["pairs"] = _pair_sources(given["pairs"])
            result = function(**given)
            if is_main_process():
                command.show(result, output, as_json)

    parameters = [_parameter(name, each, own[name]) for name, each in arguments.items()]
    parameters += [_parameter(name, each) for name, each in options.items()]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _parameter(
    name: str, declared: Flag, argument: inspect.Parameter | None = None
) -> inspect.Parameter:
    about: dict[str, Any] = {"metavar": declared.metavar, "help": declared.help}
    default = False if declared.typed is bool else declared.default
    if argument is not None:
        parser, default = typer.Argument(**about), argument.default
    else:
        names = filter(None, [declared.short, flag_name(name)])
        parser = typer.Option(*names, **about, show_default=False)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if default is ... else default,
        annotation=Annotated[declared.typed, parser],
    )


def _pair_sources(given: list[str]) -> str | tuple[str, ...]:
    """One source of pairs, or the two sides."""
    if len(given) == 1 and "," in given[0] and not os.path.exists(given[0]):  # noqa: PTH110
        given = given[0].split(",")
    if len(given) > 2:
        raise UnshortcutError(f"--pairs takes one source or two sides, not {len(given)}.")
    return given[0] if len(given) == 1 else tuple(given)
