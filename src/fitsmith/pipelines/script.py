"""The exported script: the pipeline, how it was fitted, and a command line for CSV files."""

import inspect
import re
import textwrap
from typing import Any

import sklearn

from fitsmith.data import Schema
from fitsmith.data.columns import Number
from fitsmith.data.io.header import HEAD_ROWS, had_no_header
from fitsmith.data.numerals import CURRENCY
from fitsmith.data.totals import TOTALS
from fitsmith.data.units import is_currency, spellings_of
from fitsmith.pipelines.building import HELPERS
from fitsmith.pipelines.expressions import Variable
from fitsmith.pipelines.model import PipelineModel
from fitsmith.pipelines.recipe import are_spelt
from fitsmith.pipelines.script_checks import write_check
from fitsmith.pipelines.source import Source, literal
from fitsmith.pipelines.tidy import Tidier

_MISSING = ("NA", "N/A", "NaN", "nan", "NULL", "null", "None")
"""What a file may write for a missing value, unless it is a category or a label."""
_MONEY = '''def money(*signs):
    """An amount in another currency is a missing value."""
    return lambda text: number(
        re.sub(CURRENCY, "", text) if set(re.findall(CURRENCY, text)) <= {*signs} else ""
    )'''
# A short form of `data/totals.py`. It takes three signs, and a sum beyond all values counts twice.
_RECORDS = '''def records(table):
    """The positions of the rows, without those at either end that sum or average the others."""
    table = table.reset_index(drop=True)
    numbers = table.select_dtypes("number").astype(float)
    numbers = numbers[numbers.abs() < float("inf")].dropna(how="all")
    for rows in numbers, numbers[::-1]:
        for end in range(max(len(rows) - 6, 5), len(rows)):
            rest, row, at = rows.iloc[:end], rows.iloc[end], rows.index[end]
            sums = (row / rest.sum() - 1).abs() < 0.001
            means = (row - rest.mean()).abs() < rest.std() / 100
            large = row.abs() > rest.abs().max()
            signs = sums * (2 * large + (row % 1 > 0)).clip(0, 2) + (means & (row != 0))
            if signs.any() and 2 * (signs > 0).sum() >= row.count():
                others, cells = table.loc[rest.index].map(str), table.loc[at].map(str)
                new = (others != cells).all() & (others.nunique() < end / 2)
                labelled = new.drop(row.index).any() or (row.isna() & rest.notna().all()).any()
                if signs.sum() + labelled > 2 and (labelled or sums.any() or means.all()):
                    kept = range(at) if rows is numbers else range(at + 1, len(table))
                    warnings.warn(f"Left out {len(table) - len(kept)} row(s) of totals.")
                    return list(kept)
    return list(table.index)'''


def write_script(model: PipelineModel) -> str:
    source = Source()
    source.assign("pipeline", model.choice.expression)
    pipeline, n_assigned = "\n".join(source.assignments), len(source.assignments)
    helpers = _helpers(source)
    fitting, reading = _fitting(model, source), _reading(model, source)
    constants = "\n".join(source.assignments[n_assigned:])
    blocks = [*helpers, pipeline, fitting, constants, *reading, _command(model)]
    return f"{_docstring(model)}\n\n{source.imports()}\n\n\n" + "\n\n\n".join(blocks) + "\n"


def _docstring(model: PipelineModel) -> str:
    words = f"{model.choice.summary}; validation {model.record['metric']} {model.choice.score:.5g}."
    words = re.sub(r"[^\w +>(),.;-]", "?", words)  # a metric has its user's name for it
    weights = " WEIGHT_COLUMN" * model.recipe.takes_weights
    return f'''"""A pipeline for scikit-learn {sklearn.__version__}.

{textwrap.fill(words, 88)}

    python pipeline.py train.csv new.csv{weights} > predictions.csv

Or import it, and call fit(X, y{", sample_weight" * bool(weights)}).predict(X_new).
"""'''


