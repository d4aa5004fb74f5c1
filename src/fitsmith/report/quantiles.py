"""How well a regressor's quantiles did."""

from fitsmith.report.errors import BASELINE
from fitsmith.report.figures import Figure, TableFigure
from fitsmith.report.findings import ModelSummary, Predictions
from fitsmith.report.text import score


def quantiles_table(model: ModelSummary, found: Predictions) -> list[Figure]:
    if not (scores := found.quantiles):
        return []
    keys = "below", "above", "pinball", "baseline"
    rows = sorted(zip(model.levels, *(scores[key] for key in keys), strict=True))
    mean, baseline = (sum(scores[key]) / len(rows) for key in ("pinball", "baseline"))
    caption = (
        "A well calibrated quantile of 0.9 has 90% of the true values below it and 10% above, or "
        "fewer where some equal it. The pinball loss is the absolute error, weighted by 0.9 above "
        f"that quantile and by 0.1 below; lower is better. Its mean is {score(mean)}, and "
        f"{score(baseline)} for the baseline, {BASELINE}."
    )
    columns = ["quantile", "true values below", "true values above", "pinball loss", "baseline"]
    shown = [(str(level), *rest) for level, *rest in rows]
    return [TableFigure("Quantiles", caption, columns, shown, columns[1:3], wide=True)]
