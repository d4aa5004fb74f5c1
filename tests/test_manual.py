"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from fitsmith.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run.*?-->\n+)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
BUDGET = re.compile(r"(time_budget=|--time )\d+")


def examples(page):
    """Python blocks, and commands on the example table. Their budgets are cut to 2 s."""
    for skipped, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        code = BUDGET.sub(r"\g<1>2", code)
        if language == "python" and not skipped:
            yield "python", code
        elif "examples/penguins.csv" in code and not skipped:
            commands = (line for line in code.splitlines() if line.startswith("fitsmith "))
            yield from (("command", line) for line in commands)


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, code in examples(page):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(code, comments=True)[1:])
        assert stop.value.code == 0, code


def test_the_digits_script_scores_its_space():
    script = runpy.run_path(str(ROOT / "examples" / "digits.py"))
    study = script["fs"].fmin(script["error_rate"], script["SPACE"], n_trials=2, verbose=False)
    assert study.best_loss < 0.1


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    text = BLOCK.sub("", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
