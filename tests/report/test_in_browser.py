import numpy as np
import pandas as pd
import pytest

import fitsmith as fs

MARKUP = [
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(2)</script>",
    "<a href='//x'>b</a><br>&amp;",
    "$x^2$ %{x} {{7*7}}",
    "2024-01-01",
    '"><!--<script>',
]
INJECTED = "img, a[href*=x], svg a, svg .math-group, svg tspan.line + tspan.line:not(.hoverlayer *)"


def panel(page, title):
    return page.get_by_role("figure", name=title, exact=True)


def column(table, number):
    return table.locator(f"tbody tr:visible td:nth-child({number})").all_text_contents()


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def point_at(page, target):
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.locator(".hovertext").wait_for()
    return page.locator(".hovertext").text_content()


def drag_axis(page, place, top, bottom):
    """Between two shares of the axis's length, from its top."""
    axis = page.locator(".axis").nth(place).locator("line").first
    page.locator(".stage").scroll_into_view_if_needed()
    box = axis.evaluate("line => line.getBoundingClientRect().toJSON()")
    page.mouse.move(box["x"], box["y"] + top * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"], box["y"] + bottom * box["height"])
    page.mouse.up()


def test_a_models_page_draws_and_its_controls_work(visit, species, tmp_path):
    page = visit(species.report(tmp_path / "report.html"))
    roc, board = panel(page, "ROC curve"), panel(page, "Leaderboard")
    assert roc.locator(".scatterlayer .trace").count() == 4
    roc.locator(".legendtoggle").first.click()
    roc.locator(".scatterlayer .trace").nth(3).wait_for(state="detached")
    buttons = roc.locator(".modebar-btn").evaluate_all("all => all.map(b => b.dataset.title)")
    assert buttons[1:] == ["Zoom", "Pan", "Reset axes"]  # and nothing that uploads
    with page.expect_download() as download:
        roc.locator(".modebar-btn").first.click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")
    best_first = list(species.leaderboard()["model"])
    assert column(board, 1) == best_first
    for _ in range(2):
        board.get_by_role("button", name="log_loss").click()
    assert column(board, 1) == best_first[::-1]
    page.get_by_role("link", name="Predictions").click()
    assert abs(page.locator("#predictions").bounding_box()["y"]) < 2


def test_a_studys_page_draws_on_a_phone_and_its_controls_work(visit, branching, tmp_path):
    study, _ = branching
    page = visit(study.report(tmp_path / "report.html"), width=360)
    assert fits_its_window(page)
    points = panel(page, "Convergence by trial").locator(".scatterlayer .point")
    assert points.count() == len(study.trials)
    best = panel(page, "Best trials")
    best.get_by_role("searchbox").fill("TREE")
    trees = study.trials.query("`model:__choice__` == 'tree'")
    assert sorted(map(int, column(best, 1))) == list(trees["number"])
    tree = panel(page, "Search space")
    tree.get_by_text("svm", exact=True).click()
    assert not tree.get_by_text("log scale").is_visible()
    assert "secret" not in page.locator("main").text_content()


def test_parallel_coordinates_narrow_to_a_branch_and_a_range(visit, branching):
    study, _ = branching
    trials, page = study.trials, visit(study.plot_parallel("tree"))

    def shown():
        names = page.locator(".axis .name title").all_text_contents()
        return names[2:], int(page.locator("output").text_content().split()[0])

    assert shown() == (["model:tree:depth"], (trials["model:__choice__"] == "tree").sum())
    page.get_by_label("Branch").select_option("model:svm:kernel=rbf")
    rbf = trials[trials["model:svm:kernel"] == "rbf"]
    assert shown() == (["model", "model:svm:C"], len(rbf))
    inked = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(v => v)"
    assert page.locator("canvas").evaluate(inked)
    drag_axis(page, 3, -0.02, 0.25)  # the top quarter of a log scale from 0.01 to 100
    large = rbf[rbf["model:svm:C"] >= 10].sort_values(["budget", "loss"], ascending=[False, True])
    assert 0 < shown()[1] == len(large) < len(rbf)
    assert f"trial {large['number'].iloc[0]}, the best" in page.locator(".readout").text_content()
    page.get_by_role("button", name="Clear filters").click()
    assert shown()[1] == len(rbf)
    with pytest.raises(ValueError, match=r"one of \['model:svm', 'model:tree'"):
        study.plot_parallel("forest")


def test_markup_in_a_study_stays_text(visit, tmp_path):
    def objective(config):
        if config[MARKUP[1]] > 0.9:
            raise ValueError(MARKUP[1] + "\udcff")
        return MARKUP.index(config[MARKUP[0]]) + config[MARKUP[1]]

    space = {MARKUP[0]: fs.Choice(MARKUP), MARKUP[1]: fs.Float(0, 1)}
    space[f"{MARKUP[2]}(choice)"] = {MARKUP[5]: {MARKUP[3]: fs.Int(0, 3)}, MARKUP[0]: {}}
    study = fs.fmin(objective, space, "random", n_trials=60, verbose=False)
    page = visit(study.report(tmp_path / "report.html"))
    assert page.locator(INJECTED).count() == 0
    assert f"ValueError: {MARKUP[1]}\\udcff" in column(panel(page, "Failures"), 3)
    assert " | ".join(MARKUP) in panel(page, "Search space").text_content()
    assert f"{MARKUP[2]}:{MARKUP[5]}" in page.locator("option").all_text_contents()
    along = panel(page, f"Along {MARKUP[0]}")
    assert along.locator(".xtick").all_text_contents()[3:] == MARKUP[3:]
    assert along.locator(".xtitle").text_content() == MARKUP[0]
    bar = panel(page, "Parameter importance").locator(".bars .point").first
    assert point_at(page, bar).startswith(MARKUP[0])


def test_markup_in_a_model_stays_text_in_the_page_and_the_notebook(visit, quick, tmp_path):
    codes = np.arange(180) % len(MARKUP)
    noise = np.random.default_rng(0).normal(size=(len(codes), len(MARKUP)))
    X = pd.DataFrame(noise + 3 * np.eye(len(MARKUP))[codes], columns=MARKUP)
    y = pd.Series(np.array(MARKUP)[codes], name=MARKUP[1])
    model = quick(fs.AutoClassifier, X, y)
    model.notices_.append(MARKUP[0])
    page = visit(model.report(tmp_path / "report.html", X, y), width=360)
    assert fits_its_window(page)
    assert page.locator(INJECTED).count() == 0
    assert page.locator("h1").text_content() == f"Predicting {MARKUP[1]}"
    assert page.locator(".notices li").last.text_content() == MARKUP[0]
    assert page.locator(".confusion tbody th").all_text_contents() == sorted(MARKUP)
    assert column(panel(page, "How each column was read"), 1) == MARKUP
    bars = panel(page, "Permutation importance").locator(".textpoint").all_text_contents()
    assert sorted(text.rsplit(maxsplit=1)[0] for text in bars) == sorted(MARKUP)
    assert MARKUP[3] in panel(page, "ROC curve").locator(".legend").text_content()

    study = fs.fmin(lambda c: 0, {MARKUP[0]: fs.Choice(MARKUP)}, verbose=False)
    cells = [model, study, study.plot_parallel()]
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<meta charset=utf-8>" + "".join(cell._repr_html_() for cell in cells))
    page = visit(notebook)
    assert page.locator(f"{INJECTED}, script").count() == 0
    assert MARKUP[1] in page.locator(".fitsmith-card > p").first.text_content()
    assert page.frame_locator("iframe").locator("output").text_content() == "6 of 6 trials"