def _helpers(source: Source) -> list[str]:
    if "method" in source.used:
        source.used.add("step")
        source.need("operator", "methodcaller")
    if source.used & HELPERS.keys():
        source.need("sklearn.preprocessing", "FunctionTransformer")
    written = [inspect.getsource(HELPERS[name]) for name in HELPERS if name in source.used]
    return [re.sub(r": (Callable|Any|str)| -> \w+", "", text).rstrip() for text in written]


def _fitting(model: PipelineModel, source: Source) -> str:
    """The twin of `Training.fit`."""
    recipe, rows = model.recipe, model.choice.rows
    weighted, sampled = recipe.weighted, rows < recipe.n_rows
    lines, options = [], model.threshold_options
    if any(TOTALS in notice for notice in model.record["notices"]):
        source.need("numpy")
        source.need("sklearn.utils", "_safe_indexing")
        lines.append("rows = records(pd.DataFrame(X).assign(_y=np.ravel(y)))")
        lines.append("X, y = _safe_indexing(X, rows), _safe_indexing(y, rows)")
        lines += ["sample_weight = np.asarray(sample_weight)[rows]"] * recipe.takes_weights
    if are_spelt(model.target.classes):
        lines.append("y = pd.Series(y).map(str)  # scikit-learn takes such labels only as text")
    if recipe.takes_weights or sampled:
        source.need("numpy")
        source.need("sklearn.utils", "_safe_indexing")
        counted = "np.flatnonzero(sample_weight)" if weighted else "np.arange(len(y))"
        if recipe.repeated:
            counted += ".repeat(np.asarray(sample_weight, dtype=int))"
        lines.append(f"rows = {counted}")
        if sampled:
            draw = f"np.random.RandomState({recipe.seed}).permutation(len(rows))"
            lines += ["# The time budget allowed for a sample.", f"rows = rows[{draw} < {rows}]"]
        lines.append("X, y = _safe_indexing(X, rows), _safe_indexing(y, rows)")
    if weighted:
        lines.append("weight = np.asarray(sample_weight, dtype=float)[rows]")
    weights = ", model__sample_weight=weight / weight.mean()" * weighted
    source.need("threadpoolctl", "threadpool_limits")
    lines += [
        "with threadpool_limits(1):  # more threads are faster, but round differently",
        f"    {'' if options else 'return '}pipeline.fit(X, y{weights})",
    ]
    if options:
        source.need("sklearn.model_selection", "FixedThresholdClassifier")
        source.assign("THRESHOLD", options)
        lines += [
            "model = FixedThresholdClassifier(pipeline[-1], **THRESHOLD)",
            "model.estimator_ = pipeline[-1]  # which is fitted already",
            'return Pipeline([*pipeline.steps[:-1], ("model", model)])',
        ]
    body = textwrap.indent("\n".join(lines), "    ")
    return f"def fit(X, y{', sample_weight' * recipe.takes_weights}):\n{body}"


