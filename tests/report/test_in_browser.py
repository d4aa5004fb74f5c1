import re
import string

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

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


def test_the_slider_gives_a_thresholds_precision_and_moves_the_curves_ring(
    visit, quick, rare_event, tmp_path
):
    X, y = rare_event(600, 0)
    model = quick(fs.AutoClassifier, X, y).set_threshold(0.3137)
    page = visit(model.report(tmp_path / "report.html"))
    slider = panel(page, "Threshold")

    def check(threshold):
        said = model.oof_predictions_[:, 0] >= threshold
        names = "threshold", "precision", "recall", "tn", "fp", "fn", "tp"
        shown = [float(slider.locator(f"output[name={name}]").text_content()) for name in names]
        scores = metrics.precision_recall_fscore_support(y == "fraud", said, average="binary")[:2]
        counts = metrics.confusion_matrix(y == "fraud", said).ravel()
        assert shown == pytest.approx([threshold, *scores, *counts], abs=1e-4)
        ring = panel(page, "Precision-recall curve").locator(".plot").evaluate("p => p.data.at(-1)")
        assert ring["y"] + ring["x"] == pytest.approx(scores)

    check(0.3137)
    slider.get_by_role("spinbutton").fill("0.1")
    check(0.1)
    slider.get_by_role("slider").press("ArrowRight")
    moved = float(re.search(r"set_threshold\((.+)\)", slider.inner_text())[1])
    assert moved > 0.1
    check(moved)
    slider.get_by_role("button", name="Reset").click()
    check(0.3137)


@pytest.fixture(scope="module")
def wide_study(tmp_path_factory):
    def objective(config):
        if config["parameter_0"] > 0.9:
            raise MemoryError("too big")
        return sum(config.values())

    space = {f"parameter_{at}": fs.Float(0, 1) for at in range(14)}
    study = fs.fmin(objective, space, "random", n_trials=130, verbose=False)
    return study, study.report(tmp_path_factory.mktemp("wide") / "report.html")


@pytest.fixture(scope="module")
def letters(quick, tmp_path_factory):
    rng = np.random.default_rng(0)
    codes = np.arange(520) % 26
    X = rng.normal(size=(26, 2))[codes] + rng.normal(0, 0.2, (len(codes), 2))
    model = quick(fs.AutoClassifier, X, np.array(list(string.ascii_uppercase))[codes])
    model.model_.record["leaderboard"][1]["params"] = {f"setting_{at}": at for at in range(20)}
    return model.report(tmp_path_factory.mktemp("letters") / "report.html")


def test_a_finger_filters_an_axis_and_the_table_without_scrolling(visit, wide_study):
    study, report = wide_study
    page = visit(report, width=375, touch=True)
    page.locator(".stage").scroll_into_view_if_needed()
    box = (
        page.locator(".axis")
        .nth(1)
        .locator("line")
        .first.evaluate("l => l.getBoundingClientRect()")
    )
    before, screen = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for kind, share in ("Start", 0.3), ("Move", 0.2), ("Move", 0.1), ("Move", -0.02), ("End", None):
        points = [] if share is None else [{"x": box["x"], "y": box["y"] + share * box["height"]}]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    table = panel(page, "Best trials")
    table.get_by_text("Filtered by the parallel plot").wait_for(state="attached")
    assert page.evaluate("scrollY") == before
    listed, value = set(map(int, column(table, 1))), study.trials.set_index("number")["parameter_0"]
    assert set(value.index[value > 0.71]) <= listed <= set(value.index[value > 0.69])
    first = study.trials.query("state == 'failed'").iloc[0]
    assert f"parameter_0 = {first['parameter_0']:.5g}" in column(panel(page, "Failures"), 4)[0]


def test_on_a_phone_row_labels_stay_and_no_toolbar_covers_a_legend(visit, letters):
    page = visit(letters, width=375, touch=True)
    assert fits_its_window(page)
    matrix = panel(page, "Confusion matrix")
    labels = matrix.locator("tbody th")
    assert "".join(labels.all_text_contents()) == string.ascii_uppercase
    assert matrix.locator(".scroll").evaluate("s => (s.scrollLeft = 9999, s.scrollLeft)") > 100
    assert labels.first.bounding_box()["x"] > 0
    gaps = page.locator(".plot:has(.legend)").evaluate_all(
        """plots => plots.map(plot => plot.querySelector('.legend').getBoundingClientRect().top
            - plot.querySelector('.modebar').getBoundingClientRect().bottom)"""
    )
    assert len(gaps) > 2 and min(gaps) >= 0


def cut_off_on_paper(page):
    return page.evaluate(
        """[...document.querySelectorAll('th, td, .main-svg, .name')].filter(each => {
            const frame = each.closest('.strip') ?? each.closest('figure');
            return each.getBoundingClientRect().right > frame.getBoundingClientRect().right + 1;
        }).map(each => each.textContent)"""
    )


def test_on_paper_no_column_is_cut_off(visit, letters):
    page = visit(letters, width=720)
    assert cut_off_on_paper(page)
    page.emulate_media(media="print")
    page.locator("body.paper").wait_for()
    assert cut_off_on_paper(page) == [] and fits_its_window(page)


def test_on_paper_every_axis_shows_and_a_filtered_table_says_so(visit, wide_study):
    study, report = wide_study
    page = visit(report)
    table = panel(page, "Best trials")
    assert "The first 100 are shown" in table.inner_text()
    table.get_by_role("searchbox").fill("failed")
    sheets = len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))
    assert page.locator(".stage").is_visible()
    page.emulate_media(media="print")
    page.locator("body.paper").wait_for()
    assert sheets >= page.locator("main").bounding_box()["height"] / 1032  # A4, less its margins
    assert cut_off_on_paper(page) == []
    names = set(page.locator(".strip .name title").all_text_contents())
    assert names == {"loss", *study.trials.filter(like="parameter_")}
    failed = (study.trials["state"] == "failed").sum()
    assert f"Filtered by “failed”: {failed} of 130 rows." in table.inner_text()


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
