"""What `audit` returns."""

from collections.abc import Sequence

import pandas as pd

from unshortcut.auditing.page import render_page
from unshortcut.auditing.report import Report
from unshortcut.pages.result import PageResult


class Audit(PageResult):
    """The findings as a dict. It prints as the summary, and shows as the page in a notebook.

    Attributes
    ----------
    scores : DataFrame
        For each training row: its held-out `margin` under the strongest feature,
        whether it is `flagged` as contradicting that, FSR's `weight`, and its `influence`.
    html : str
        The page.
    """

    def __init__(self, report: Report, scores: pd.DataFrame, inputs: Sequence[object]) -> None:
        super().__init__(report.json(), report.summary(), render_page(report), inputs)
        self.scores = scores
