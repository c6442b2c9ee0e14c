"""A schema as JSON, for the model's card."""

from dataclasses import asdict
from typing import Any

from unshortcut._errors import UnshortcutError
from unshortcut.data.dataset import Schema
from unshortcut.specs import Roles


def schema_to_json(schema: Schema) -> dict[str, Any]:
    return _retyped(asdict(schema), tuple, list)


def schema_from_json(stored: dict[str, Any]) -> Schema:
    try:
        fields = _retyped(stored, list, tuple)
        fields["roles"] = Roles(**fields["roles"])
        return Schema(**fields)
    except (AttributeError, KeyError, TypeError) as error:
        raise UnshortcutError(
            f"The model's description of its data cannot be read ({error}). "
            "Upgrade unshortcut, or fit the model again."
        ) from error


def _retyped(fields: dict[str, Any], old: type, new: type) -> dict[str, Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return _retyped(value, old, new)
        return new(value) if isinstance(value, old) else value

    return {name: convert(value) for name, value in fields.items()}
