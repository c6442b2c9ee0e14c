"""The audits of several labels, joined into one report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from markupsafe import Markup

from unshortcut.auditing.finding import Untested, as_json
from unshortcut.auditing.report import (
    LISTED_LEADS,
    Report,
    Scores,
    describe_lead,
    render_audit_body,
)
from unshortcut.auditing.verdict import precedence
from unshortcut.reports.html import MOST_SECTIONS, render
from unshortcut.utils.errors import listing


def joined_scores(by_label: Mapping[str, Scores]) -> pd.DataFrame:
    """A line for each training row and label."""
    frames = {label: each() if callable(each) else each for label, each in by_label.items()}
    return pd.concat(frames, names=["of"]).reset_index("of").reset_index(drop=True)


class LabelsReport:
    """The audits of all labels, with their leads merged."""

    def __init__(self, reports: Mapping[str, Report], skipped: list[tuple[str, Untested]]) -> None:
        self.reports = reports
        leads = [(label, lead) for label in reports for lead in reports[label].verdict.leads]
        self.leads = sorted(leads, key=lambda each: precedence(each[1]))
        self.main = reports[
            next((label for label, lead in self.leads if lead.command), next(iter(reports)))
        ]
        self.tested = list(
            dict.fromkeys(t for each in reports.values() for t in each.overview.tested)
        )
        self.not_tested = skipped + [
            (label, each) for label in reports for each in reports[label].overview.not_tested
        ]
        self.affected = {label: None for label, lead in self.leads if lead.level == "shortcut"}
        self.headline, self.detail = self._verdict()

    def _verdict(self) -> tuple[str, str]:
        count, affected = len(self.reports), self.affected
        if not self.leads:
            return f"No shortcut was found among the things tested, for {count:,} labels.", ""
        first = self.reports[label := self.leads[0][0]].verdict
        if not affected:
            return f"For {label}: {first.headline}", first.detail
        found = (
            f"Shortcut found for {listing(affected, 5)} ({len(affected):,} of {count:,} labels)."
        )
        return found, f"For {label}, {first.cause}"

    def _untested_lines(self) -> list[str]:
        lines = (f"Not tested: {each.what}. {each.why}" for _, each in self.not_tested)
        return list(dict.fromkeys(lines))

    def json(self) -> dict[str, Any]:
        by_label = {label: report.json() for label, report in self.reports.items()}
        main, overviews = self.main.json(), [each.overview for each in self.reports.values()]
        shared = ("kind", "features", "split", "date", "version", "command", "command_note")
        return {key: main[key] for key in shared} | {
            "shortcut_found": bool(self.affected),
            "verdict": f"{self.headline} {self.detail}".strip(),
            "leads": [as_json(lead) | {"label": label} for label, lead in self.leads],
            "rows_examined": max(each.rows_examined for each in overviews),
            "rows_available": max(each.rows_available for each in overviews),
            "tested": self.tested,
            "not_tested": [as_json(each) | {"label": label} for label, each in self.not_tested],
            "labels": by_label,
        }

    def summary(self) -> str:
        advice, leads = self.main.verdict, enumerate(self.leads[:LISTED_LEADS], 1)
        held_out = (
            f"  {label}: {one.overview.performance}." for label, one in self.reports.items()
        )
        paragraphs = [
            [f"{self.headline} {self.detail}".strip()],
            *(
                describe_lead(lead, f"{place}. For {label}, the model", advice.command)
                for place, (label, lead) in leads
            ),
            ["Plain model, held out:", *held_out, self.main.overview.split],
            [f"Tested: {'; '.join(self.tested)}.", *self._untested_lines()],
            ["Next:", f"  {advice.command}", advice.command_note],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs)

    def body(self) -> Markup:
        order = list(dict.fromkeys([*(label for label, _ in self.leads), *self.reports]))
        headlines = [[label, self.reports[label].verdict.headline] for label in order]
        return render(
            "labels.html",
            title="Audit",
            mood=self.leads[0][1].level if self.leads else "",
            headline=self.headline,
            lines=[self.detail, *self._untested_lines(), f"Next: {self.main.verdict.command_note}"],
            command=self.main.verdict.command,
            tables={"What was found for each label": (["label", "finding"], headlines, 2)},
            sections={
                label: render_audit_body(self.reports[label], f"label{at}-")
                for at, label in enumerate(order[:MOST_SECTIONS])
            },
            n_labels=len(self.reports),
            about={},
            no_excerpts=False,
        )
