"""Rows that sum or average the others are left out, and real rows never are."""

import io
import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fitsmith.data.io import read_parts, source
from fitsmith.data.totals import find_summaries, without_summaries

from .schemas import schema_of


def sales(n_rows=60):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "shop": rng.choice(list("ABCD"), n_rows),
            "units": rng.integers(1, 90, n_rows),
            "cost": rng.uniform(5, 50, n_rows).round(2),
            "sales": rng.uniform(50, 900, n_rows).round(2),
        }
    )


SALES = sales()
TEXT = SALES.to_csv(index=False)
NUMBERS = SALES.drop(columns="shop")
SUM, MEAN = NUMBERS.sum(), NUMBERS.mean()


def line(label, values, form="{:.2f}"):
    return ",".join([label, *(form.format(value) for value in values)]) + "\n"


FOOTERS = {
    "any label": line("合計", SUM),
    "no label": line("", SUM),
    "a label that is a category": line("A", SUM),
    "whole numbers": line("Razem", SUM, "{:.0f}"),
    "hundreds": line("Razem", SUM.round(-2)),
    "thousands marks": line("Razem", SUM, '"${:,.2f}"'),
    "mean": line("Moyenne", MEAN),
    "rounded mean": line("", MEAN, "{:.1f}"),
    "sum and mean": line("Somme", SUM) + line("Moyenne", MEAN),
    "mean and sum": line("", MEAN) + line("", SUM),
    "sums beside a mean": line("Yhteensä", [SUM.units, MEAN.cost, SUM.sales]),
    "sums beside a ratio": line("Yhteensä", [SUM.units, 0.37, SUM.sales]),
    "one column": f",,,{SUM.sales:.2f}\n",
    "label among numbers": f",Итого,,{SUM.sales:.2f}\n",
    "blank lines above": "\n,,,\n" + line("Итого", SUM),
    "notes below": line("Итого", SUM) + ",,,\nSource: tills,,,\n",
    "other statistics": "".join(
        line(name[:3], NUMBERS.agg(name)) for name in ("count", "min", "mean", "max", "std", "sum")
    ),
}


@pytest.mark.parametrize("footer", FOOTERS)
def test_a_file_with_summary_rows_reads_as_it_does_without(read, footer):
    clean = read(TEXT)
    for like in None, schema_of(clean):
        pd.testing.assert_frame_equal(read(TEXT + FOOTERS[footer], like=like), clean)
        assert "Left out" in read.notes


@pytest.mark.parametrize("footer", FOOTERS)
def test_a_frame_from_pandas_has_its_summary_rows_found(footer):
    X = pd.read_csv(io.StringIO(TEXT + FOOTERS[footer]))
    y = X.pop("sales")
    assert find_summaries(X, y).rows == list(range(len(SALES), len(X)))


def test_the_target_and_the_weights_lose_the_same_rows():
    X = pd.read_csv(io.StringIO(TEXT + FOOTERS["sum and mean"]))
    y, weights = X.pop("sales"), list(range(len(X)))
    (X, y, weights, groups), notices = without_summaries(X, y, weights, None)
    assert X.assign(sales=y).to_dict("list") == SALES.to_dict("list")
    assert (weights, groups) == (list(range(len(SALES))), None)
    assert notices == ["Left out 2 rows of totals or averages ('Somme', 'Moyenne')."]


def test_any_kind_of_table_is_checked():
    table = pd.concat([NUMBERS, NUMBERS.agg(["sum"])], ignore_index=True)
    for X in table.to_numpy(), table.to_numpy().tolist(), pa.table(table):
        assert find_summaries(X).rows == [len(SALES)]
    assert find_summaries(np.ones((len(table), 1)), table["sales"].tolist()).rows == [len(SALES)]


def test_a_workbook_and_decimal_commas(read):
    table = pd.concat([SALES, NUMBERS.agg(["sum", "mean"])])
    table.to_excel(file := io.BytesIO(), index=False)
    assert read(file.getvalue(), "t.xlsx").to_dict("list") == SALES.to_dict("list")
    german = table.to_csv(index=False, sep=";", decimal=",")
    assert read(german).to_dict("list") == SALES.to_dict("list")


