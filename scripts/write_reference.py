"""Write docs/reference.md from the commands' flags and the public names' docstrings."""

import inspect
import re
from collections import Counter, defaultdict
from pathlib import Path

import unshortcut
from unshortcut.commands.app import COMMANDS, flags_of, summary_of
from unshortcut.commands.help import OWN, by_topic
from unshortcut.core.flags import flag_name

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
OPENING = """# Reference

This page is written from the code by `scripts/write_reference.py`. `unshortcut COMMAND --help` and
`help(NAME)` say the same. [Inputs](inputs.md) has what `DATA` may be, and [Formats](formats.md)
what comes out."""
PYTHON = """## Python

These names are public, and a program that uses them keeps working. All others are private.
Each command is a function, whose keywords are its flags with `_` for `-`. The estimators also have
scikit-learn's usual methods."""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    lines = [" | ".join(cell.replace("|", "\\|") for cell in line) for line in lines]
    return "\n".join(f"| {line} |" for line in lines)


def typed(name, flag):
    long = " ".join(filter(None, [flag_name(name), flag.metavar]))
    return code(filter(None, [flag.short, long]))


def taken_by(names):
    others = [name for name in COMMANDS if name not in names]
    if not others:
        return "all"
    return f"all but {', '.join(others)}" if len(others) + 2 < len(names) else ", ".join(names)


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def first_line(thing):
    return inspect.getdoc(thing).partition("\n")[0]


def commands():
    """A flag that means the same in several commands stands once, under its topic."""
    options, arguments, uses = {}, {}, defaultdict(Counter)
    for command in COMMANDS:
        arguments[command], options[command] = flags_of(getattr(unshortcut, command))
        for name, flag in options[command].items():
            uses[name][flag] += 1
    topics = {title: names for title, names in by_topic(uses).items() if title != OWN}
    shared = {name: uses[name].most_common(1)[0][0] for names in topics.values() for name in names}
    for command in COMMANDS:
        usage = " ".join([command, *(flag.metavar for flag in arguments[command].values())])
        own = {name: flag for name, flag in options[command].items() if shared.get(name) != flag}
        yield f"## {command}"
        yield f"`unshortcut {usage}`: {summary_of(command)}"
        rows = [[f"`{flag.metavar}`", flag.help] for flag in arguments[command].values()]
        rows += [[typed(name, flag), flag.help] for name, flag in own.items()]
        yield table(["Give", "Meaning"], rows)
    for title, names in topics.items():
        yield f"## Flags: {title.lower()}"
        rows = [
            [
                typed(name, shared[name]),
                shared[name].help,
                taken_by([each for each in COMMANDS if options[each].get(name) == shared[name]]),
            ]
            for name in names
        ]
        yield table(["Flag", "Meaning", "Commands"], rows)


def call(name, function, is_command=False):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    shown = [p.name for p in parameters if p.kind != p.KEYWORD_ONLY]
    keywords = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
    shown += ["..."] if is_command else ["*", *keywords] * bool(keywords)
    return f"`{name}({', '.join(shown)})`"


def estimator(name, kind):
    fitted = re.search(r"(?s)Attributes\n-+\n(.*?)\n\n", inspect.getdoc(kind))
    attributes = re.findall(r"\w+_\b", " ".join(re.findall(r"(?m)^\w[^:\n]*", fitted[1])))
    yield f"### {name}"
    yield first_line(kind)
    methods = [key for key in vars(kind) if key != "fit" and not key.startswith(("_", "set_"))]
    calls = [call(key, getattr(kind, key)) for key in ["fit", *methods] if key.islower()]
    yield "\n".join(
        [
            f"- Parameters: {code(inspect.signature(kind).parameters)}",
            f"- Methods: {', '.join(calls)}",
            f"- Attributes: {code(attributes)}",
        ]
    )


def python():
    public = {name: getattr(unshortcut, name) for name in unshortcut.__all__}
    for module in ("datasets", "deep"):
        home = getattr(unshortcut, module)
        public |= {f"{module}.{name}": getattr(home, name) for name in home.__all__}
    estimators = {name: thing for name, thing in public.items() if hasattr(thing, "get_params")}
    rows = []
    for name, thing in public.items():
        if name in COMMANDS:
            rows.append([call(name, thing, is_command=True), f"[The command](#{name})."])
        elif name not in estimators:
            shown = f"`{name}`" if inspect.isclass(thing) else call(name, thing)
            rows.append([shown, first_line(thing)])
    yield PYTHON
    yield table(["`unshortcut.`", "Is"], rows)
    for name, kind in estimators.items():
        yield from estimator(name, kind)


def reference():
    return "\n\n".join([OPENING, *commands(), *python()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
