"""A model's scores, and the segments of the rows where it does worst."""

from fitsmith.report.figures import Figure, TableFigure
from fitsmith.report.findings import ModelSummary, Predictions
from fitsmith.report.glossary import METRICS
from fitsmith.report.text import SCORE_DIGITS, score, shortened

BASELINE = "the best constant prediction"


def scores_table(model: ModelSummary, found: Predictions) -> TableFigure:
    # The headline score is corrected for selection bias, so a second figure for it would confuse.
    is_shown_above = not (found.given or model.rule_changes_score)
    names = [n for n in found.scores if not (is_shown_above and n == model.record["metric"])]
    if model.classes and len(model.classes) > 2 and "f1" in names and "f1_macro" in names:
        names.remove("f1_macro")
    rows = [
        (
            model.name_of(name),
            found.scores[name],
            found.baselines[name],
            METRICS.get(name.partition(":")[0]),
        )
        for name in names
    ]
    if model.classes:  # or one small score would give the whole column more decimals
        rows = [
            (name, round(a, SCORE_DIGITS), round(b, SCORE_DIGITS), text)
            for name, a, b, text in rows
        ]
    if model.costs is not None and found.confusion is not None and not found.remark:
        known = found.confusion[found.confusion[:, 0] < len(model.costs)]
        (true, predicted), shares = known[:, :2].T.astype(int), known[:, 2] / known[:, 2].sum()
        cost, constant = shares @ model.costs[true, predicted], shares @ model.costs[true]
        meaning = "The mean of the given costs. Lower is better."
        rows.insert(0, ("cost per row", float(cost), float(constant.min()), meaning))
    caption = f"The baseline is {BASELINE} for each metric."
    if model.classes:
        caption += " A macro average is the plain mean over the classes, whatever their sizes."
    own = model.record["metric"]
    if is_shown_above and (defined := METRICS.get(own.partition(":")[0])):
        caption += f" The score at the top of the page, {own}: {defined[0].lower()}{defined[1:]}"
    title = "Other scores" if is_shown_above else "Scores"
    columns = ["metric", "model", "baseline", "meaning"]
    return TableFigure(title, f"{caption} {found.remark}".strip(), columns, rows, wide=True)


def segments_table(found: Predictions) -> list[Figure]:
    if not (segments := found.aggregates["segments"]):
        return []
    measure, overall = segments["measure"], segments["overall"]
    rows = [
        (
            shortened(each["column"]),
            shortened(each["values"]),
            each["error"],
            round(each["error"] / overall, 2),
            each["weight"],
            each["weight"] / segments["weight"],
        )
        for each in segments["worst"]
    ]
    caption = (
        f"Ranges and categories of one column whose {measure} is clearly above that of all rows"
        if rows
        else f"No range or category of a column has a {measure} clearly above that of all rows"
    ) + f", {score(overall)}."
    if (
        rows
        and not found.aggregates["weighted"]
        and segments["weight"] < 0.99 * found.aggregates["rows"]
    ):
        caption += " They were found in a sample of the rows."
    columns = ["column", "values", measure, "times overall", found.unit, "share of rows"]
    title = "Where the model does worst"
    return [TableFigure(title, caption, columns, rows, ["share of rows"], wide=True)]
