"""The manual's examples run, its links lead somewhere, and its output and reference are today's."""

import doctest
import importlib
import inspect
import re
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import unshortcut
from scripts.write_reference import reference
from tests.problems import flags_by_command, run
from tests.samples import write_samples

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "benchmarks/README.md", *sorted(ROOT.glob("docs/*.md"))]
FLAGS = flags_by_command()
# The examples use the real default encoder, and an audit or an edit shows it many pictures.
N_PAIRS = 8
FOR_SPEED = {"fit": ["--n-pairs", N_PAIRS], "audit": ["--n-pairs", N_PAIRS, "--image-size", 42]}
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def blocks(page):
    return re.findall(
        r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(block):
    lines = [line.removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines()]
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("unshortcut ")
    ]


@every_page
def test_examples_run(page, tmp_path, monkeypatch):
    for _, block in blocks(page):
        for name, *arguments in commands(block):
            assert {word for word in arguments if re.match(r"--?[a-z]", word)} <= FLAGS[name]
    runnable = [
        (language, block) for language, block in blocks(page) if language in ("python", "sh")
    ]
    if not runnable:
        return
    for module in ("timm", "transformers", "onnxruntime"):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    write_samples(tmp_path)
    names = {"unshortcut": unshortcut}
    for language, block in runnable:
        if language == "python":
            with monkeypatch.context() as patch:
                if "ignore=" in block:
                    patch.setattr(unshortcut, "fit", partial(unshortcut.fit, n_pairs=N_PAIRS))
                exec(compile(block, str(page), "exec"), names)
        for arguments in commands(block):
            run(*arguments, *FOR_SPEED.get(arguments[0], []) * ("photos/" in arguments))


def is_shown_as(line, printed):
    """Figures may differ in their last digits, as they do between processors."""
    figure = r"\d[\d,]*(?:\.\d+)?"

    def words(text):
        return re.sub(f"{figure}|█+|-{{3,}}", "", text).split()

    def is_close(shown, real):
        places = len(shown.partition(".")[2])
        gap = abs(float(shown.replace(",", "")) - float(real.replace(",", "")))
        return gap <= (max(0.01, 10 ** (1 - places)) if places else 1)

    pairs = zip(re.findall(figure, line), re.findall(figure, printed), strict=True)
    return words(line) == words(printed) and all(is_close(*pair) for pair in pairs)


def test_the_tutorial_shows_what_its_commands_print(tmp_path, monkeypatch):
    told = run("demo", tmp_path / "tutorial", "-o", tmp_path / "demo.html").stdout
    assert "Shortcut found" in (tmp_path / "demo.html").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path / "tutorial")
    shown = [
        block for language, block in blocks(ROOT / "docs/tutorial.md") if language == "console"
    ]
    steps = re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n|\n)*)", "".join(shown))
    assert len(steps) > 4 and sum(f"$ {line}" in told for line, _ in steps) == 3
    for line, output in steps:
        program, *arguments = shlex.split(line)
        printed = (
            Path(arguments[-1]).read_text(encoding="utf-8")
            if program == "head"
            else run(*arguments).stdout
        )
        rest = iter(printed.splitlines())
        for each in output.splitlines():
            assert each == "..." or any(is_shown_as(each, real) for real in rest), printed


@every_page
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_is_that_of_the_code_and_names_every_flag():
    written = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert written == reference(), "run scripts/write_reference.py"
    assert set().union(*FLAGS.values()) - {"data", "model", "folder"} == set(
        re.findall(r"`(-[\w-]+)", written.partition("## demo")[2].partition("## Python")[0])
    )


@pytest.mark.parametrize("name", [*unshortcut.__all__, "datasets"])
def test_docstring_examples_run(name):
    thing = getattr(unshortcut, name)
    module = thing if inspect.ismodule(thing) else importlib.import_module(thing.__module__)
    assert thing.__doc__
    for example in doctest.DocTestFinder().find(thing, name, module, extraglobs={"np": np}):
        assert doctest.DocTestRunner().run(example).failed == 0
