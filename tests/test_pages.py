"""The audit's page and the evaluation's, in a real browser."""

import os
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unshortcut
from tests.problems import coarse_pixels, shortcut_table, tinted_digits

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
    images, y = tinted_digits(400)
    unshortcut.audit(
        pd.DataFrame({"image": map(Image.fromarray, images), "label": y}),
        encoder=coarse_pixels,
        ignore="color,noise",
        output=folder / "images.html",
    )
    table = (
        shortcut_table()
        .replace({"yes": ATTACK, "north": ATTACK + "x" * 300})
        .rename(columns={"x0": ATTACK})
    )
    model = unshortcut.fit(table, attribute="site", method="fsr")
    unshortcut.audit(table, model=model, new=table[:50], output=folder / "table.html")
    theirs = (table["x1"] > 1).map({True: ATTACK, False: "no"})
    unshortcut.evaluate(model, table, predictions=theirs, output=folder / "evaluation.html")
    numbers = table.assign(label=table["x1"] + table["x2"] + np.arange(len(table)) % 3)
    model = unshortcut.fit(numbers, task="regression", attribute="site")
    unshortcut.evaluate(model, numbers, output=folder / "regression.html")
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
    for index, (image, label) in enumerate(zip(*tinted_digits(120), strict=True)):
        (folder / "digits" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / "digits" / str(label) / f"{index}.png")
    pictured = unshortcut.audit(
        folder / "digits", encoder=coarse_pixels, ignore="color", n_pairs=60
    )
    (folder / "notebook.html").write_text(pictured._repr_html_(), encoding="utf-8")
    return folder


def luminance(colour):
    channels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    return np.where(channels < 0.04, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


@pytest.mark.parametrize("name", ["images", "table", "text", "evaluation", "regression"])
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
    is_audit = name in ("images", "table", "text")
    if is_audit:
        assert page.locator("pre").first.inner_text().startswith("unshortcut fit")
    else:
        assert page.locator("svg").first.bounding_box()["width"] > 250
    paper = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (paper < 0.05) == (scheme == "dark")
    for colour in set(
        page.evaluate(
            "[...document.querySelectorAll('body *')].map(e => getComputedStyle(e).color)"
        )
    ):
        darker, lighter = sorted([luminance(colour), paper])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5
    assert page.title() == f"unshortcut {'audit' if is_audit else 'evaluation'}"
    assert not page.locator("script").count()
    assert ("<script>" in page.inner_text("body")) == (name != "images")
    page.close()


def test_paper_is_white_in_dark_mode_too(browser, pages):
    page = browser.new_page(color_scheme="dark")
    page.goto((pages / "evaluation.html").as_uri())
    page.emulate_media(media="print")
    assert luminance(page.evaluate("getComputedStyle(document.body).backgroundColor")) > 0.99


def test_a_picture_enlarges_by_mouse_and_by_keyboard_even_in_a_notebook(browser, pages):
    window = browser.new_page(viewport={"width": 400, "height": 700})
    window.goto((pages / "notebook.html").as_uri())
    page = window.frame_locator("iframe")
    assert "shortcut" in page.locator("h1").inner_text().lower()
    picture = page.locator("img").first

    def is_large():
        return picture.bounding_box()["height"] > 600

    steps = [picture.click, picture.click]
    steps += [partial(window.keyboard.press, key) for key in ("Enter", "Escape", "Space", "Enter")]
    for step in steps:
        before = is_large()
        step()
        assert is_large() != before
    window.keyboard.press("Tab")
    window.keyboard.press("Enter")
    assert not is_large() and page.locator("img").nth(1).bounding_box()["height"] > 600


@pytest.mark.parametrize("width", [380, 1100])
def test_the_audit_opens_with_the_ladder_and_gives_each_finding_a_plot(browser, width):
    table = shortcut_table(1800).assign(billed=lambda rows: 9 * (rows["label"] == "yes"))
    found = unshortcut.audit(table, attribute="site")
    page = browser.new_page(viewport={"width": width, "height": 900})
    page.set_content(found.html)
    bars = [bar.bounding_box() for bar in page.locator("#ladder .bar > b").all()]
    scores = [*(row["score"] for row in found.splits), found.chance]
    assert [bar["width"] / bars[0]["width"] for bar in bars] == pytest.approx(
        np.divide(scores, scores[0]), abs=0.01
    )
    assert (
        bars[-1]["y"] < 900
        and f"{found.expected:.0%}" in page.locator("#ladder b.expected").inner_text()
    )
    cards = page.locator("article").all()
    assert len(cards) == len(found.leads) > 1 and found.command in page.inner_text("header")
    for card, lead in zip(cards, found.leads, strict=True):
        assert all(lead[key] in card.inner_text() for key in ("evidence", "advice"))
        edges = [bar.bounding_box() for bar in card.locator(".plot .share").all()]
        assert edges and all(edge["x"] + edge["width"] <= width for edge in edges)


def test_an_audit_with_no_shortcut_shows_all_three_measures_and_what_it_did_not_test(browser):
    X = np.random.default_rng(0).normal(size=(200, 4))
    found, page = unshortcut.audit({"X": X, "y": X.sum(axis=1) > 0}), browser.new_page()
    page.set_content(found.html)
    assert not found.shortcut_found and all(found[key] for key in ("splits", "blind", "rests_on"))
    assert all(
        line in page.inner_text("body")
        for line in (*found.tested, *(s["why"] for s in found.not_tested))
    )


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
        encoder=coarse_pixels,
        no_words=True,
        new=tmp_path,
    )
    assert findings.html.count("<img") > 20 and len(findings.html.encode()) < 5e6
