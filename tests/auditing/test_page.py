"""The audit page in a real browser."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unshortcut
from tests.problems import mean_pixels, shortcut_table

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
ATTACK = '<script>document.title="taken"</script><img src="missing.png">'


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    with api.sync_playwright() as playwright:
        if not (path or Path(playwright.chromium.executable_path).exists() or os.environ.get("CI")):
            pytest.skip("needs Chromium: install it, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    unshortcut.demo(output=folder / "images.html")
    table = (
        shortcut_table()
        .replace({"yes": ATTACK, "north": ATTACK + "x" * 300})
        .rename(columns={"x0": ATTACK})
    )
    model = unshortcut.fit(table, attribute="site", method="fsr")
    unshortcut.audit(table, model=model, new=table[:50], output=folder / "table.html")
    texts = pd.DataFrame(
        {
            "text": [f"{ATTACK} {'good' if i % 2 else 'bad'} text number {i}" for i in range(60)],
            "label": np.arange(60) % 2,
        }
    )
    findings = unshortcut.audit(
        texts,
        encoder=lambda texts: np.array([["good" in t, len(t)] for t in texts], float),
        swap=[["good", "bad"]],
    )
    findings.save(folder / "text.html")
    (folder / "notebook.html").write_text(findings._repr_html_())
    return folder


def luminance(colour):
    channels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    return np.where(channels < 0.04, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


@pytest.mark.parametrize("name", ["images", "table", "text"])
@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_the_page_is_self_contained_quiet_and_readable(browser, pages, name, width, scheme):
    page, requests, complaints = (
        browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme),
        [],
        [],
    )
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(address := (pages / f"{name}.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [address] and not complaints
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert (page.locator("img").count() > 20) == (name == "images")
    assert page.locator("header pre").inner_text().startswith("unshortcut fit")
    paper = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (paper < 0.05) == (scheme == "dark")
    for colour in set(
        page.evaluate(
            "[...document.querySelectorAll('body *')].map(e => getComputedStyle(e).color)"
        )
    ):
        darker, lighter = sorted([luminance(colour), paper])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5
    assert page.title() == "unshortcut audit" and not page.locator("script").count()
    assert ("<script>" in page.inner_text("body")) == (name != "images")
    page.close()


def test_a_notebook_shows_the_page(browser, pages):
    page = browser.new_page()
    page.goto((pages / "notebook.html").as_uri())
    assert "Shortcut found" in page.frame_locator("iframe").locator("h1").inner_text()


def test_the_page_stays_small_with_many_classes_and_pictures_that_do_not_compress(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(600):
        folder = tmp_path / f"domain{index % 7}" / f"class{index % 40}"
        folder.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(200, size=(112, 112, 3)) + (np.arange(112) % 40 == index % 40)[
            :, None
        ] * 55 * (index % 3 > 0)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{index}.bmp")
    findings = unshortcut.audit(
        tmp_path,
        encoder=mean_pixels,
        ignore="color,noise,blur,jpeg,lighting",
        n_pairs=10,
        new=tmp_path,
    )
    assert findings.html.count("<img") > 150 and len(findings.html.encode()) < 5e6
