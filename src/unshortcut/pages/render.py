"""Filling a template, to give one HTML file that needs no network and runs no script."""

import base64
import io
import itertools
import math
from datetime import date
from functools import cache
from typing import Any

import jinja2
from PIL import Image

from unshortcut import __version__
from unshortcut._errors import printable
from unshortcut._text import number, percent

_LONGEST_TEXT = 600
_BYTES_PER_PICTURE = 12_000  # a page of 300 pictures stays under 5 MB, and so can be mailed


def render(package: str, template: str, **values: Any) -> str:
    """Fill one of a package's templates. It may use those of this package too."""
    page = _environment(package).get_template(template)
    stamp = f"unshortcut {__version__}, {date.today().isoformat()}"
    return page.render(values, stamp=stamp, ids=itertools.count())


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "number": number,
        "picture": _picture,
        "short": _short,
        "count": "{:,}".format,
    }
    environment.tests["picture"] = lambda value: isinstance(value, Image.Image)
    return environment


def _picture(image: Image.Image) -> str:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=80)
    if content.tell() > _BYTES_PER_PICTURE:
        return _picture(image.resize((-(-image.width * 4 // 5), -(-image.height * 4 // 5))))
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def _short(value: Any, most: int = _LONGEST_TEXT) -> str:
    """Any cell as text of a bounded length, so that the page stays small."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    text = f"{value:.5g}" if isinstance(value, float) else str(value)
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")
