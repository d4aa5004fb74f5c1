import fitsmith as fs


def test_a_pipelines_page_has_its_pareto_front(penguins, tmp_path, figures, visit):
    X, y = penguins
    model = fs.PipelineClassifier(n_models=8, cv=2, n_jobs=1, verbose=False).fit(X[::2], y[::2])
    model.save(tmp_path / "model")
    page = fs.load(tmp_path / "model").report(tmp_path / "report.html", X[1::2], y[1::2])
    drawn = figures(page)
    front = model.leaderboard().query("on_front and origin != 'baseline'").sort_values("size")
    _, line, chosen = drawn["Score against size"].data
    assert (line["x"], line["y"]) == (list(front["size"]), list(front["score"]))
    assert len(chosen["x"]) == 1
    assert drawn["Permutation importance"].data[1]["text"][0].startswith("bill_length_mm")
    assert {"pipeline", "size", "on_front"} <= set(drawn["Leaderboard"].columns)
    assert visit(page).get_by_text("Pareto front").is_visible()
