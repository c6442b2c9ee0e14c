"""What a command returns to Python: its JSON, with its text and any page."""

import html
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path, PurePath
from typing import Any

from unshortcut.utils.errors import UnshortcutError, printable
from unshortcut.utils.files import PathLike, atomic_write, check_outputs
from unshortcut.utils.formatting import to_json


class Result(dict[str, Any]):
    """The dict that `--json` prints. Its keys are attributes too, and it prints as the command."""

    def __init__(self, content: dict[str, Any], render: Callable[[dict[str, Any]], str]) -> None:
        super().__init__(to_json(content))
        self._render = render

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)

    def __str__(self) -> str:
        return printable(self._render(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class PageResult(Result):
    """A dict that prints as its summary, and shows in a notebook as its page, which is `html`."""

    def __init__(
        self, content: dict[str, Any], summary: str, page: str, inputs: Sequence[object] = ()
    ) -> None:
        """`save` will not write over any of the `inputs` that is a path."""
        super().__init__(content, attrgetter("_summary"))
        self._summary, self.html = summary, page
        self._inputs = [
            Path(path).absolute() for path in inputs if isinstance(path, str | PurePath)
        ]

    def save(self, path: PathLike) -> None:
        """Write the page."""
        check_outputs(path, self._inputs)
        with atomic_write(path) as partial:
            partial.write_text(self.html, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:720px;border:0"
        page = html.escape(self.html)
        return f'<iframe sandbox title="Report" style="{style}" srcdoc="{page}"></iframe>'


def check_page_path(path: PathLike | None) -> None:
    if path is not None and Path(path).suffix.lower() not in ("", ".html", ".htm"):
        raise UnshortcutError(f"The report is an HTML page: end {path} in .html.")
