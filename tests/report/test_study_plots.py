import math
import sqlite3
import subprocess
import sys
import webbrowser
from contextlib import closing
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest

import fitsmith as fs

UNIT = {name: fs.Float(0, 1) for name in "abc"}
NEED_RESULTS = ["plot_convergence", "plot_parallel", "plot_importance", "plot_config", "plot_gp"]


def searched(objective, space, n=200, optimizer="random", **options):
    return fs.Study(space, optimizer, **options).run(objective, n, verbose=False)


def traces(chart):
    """Through Plotly's own validation."""
    return {trace.name: trace for trace in chart.to_plotly().data}


def outline(nodes):
    return {f"{n.label} {n.note}".strip(): outline(n.children) for n in nodes}


@pytest.mark.parametrize(("maximize", "best"), [(False, [3, 2, 2]), (True, [3, 4, 5, 5])])
def test_convergence_follows_the_best_and_marks_failures(maximize, best):
    study = fs.Study(UNIT, "random", maximize=maximize)
    for loss in 3, 4, math.nan, 2, 5:
        study.tell(study.ask(), loss)
    for by in "time", "trial":
        drawn = traces(study.plot_convergence(by))
        assert list(drawn["best so far"].y) == best
    assert (list(drawn["failed"].x), list(drawn["trials"].x)) == ([2], [0, 1, 3, 4])


def test_convergence_never_counts_a_small_budget_as_the_best():
    study = fs.Study(UNIT, fidelity=fs.Hyperband(1, 9))
    for config, loss, budget in zip(study.space.sample(3, 0), (5, 1, 4), (9, 1, 9), strict=True):
        study.add(config, loss, budget)
    assert list(traces(study.plot_convergence())["best so far"].y) == [5, 4, 4]


def test_a_run_that_blew_up_does_not_flatten_the_rest():
    study = searched(lambda c: 1e300 if c["b"] > 0.95 else 1 + c["a"], UNIT, 100)
    chart = study.plot_convergence()
    assert chart.layout["yaxis"]["range"][1] < 2.1
    assert f"fit on the axis: {(study.trials['loss'] > 2).sum()}." in chart.caption


def ishigami(config):
    a, b, c = (math.pi * (2 * config[name] - 1) for name in "abc")
    return math.sin(a) + 7 * math.sin(b) ** 2 + 0.1 * c**4 * math.sin(a)


@pytest.mark.parametrize(
    ("objective", "n", "total_effects"),
    [(lambda c: c["a"] + 2 * c["b"], 200, [1, 4, 0]), (ishigami, 1000, [0.558, 0.442, 0.244])],
)
def test_importance_finds_the_known_sobol_indices(objective, n, total_effects):
    shares = searched(objective, UNIT, n).importance()
    expected = np.array(total_effects) / sum(total_effects)
    assert [shares[name] for name in "abc"] == pytest.approx(expected, abs=0.06)
    assert list(shares.values()) == sorted(shares.values(), reverse=True)


def test_importance_is_not_misled_by_a_search_that_converged():
    study = searched(lambda c: 9 * (c["b"] - 0.3) ** 2 + (c["c"] - 0.6) ** 2, UNIT, 300, "cmaes")
    assert study.importance()["b"] > 0.8


def test_importance_on_a_budget_of_a_conditional_space(branching):
    study, _ = branching
    assert next(iter(study.importance(budget=1))) == "model:__choice__"
    assert "model:tree:seed" not in study.importance()
    with pytest.raises(ValueError, match="one of 1, 3, 9; got 2"):
        study.importance(budget=2)


def test_the_importance_of_noise_is_called_noise():
    rng = np.random.default_rng(0)
    assert "may be noise" in searched(lambda _: rng.random(), UNIT, 60).plot_importance().caption


def test_budgets_that_agree_and_one_that_is_backwards():
    study = fs.Study(UNIT, fidelity=fs.Hyperband(1, 9))
    for config in study.space.sample(8, 0):
        for budget, sign in (1, -1), (3, 1), (9, 1):
            study.add(config, sign * config["a"] ** budget, budget)
    grid = np.array(study.plot_budgets().to_plotly().data[0].z, dtype=float)
    np.testing.assert_allclose(grid, [[-1, np.nan], [-1, 1]])


