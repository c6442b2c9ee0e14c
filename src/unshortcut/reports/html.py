"""Filling a template, to give one HTML file that needs no network and runs no script."""

import base64
import io
import itertools
import math
import os
import re
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from PIL import Image

from unshortcut import __version__
from unshortcut.utils.errors import printable
from unshortcut.utils.formatting import number, percent, points

_LONGEST_TEXT = 600
_PATH_START = re.compile(r"(?<![\w.~/\\+-])(/|[A-Za-z]:[/\\])(?=[^/\s])")
_PATH_STEP = re.compile(r"[/\\](?=[^\s'\"])")
_BYTES_PER_PICTURE = 12_000  # a page of 300 pictures stays under 5 MB, and so can be mailed
MOST_SECTIONS = 20  # of a page


def render(template: str, prefix: str = "", **values: Any) -> Markup:
    """Fill one of the templates.

    `prefix` starts its ids, so that several can be sections of one page.
    """
    filled = _environment().get_template(template)
    stamp = f"unshortcut {__version__}, {date.today().isoformat()}"
    return Markup(filled.render(values, stamp=stamp, prefix=prefix, ids=itertools.count()))


def as_page(title: str, body: Markup) -> str:
    return str(render("page.html", title=title, body=body))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: _without_folders(value) if type(value) is str else value,
    )
    environment.filters |= {
        "percent": percent,
        "number": number,
        "points": points,
        "picture": _picture,
        "short": _short,
        "without_folders": _without_folders,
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
    text = f"{value:.5g}" if isinstance(value, float) else _without_folders(str(value))
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")


def _without_folders(text: str) -> str:
    """With each absolute path cut down to its name, or to its way from the working folder.

    A page is passed around, and a folder's name may be a person's or a secret project's.
    """
    for start in reversed([found.start() for found in _PATH_START.finditer(text)]):
        end = start
        for step in _PATH_STEP.finditer(text, start):
            if not os.path.isdir(text[start : step.end()]):  # noqa: PTH112  (it takes any text)
                break
            end = step.end()
        folder, here = Path(text[start:end]), Path.cwd()
        if len(folder.parts) > 1:
            is_below = here.parent != here and folder.is_relative_to(here)
            way = (
                "".join(part + os.sep for part in folder.relative_to(here).parts)
                if is_below
                else ""
            )
            text = text[:start] + way + text[end:]
    return text
