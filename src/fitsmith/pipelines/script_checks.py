"""The script's warnings about new data: a short and more lenient form of `data/drift.py`."""

from fitsmith.data import Schema
from fitsmith.data.columns import Category
from fitsmith.data.drift import MIN_ROWS
from fitsmith.pipelines.source import Source


def write_check(schema: Schema, source: Source) -> str:
    """The function `check(train, new)`. It needs the script's `number`."""
    source.need("warnings")
    labels: dict[str, list[str | int]] = {"UNUSED": [], "ANY_SIZE": [], "FIXED_CATEGORIES": []}
    for position, column in enumerate(schema.columns):
        label = column.name if schema.named else position
        if (profile := schema.profiles.get(column.name)) is None:
            labels["UNUSED"].append(label)
        elif isinstance(column, Category) and not profile.grows:
            labels["FIXED_CATEGORIES"].append(label)
        elif profile.grows or not profile.magnitudes:
            labels["ANY_SIZE"].append(label)
    unused, growing, categories = (source.assign(*pair) for pair in labels.items())
    rows = max((profile.empty_rows for profile in schema.profiles.values()), default=MIN_ROWS)
    unnamed = "\n    train, new = (pd.DataFrame(each.to_numpy()) for each in (train, new))"
    by_position = "" if schema.named else unnamed
    return f'''def size(value):
    try:
        return abs(number(value) if isinstance(value, str) else float(value))
    except (TypeError, ValueError):
        return 0


def check(train, new):
    """Warn of a column that is empty, wholly unseen or on another scale."""{by_position}
    for name in new.columns.intersection(train.columns).difference({unused}, sort=False):
        old, now = (each[name].replace("", None).dropna() for each in (train, new))
        problem = None
        if now.empty and len(new) >= ({MIN_ROWS} if len(old) == len(train) else {rows}):
            problem = "has no value in any row"
        elif len(now) >= {MIN_ROWS} and name in {categories}:
            old, now = (each.map(str).str.strip().str.lower() for each in (old, now))
            problem = not now.isin(old).any() and "holds only unseen categories"
        elif len(now) >= {MIN_ROWS} and name not in {growing}:
            old, now = (each.map(size).loc[lambda x: x > 0] for each in (old, now))
            within = old.quantile(0.001) / 2 < now.median() < old.quantile(0.999) * 2
            ratio = max(now.median() / old.median(), old.median() / now.median())
            far = len(now) >= (100 if within else {MIN_ROWS}) and ratio > 7
            problem = far and "seems to be on another scale"
        if problem:
            warnings.warn(f"Column {{name!r}} {{problem}}. The predictions may be wrong.")'''