def _reading(model: PipelineModel, source: Source) -> list[str]:
    schema, classes = model.schema, model.target.classes
    for module in "pandas", "re", "sys":
        source.need(module)
    target = model.target.name or "target"
    while target in (schema.names or []):
        target += "_"
    source.assign("TARGET", target)
    numbers, others = Tidier(schema, model.recipe.forms).numbers_and_others()
    converters = [
        f"dict.fromkeys({source.lines(Variable(label, columns))}, {reader})"
        for label, columns, reader in (("NUMBERS", numbers, "number"), ("TEXTS", others, "str"))
        if columns
    ]
    decimal = schema.conventions.decimal or "."
    source.assign("REWRITES", Number("", decimal).rewrites())
    blocks = [
        """def number(text):
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text.strip())
    return float(text if re.search(r"\\d|[Ii]nf", text) else "nan")""",
        _RECORDS,
        write_check(schema, source),
    ]
    if signs := _currencies(schema, numbers):
        source.assign("CURRENCY", CURRENCY)
        blocks.append(_MONEY)
        converters.append(f"{{name: money(*own) for name, own in {source.assign('SIGNS', signs)}}}")
    are_words = classes is not None and all(isinstance(label, str) for label in classes.tolist())
    if classes is None:
        converters.append("{TARGET: number}")
    elif are_words:
        by_word = {label.strip().lower(): label for label in map(str, classes)}
        reader = "str"
        if schema.conventions.separator and len(by_word) == len(classes):  # fitted on a file
            source.assign("LABELS", by_word)
            blocks.append("def label(text):\n    return LABELS.get(text.strip().lower())")
            reader = "label"
        converters.append(f"{{TARGET: {reader}}}")
    stated = {"sep": schema.conventions.separator, "encoding": schema.conventions.encoding}
    options = "".join(f", {k}={literal(v)}" for k, v in stated.items() if v not in (None, ","))
    options += ', decimal=","' * (decimal == ",")  # for the weights, which have no converter
    words = {word for column in schema.columns for word in getattr(column, "categories", ())}
    words |= {label.casefold() for label in classes} if classes is not None and are_words else set()
    missing = source.lines(["", *(word for word in _MISSING if word.casefold() not in words)])
    joined = "\n    converters |= ".join(converters or ["{}"])
    if schema.names:
        blocks.append(_layout(schema, source))
        options += ", **layout(path)"
    blocks.append(f"""def read(path):
    if path.endswith(".parquet"):
        return pd.read_parquet(path)
    converters = {joined}
    missing = {missing}
    options = dict(na_values=missing, keep_default_na=False{options})
    return pd.read_csv(path, converters=converters, **options)""")
    return blocks


def _currencies(schema: Schema, names: list[Any]) -> list[tuple[str, list[str]]]:
    """The columns from which `read_table` took a currency's sign, with its spellings."""
    units = {c.name: c.unit for c in schema.columns if isinstance(c, Number) and c.unit}
    return [(name, spellings_of(units[name])) for name in names if is_currency(units.get(name))]


def _layout(schema: Schema, source: Source) -> str:
    source.need("csv")
    source.assign("COLUMNS", schema.names)
    encoding, separator = schema.conventions.encoding, schema.conventions.separator or ","
    no_header = (
        had_no_header(schema)
        * """
    if not any(found):
        numbered = [f"column_{n + 1}" for n in range(max(map(len, rows)))]
        return {"names": COLUMNS if len(numbered) == len(COLUMNS) else numbered}"""
    )
    return f'''def layout(path):
    """The options with which pandas finds the table in a file."""
    as_lines = dict(sep="\\x1f", names=["line"], quoting=csv.QUOTE_NONE, skip_blank_lines=False)
    head = pd.read_csv(path, nrows={HEAD_ROWS}, dtype=str, encoding={literal(encoding)}, **as_lines)
    csv.field_size_limit(2**30)
    rows = list(csv.reader(head["line"].fillna("") + "\\n", delimiter={literal(separator)}))
    found = [len({{*COLUMNS, TARGET}}.intersection(row)) for row in rows]{no_header}
    return {{"skiprows": found.index(max(found))}}'''


def _command(model: PipelineModel) -> str:
    classes, weighted = model.target.classes, model.recipe.takes_weights
    labels = "train.pop(TARGET)"
    if (
        classes is not None and classes.dtype.kind in "biu"
    ):  # a missing value changes the column's type
        labels += f".astype({'bool' if classes.dtype.kind == 'b' else 'int'})"
    new = "new.iloc[records(new)]" + "[train.columns]" * (not model.schema.named)
    return f"""if __name__ == "__main__":
    if len(sys.argv) != {3 + weighted}:
        sys.exit(__doc__)
    train, new = read(sys.argv[1]), read(sys.argv[2])
    train = train.iloc[records(train)].dropna(subset=[TARGET])
    y = {labels}
    new = {new}
    check(train, new)
    model = fit(train, y{", train.pop(sys.argv[3])" * weighted})
    predictions = pd.DataFrame({{TARGET: model.predict(new)}})
    predictions.to_csv(sys.stdout.buffer, index=False)"""