def test_only_the_total_has_a_thousands_mark(read):
    assert read("a;n\nx;600\ny;750\nz;310\nSumme;1.660\n")["n"].tolist() == [600, 750, 310]


def test_a_row_that_was_added_below_the_total_is_kept(read):
    assert read(TEXT + line("Suma", SUM) + "B,3,7.5,99\n")["units"].tolist() == [*SALES.units, 3]


def test_a_total_may_come_first(read):
    header, _, body = TEXT.partition("\n")
    pd.testing.assert_frame_equal(read(f"{header}\n{line('Totale', SUM)}{body}"), read(TEXT))


def test_subtotals_go_with_their_grand_total(read):
    text = "shop,units,cost,sales\n"
    for shop, rows in SALES.groupby("shop"):
        text += rows.to_csv(index=False, header=False) + line(
            f"{shop} Ergebnis", rows.iloc[:, 1:].sum()
        )
    expected = SALES.sort_values("shop", kind="stable").to_dict("list")
    assert read(text + line("Gesamtergebnis", SUM)).to_dict("list") == expected
    assert "5 rows of totals or averages ('Gesamtergebnis')" in read.notes


def test_the_rows_beside_a_total_of_zeros_and_ones_are_kept():
    liked = [1, 0, 1, 1, 0] * 60
    table = pd.DataFrame(
        {"review": [*map("text {}".format, range(300)), None], "liked": [*liked, 180]}
    )
    assert find_summaries(table).rows == [300]


def test_in_a_very_short_table_the_word_total_settles_it(read):
    assert len(read("a,n\nx,1\ny,2\nTotal,3\n")) == 2
    assert len(read("a,n\nx,1\ny,2\nz,3\n")) == 3
    assert len(read("a,n\nShell,1\nBP,2\nTotal,7\n")) == 3


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_sum_and_a_mean_of_all_the_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_BLOCK_BYTES", 20_000)
    table = sales(4000)
    summaries = table.drop(columns="shop").agg(["sum", "mean"]).round(2)
    pd.concat([table, summaries]).to_csv(tmp_path / "t.csv", index=False)
    parts = list(read_parts(tmp_path / "t.csv", like=schema_of(table), part_bytes=1000))
    assert len(parts) > 2
    assert pd.concat(parts)["sales"].tolist() == table["sales"].tolist()


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.integers(0, 2, shape),
        lambda rng, shape: (rng.random(shape) < 0.1).astype(int),
        lambda rng, shape: rng.integers(-2, 6, shape),
        lambda rng, shape: rng.lognormal(2, 2.5, shape).round(),
        lambda rng, shape: (rng.normal(50, 9, (shape[0], 1)) + rng.normal(0, 1, shape)).round(1),
    ],
    ids=["zeros and ones", "mostly zeros", "small numbers", "heavy tails", "correlated"],
)
def test_no_real_row_is_taken_for_a_summary(draw):
    rng = np.random.default_rng(0)
    for shape in list(itertools.product([3, 4, 6, 10, 40], [1, 2, 3, 8])) * 6:
        assert find_summaries(draw(rng, shape)) is None


def test_real_rows_that_do_equal_a_sum_or_a_mean_are_kept():
    imputed = SALES.assign(member=SALES.units > 70).astype({"units": float})
    imputed.loc[59, ["units", "cost"]] = imputed[["units", "cost"]][:59].mean()
    design = [
        *itertools.product([100, 250], [1.5, 3.7], [10, 35], [0.2, 0.9]),
        (175, 2.6, 22.5, 0.55),
    ]
    rare_words = np.vstack([np.eye(8), np.zeros((200, 8)), np.ones(8)])
    doubling = 2 ** np.arange(30)[:, None]
    for table in imputed, imputed[["units", "cost", "member"]], design, doubling, rare_words:
        assert find_summaries(table) is None