@pytest.mark.parametrize("sign", [1, -1])
def test_the_gaussian_process_recovers_a_curve_on_a_log_scale(sign):
    def curve(x):
        return sign * (100 + (np.log10(x) + 2) ** 2)

    space = {"x": fs.Float(1e-4, 1, log=True)}
    study = searched(lambda c: curve(c["x"]), space, 25, "gp", maximize=sign < 0)
    chart = study.plot_gp()
    mean, band, promise = map(traces(chart).get, ["mean", "95% band", ""])
    x = np.array(mean.x)
    assert chart.layout["xaxis"]["type"] == "log"
    np.testing.assert_allclose(mean.y, curve(x), atol=0.25)
    assert (np.array(band.y[: len(x)]) > mean.y).all()
    assert abs(math.log10(x[np.argmax(promise.y)]) + 2) < 0.3


def test_the_gaussian_process_along_a_choice_of_branches(branching):
    study, _ = branching
    means = traces(study.plot_gp("model", "ucb", budget=1))["mean, 95% band"].y
    assert means[0] < means[1] < means[2]
    assert study.plot_gp("depth").title == "Along tree:depth"


def timed(path, spans):
    """A study whose trials have these starts, ends, workers and owners."""
    searched(lambda c: c["a"], UNIT, len(spans), storage=path)
    with closing(sqlite3.connect(path)) as database, database:
        change = "UPDATE trials SET start = ?, end = ?, worker = ?, owner = ? WHERE number = ?"
        database.executemany(change, [(*span, n) for n, span in enumerate(spans)])
    return fs.Study(UNIT, storage=path)


def test_the_timeline_parts_processes_and_closes_a_pause(tmp_path):
    day = 86400
    spans = [(0, 4, 0, "a"), (0, 6, 1, "a"), (4, 6, 0, "a"), (1, 5, 0, "b")]
    chart = timed(tmp_path / "s.db", [*spans, (day + 6, day + 8, 0, "c")]).plot_timeline()
    bars = traces(chart)["complete"]
    lanes = [chart.layout["yaxis"]["ticktext"][int(lane)] for lane in bars.y]
    assert lanes == ["worker 0", "worker 1", "worker 0", "worker 0 (2)", "worker 0"]
    assert (list(bars.base), list(bars.x)) == ([0, 0, 4, 1, 6], [4, 6, 2, 4, 2])
    assert "75% of the time. Pauses of 24 hours" in chart.caption


def test_the_trees(branching):
    study, _ = branching
    svm = [
        "C 0.01 to 100, log scale",
        "kernel rbf | poly",
        "degree 2 to 5, integer, if kernel = poly",
    ]
    branches = {
        "svm": {line: {} for line in [*svm, "never kernel = poly and degree = 5"]},
        "tree": {"depth 1 to 10, integer": {}, "seed always 42": {}},
        "guess": {},
    }
    assert outline(study.plot_space().nodes) == {"model one of": branches}
    config = study.plot_config({"model": {"svm": {"C": 2.0}}})
    assert outline(config.nodes) == {"model svm": {"C 2": {}, "kernel rbf": {}}}
    assert study.plot_config().nodes == study.plot_config(study.best_trial).nodes


def test_a_narrow_range_keeps_its_digits():
    study = fs.Study({"x": fs.Float(50_000, 50_000.01)})
    assert outline(study.plot_config({"x": 50_000.00125}).nodes) == {"x 50000.00125": {}}


def test_options_that_look_alike_stay_apart(tmp_path, figures):
    space = {"one": fs.Choice([1, "1", True, None, (1, 2)]), "f": fs.Choice([lambda: 0, lambda: 1])}
    study = searched(lambda c: c["f"]() + len(str(c["one"])), space, storage=tmp_path / "s.db")
    _, one, f = ([text for _, text in a["ticks"]] for a in study.plot_parallel().data["axes"])
    assert one == ["1", "'1'", "True", "None", "'(1, 2)'"]
    assert len(set(f)) == 2
    assert figures(study.report(tmp_path / "r.html"))["Along f"].data


@pytest.mark.parametrize("method", NEED_RESULTS)
def test_no_result_no_plot(method):
    study = fs.Study({"x": fs.Float(0, 1)})
    with pytest.raises(ValueError, match="none has finished"):
        getattr(study, method)()
    study.tell(study.ask(), error="no")
    with pytest.raises(ValueError, match="all 1 failed"):
        getattr(study, method)()


