"""Whole pages as sections of one page."""

import re

from markupsafe import Markup

MOST_SECTIONS = 20


def as_section(page: str, number: int) -> Markup:
    """The body of a page that `render` made, with ids that no other section has."""
    body = page.partition("<body>")[2].rpartition("</body>")[0]
    # Users' text has had its quotes escaped, so only attributes match.
    return Markup(re.sub(r' (id|popovertarget)="', rf' \1="label{number}-', body))
