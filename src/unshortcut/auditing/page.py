"""The audit as one HTML page that needs no network and runs no script."""

import base64
import io
import math
from typing import Any

import jinja2
from PIL import Image

from unshortcut._text import percent
from unshortcut.auditing.report import Report

_LONGEST_TEXT = 600


def render_page(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("unshortcut.auditing"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "picture": _picture,
        "short": _short,
        "count": "{:,}".format,
    }
    environment.tests["picture"] = lambda value: isinstance(value, Image.Image)
    page = environment.get_template("audit.html")
    return page.render(findings=report.findings, **vars(report.verdict), **vars(report.overview))


def _picture(image: Image.Image) -> str:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def _short(value: Any, most: int = _LONGEST_TEXT) -> str:
    """Any cell as text of a bounded length, so that the page stays small."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    text = f"{value:.5g}" if isinstance(value, float) else str(value)
    return text if len(text) <= most else f"{text[: most - 1]}…"
