"""Declaring an option once, as both a command-line flag and a Python keyword.

A *spec* is a frozen dataclass whose fields are flags, or other specs.
"""

from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from numbers import Real
from typing import Any, TypeVar

Spec = TypeVar("Spec")


@dataclass(frozen=True)
class Flag:
    """How the command line offers an option."""

    metavar: str | None
    help: str
    typed: Any = str  # what the command line parses it as; None keeps it to Python
    short: str | None = None
    default: Any = None  # where the command line's differs from Python's; `...` makes it required


def flag(default: Any, metavar: str | None, help: str, *, typed: Any = str) -> Any:
    """A field of a spec. `help` may quote its `{default}`."""
    declared = Flag(metavar, help.format(default=default), typed)
    return field(default=default, metadata={"flag": declared})


def switch(help: str) -> Any:
    return flag(False, None, help, typed=bool)


def flag_name(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def flag_fields(spec: Any) -> list[Field]:
    """All the flags of a spec or its type, those of the specs within it included."""
    return [
        inner
        for each in fields(spec)
        for inner in (flag_fields(each.type) if is_dataclass(each.type) else [each])
        if inner.metadata
    ]


def changed_flags(spec: Any) -> dict[str, Any]:
    """The flags of a spec that are not at their defaults, by keyword."""
    changed: dict[str, Any] = {}
    for each in fields(spec):
        value = getattr(spec, each.name)
        is_default = value is None or (
            isinstance(value, str | Real | tuple) and value == each.default
        )
        if is_dataclass(each.type):
            changed |= changed_flags(value)
        elif each.metadata and not is_default:
            changed[each.name] = value
    return changed


def with_flags(spec: Spec, **keywords: Any) -> Spec:
    """A copy in which these flags are set, at whatever depth. Other keywords are passed over."""
    changes = {}
    for each in fields(spec):  # type: ignore[arg-type]
        if is_dataclass(each.type):
            changes[each.name] = with_flags(getattr(spec, each.name), **keywords)
        elif each.metadata and each.name in keywords:
            changes[each.name] = keywords[each.name]
    return replace(spec, **changes)  # type: ignore[type-var]


def listed(given: Any) -> list[Any]:
    """The items of a flag. Only a flag that stands once is split, so a name may hold a comma."""
    items = [] if given is None else [given] if isinstance(given, str) else list(given)
    if len(items) == 1 and isinstance(items[0], str):
        return [item.strip() for item in items[0].split(",")]
    return items