@pytest.mark.parametrize(
    ("method", "arguments", "why"),
    [
        ("plot_convergence", ["epoch"], "'trial' or 'time'; got 'epoch'"),
        ("plot_parallel", ["svm"], "no conditions"),
        ("importance", [], "results that differ"),
        ("importance", [3], "without a fidelity"),
        ("plot_timeline", [], "added from elsewhere"),
        ("plot_budgets", [], "from a fidelity"),
        ("plot_gp", [], r"one of \['a', 'b', 'c'\]"),
        ("plot_gp", ["a"], "not all equal"),
        ("plot_gp", ["a", "best"], "one of ei, pi, ucb"),
    ],
)
def test_a_plot_that_makes_no_sense_says_why(method, arguments, why):
    study = fs.Study(UNIT)
    for config in study.space.sample(6, 0):
        study.add(config, 1.0)
    with pytest.raises(ValueError, match=why):
        getattr(study, method)(*arguments)


@pytest.mark.parametrize("losses", [[], [math.nan], [0.0], [-1e308, 1e308, 0, 5e-324, 1, 2]])
@pytest.mark.parametrize("space", [UNIT, {"fixed": 1}])
def test_any_study_has_a_report_and_a_display(space, losses, tmp_path):
    study = fs.Study(space, "random", noisy=True)
    for loss in losses:
        study.tell(study.ask(), loss)
    study.ask()
    assert "1 more unfinished" in study._repr_html_()
    assert "Search space" in Path(study.report(tmp_path / "r.html")).read_text()


def test_a_report_is_never_written_over_the_study_or_a_strangers_page(
    branching, tmp_path, monkeypatch
):
    study, path = branching
    before = path.read_bytes()
    with pytest.raises(ValueError, match="holds a study"):
        study.report(path)
    assert path.read_bytes() == before
    monkeypatch.chdir(tmp_path)
    empty = fs.Study(UNIT)
    assert Path(empty.report()) == Path(empty.report()) == Path("report.html")
    Path("report.html").write_text("mine")
    with pytest.raises(ValueError, match="not from fitsmith"):
        empty.report()
    assert Path("report.html").read_text() == "mine"
    with pytest.raises(ValueError, match=r"end in \.html"):
        empty.plot_space().save("space.png")


def test_show_opens_the_page_in_a_browser(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", lambda address: not opened.append(address))
    figure = fs.Study(UNIT).plot_space()
    figure.show()
    with urlopen(opened[0]) as page:
        assert page.read().decode() == figure.to_html()


def test_printing_and_displaying_a_study_import_no_plotting_library():
    code = (
        "import sys, fitsmith as fs; s = fs.fmin(lambda c: c['x'], {'x': fs.Float(0, 1)}, 'random')"
        "; repr(s); print('jinja2' in sys.modules); s._repr_html_()"
        "; print({'plotly', 'matplotlib', 'sklearn'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.split() == ["False", "set()"]


def test_curves_end_where_their_trials_did_and_a_pruned_trial_is_no_failure(tmp_path):
    study = fs.Study(UNIT, "random")
    for curve, pruned in ([3, 2, 1], False), ([4, math.nan, 3], False), ([5, 4], True):
        trial = study.ask()
        for value in curve:
            trial.report(value)
        study.tell(trial, curve[-1], pruned=pruned)
    drawn = traces(study.plot_curves())
    assert [list(drawn[kind].y) for kind in ("best", "complete", "pruned")] == [
        [3, 2, 1, None],
        [4, 3, None],
        [5, 4, None],
    ]
    assert list(traces(study.plot_convergence())["pruned"].x) == [2]
    study.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "1 pruned, 0 failed" in page and "Learning curves" in page


def test_the_pareto_plot_sets_apart_the_front_and_the_infeasible(tmp_path):
    objectives = {"error": "minimize", "speed": "maximize"}
    study = fs.Study(UNIT, objectives=objectives, constraints={"ms": (None, 9)})
    results = [(0, 9, 10), (1, 1, 0), (2, 5, 0), (3, 4, 0)]
    for config, result in zip(study.space.sample(4, 0), results, strict=True):
        study.add(config, dict(zip(["error", "speed", "ms"], result, strict=True)))
        study.report(tmp_path / "report.html")  # at first, none is feasible
    drawn = traces(study.plot_pareto_front())
    shown = [list(drawn[name].y) for name in ("Pareto front", "other trials", "infeasible")]
    assert shown == [[1, 5], [4], [9]]
    assert study.plot_pareto_front(y="ms").to_plotly().layout.shapes[0].y0 == 9
    assert list(traces(study.plot_convergence(objective="speed"))["best so far"].y) == [1, 5, 5]
    with pytest.raises(ValueError, match="must be among"):
        study.plot_pareto_front("size")
