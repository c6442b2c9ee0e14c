"""The audits of several labels, joined into one report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from markupsafe import Markup

from unshortcut.auditing.findings import Untested, as_json
from unshortcut.auditing.ranking import precedence
from unshortcut.auditing.report import Report
from unshortcut.auditing.splits import RANDOM_ROWS
from unshortcut.core.dataset import TRAIN, Dataset
from unshortcut.core.folds import N_FOLDS
from unshortcut.core.recipe import Recipe
from unshortcut.reports.html import MOST_SECTIONS, render
from unshortcut.utils.errors import listing
from unshortcut.utils.formatting import table

_FEWEST_ROWS = N_FOLDS
TOO_RARE = f"A label needs {_FEWEST_ROWS} training rows that have it, and as many that do not."


def auditable_labels(rows: Dataset) -> dict[int, str]:
    y = rows.y[rows.within(TRAIN)]
    fewest = np.minimum((y == 0).sum(axis=0), (y == 1).sum(axis=0))
    return {
        at: name for at, name in enumerate(rows.schema.label_names) if fewest[at] >= _FEWEST_ROWS
    }


class LabelsReport:
    """The audits of all labels, with their leads merged."""

    def __init__(
        self, reports: Mapping[str, Report], skipped: Sequence[str], data: list[str]
    ) -> None:
        self.reports, self.data = reports, data
        leads = [(label, lead) for label in reports for lead in reports[label].leads]
        self.leads = sorted(leads, key=lambda each: precedence(each[1]))
        self.order = list(dict.fromkeys([*(label for label, _ in self.leads), *reports]))
        self.main = reports[
            next((label for label in self.order if reports[label].helps), self.order[0])
        ]
        # A column that leaks one label is not known in use, whichever label has the first lead.
        leaks = [lead for _, lead in self.leads if lead.kind == "leak" and lead.command]
        self.advised = self.main.advised
        if self.advised and leaks:
            dropped = Recipe.of(drop=[name for lead in leaks for name in lead.columns])
            self.advised = replace(self.advised, recipe=self.advised.recipe | dropped)
            self.main = replace(self.main, command=self.advised.line())
        self.not_tested = [(label, Untested(f"the label {label}", TOO_RARE)) for label in skipped]
        self.not_tested += [
            (label, each) for label in reports for each in reports[label].not_tested
        ]
        self.affected = [label for label in self.order if reports[label].shortcuts]
        label, first = self.order[0], reports[self.order[0]]
        self.headline, self.detail = f"For {label}: {first.headline}", first.detail
        if self.affected:
            count = f"{len(self.affected):,} of {len(reports):,} labels"
            self.headline = f"Shortcut found for {listing(self.affected, 5)} ({count})."
            self.detail = f"For {label}, {first.cause}"

    def _table(self) -> tuple[list[str], list[list[str]]]:
        show = self.main.scoring.show
        rows = [
            [
                label,
                each.leads[0].what if each.leads else "",
                show(each.splits[0].score),
                show(each.expected),
            ]
            for label, each in ((label, self.reports[label]) for label in self.order)
        ]
        return ["label", "first finding", RANDOM_ROWS, "expected"], rows

    def _untested_lines(self) -> list[str]:
        return list(
            dict.fromkeys(f"Not tested: {each.what}. {each.why}" for _, each in self.not_tested)
        )

    def json(self) -> dict[str, Any]:
        by_label = {label: report.json() for label, report in self.reports.items()}
        main, reports = self.main.json(), self.reports.values()
        shared = (
            "metric",
            "kind",
            "features",
            "split",
            "date",
            "version",
            "command",
            "command_note",
        )
        return {key: main[key] for key in shared} | {
            "shortcut_found": bool(self.affected),
            "verdict": f"{self.headline} {self.detail}",
            "expected": np.mean([each.expected for each in reports]),
            "leads": [as_json(lead) | {"label": label} for label, lead in self.leads],
            "rows_examined": max(each.rows_examined for each in reports),
            "rows_available": max(each.rows_available for each in reports),
            "tested": list(dict.fromkeys(what for each in reports for what in each.tested)),
            "not_tested": [as_json(each) | {"label": label} for label, each in self.not_tested],
            "data": self.data,
            "labels": by_label,
        }

    def summary(self) -> str:
        paragraphs = [
            [self.headline, self.detail, *(lead.evidence for _, lead in self.leads[:1])],
            [table(*self._table(), left=2)],
            self._untested_lines(),
            self.main.next_step(),
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def body(self) -> Markup:
        return render(
            "labels.html",
            title="Audit",
            mood=self.leads[0][1].level if self.leads else "",
            headline=self.headline,
            lines=[self.detail, *self._untested_lines(), f"Next: {self.main.command_note}"],
            command=self.main.command,
            tables={"What was found for each label": (*self._table(), 2)},
            sections={
                label: self.reports[label].body(f"label{at}-")
                for at, label in enumerate(self.order[:MOST_SECTIONS])
            },
            n_labels=len(self.reports),
            about={},
            no_excerpts=False,
        )
