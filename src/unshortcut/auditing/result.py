"""What `audit` returns."""

import html
from operator import attrgetter

from unshortcut._files import PathLike, atomic_write
from unshortcut._result import Result
from unshortcut.auditing.page import render_page
from unshortcut.auditing.report import Report


class Audit(Result):
    """The findings as a dict. It prints as the summary, and shows as the page in a notebook.

    Attributes
    ----------
    scores : DataFrame
        For each training row: its held-out `margin` under the strongest feature,
        whether it is `flagged` as contradicting that, FSR's `weight`, and its `influence`.
    html : str
        The page.
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report.json(), attrgetter("_summary"))
        self._summary = report.summary()
        self.scores, self.html = report.row_scores, render_page(report)

    def save(self, path: PathLike) -> None:
        """Write the page."""
        with atomic_write(path) as partial:
            partial.write_text(self.html, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:720px;border:0"
        page = html.escape(self.html)
        return f'<iframe sandbox title="Audit" style="{style}" srcdoc="{page}"></iframe>'
