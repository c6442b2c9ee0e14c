"""The audit as a page."""

from unshortcut.auditing.checks.model import ModelCheck
from unshortcut.auditing.report import Report
from unshortcut.pages.render import render


def render_page(report: Report) -> str:
    """With the user's model, the page is about that, and the plain model comes last."""
    main, model = report.theirs or report, report.by_check.get(ModelCheck)
    covered = {type(finding) for finding in (model, *main.findings)}
    return render(
        __package__,
        "audit.html",
        **vars(main.verdict),
        **vars(main.overview),
        model=model,
        findings=[model, *main.findings] if model else main.findings,
        plain_verdict=report.verdict,
        plain_findings=[finding for finding in report.findings if type(finding) not in covered],
    )
