import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fitsmith as fs
from fitsmith.cli import main


def test_a_pipelines_page_has_its_pareto_front(penguins, tmp_path, figures, visit):
    X, y = penguins
    settings = {"operators": ["linear", "tree", "splines"], "cv": 2, "n_jobs": 1, "verbose": False}
    model = fs.PipelineClassifier(n_models=8, **settings).fit(X[::2], y[::2])
    model.save(tmp_path / "model")
    page = fs.load(tmp_path / "model").report(tmp_path / "report.html", X[1::2], y[1::2])
    drawn = figures(page)
    front = model.leaderboard().query("on_front and origin != 'baseline'").sort_values("size")
    _, line, chosen = drawn["Score against size"].data
    assert (line["x"], line["y"]) == (list(front["size"]), list(front["score"]))
    assert len(chosen["x"]) == 1
    assert drawn["Permutation importance"].data[1]["text"][0].startswith("bill_length_mm")
    assert {"pipeline", "size", "on_front"} <= set(drawn["Leaderboard"].columns)
    board = model.leaderboard().set_index("model")
    winner = board.query("weight > 0").iloc[0]
    assert [step.label for step in drawn["Steps and settings"].nodes] == list(winner["params"])
    model.export(tmp_path / "script.py")
    assert drawn["Code"].script == (tmp_path / "script.py").read_text()
    assert "pipeline = Pipeline(" in drawn["Code"].excerpt and "import" not in drawn["Code"].excerpt
    listed = pd.DataFrame(drawn["Leaderboard"].rows, columns=drawn["Leaderboard"].columns)
    assert listed["pipeline"].duplicated().any()
    assert not listed.duplicated(["pipeline", "params"]).any()
    assert visit(page).get_by_text("Pareto front", exact=True).is_visible()


def test_an_image_models_page_has_its_lineage(tmp_path, figures, visit):
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    images = rng.integers(120, size=(90, 8, 8, 3)) + 120 * np.eye(3)[labels, None, None]
    images, names = images.astype(np.uint8), np.array(["red", "green", "blue"])[labels]
    model = fs.ImageClassifier(pretrained=False, n_models=3, n_jobs=1, verbose=False)
    model.fit(images, names).save(tmp_path / "model")
    page = fs.load(tmp_path / "model").report(tmp_path / "report.html")

    def edges(nodes, parent=None):
        return {e for n in nodes for e in {(parent, n.label)} | edges(n.children, n.label)}

    grown = model.leaderboard().dropna(subset="parent")
    assert len(grown)
    assert set(zip(grown["parent"], grown["model"], strict=True)) <= edges(
        figures(page)["Lineage"].nodes
    )
    assert not page.footnotes
    validated = ~np.isnan(model.oof_predictions_[:, 0])
    found = model.classes_[model.oof_predictions_[validated].argmax(axis=1)]
    counts = figures(page)["Confusion matrix"].counts
    assert np.trace(counts) == (found == names[validated]).sum() > 0
    assert np.sum(counts) == validated.sum() < len(names)
    lineage = visit(page).get_by_role("figure", name="Lineage")
    assert lineage.get_by_text(grown["change"].iloc[0]).first.is_visible()

    for number, (image, name) in enumerate(zip(images[:12], names, strict=False)):
        (tmp_path / "test" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "test" / name / f"{number}.png")
    file, folder, output = (str(tmp_path / name) for name in ("model", "test", "own.html"))
    with pytest.raises(SystemExit, match="0"):
        main(["report", file, "--data", folder, "-o", output])
    text = (tmp_path / "own.html").read_text()
    assert "on your 12 images" in text
    assert tmp_path.name not in text
    assert "on your 12 images" in model.report(output, folder).to_html()
