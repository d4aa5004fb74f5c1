"""The manual's examples run, and its links lead somewhere."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fitsmith.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- not run.*?-->\n+)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SECONDS, TRIALS = re.compile(r"(time_budget=|--time )\d+"), re.compile(r"(--trials )\d+")


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def examples(page):
    """Python blocks, and the commands of a guide or on the example table, with short budgets."""
    for skipped, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        code = TRIALS.sub(r"\g<1>2", SECONDS.sub(r"\g<1>1", code))
        if language == "python" and not skipped:
            yield "python", code
        elif language == "sh" and (page.parent.name == "guides" or "examples/" in code):
            lines = code.replace("\\\n", " ").splitlines()
            yield from (("command", line) for line in lines)


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "python":
        subprocess.run([sys.executable, *arguments], check=True)
        return
    assert program == "fitsmith", line
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 0, line


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "__main__"}
    for kind, code in examples(page):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            run_command(code)


def test_the_digits_script_scores_its_space():
    script = runpy.run_path(str(ROOT / "examples" / "digits.py"))
    study = script["fs"].fmin(script["error_rate"], script["SPACE"], n_trials=2, verbose=False)
    assert study.best_loss < 0.1


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_to_files_and_headings(page):
    text = BLOCK.sub("", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [p for p in PAGES[1:] if f"({p.relative_to(ROOT).as_posix()}" not in readme] == []
