"""The audit as a page."""

from unshortcut.auditing.report import Report
from unshortcut.pages.render import render


def render_page(report: Report) -> str:
    values = vars(report.verdict) | vars(report.overview)
    return render(__package__, "audit.html", findings=report.findings, **values)
