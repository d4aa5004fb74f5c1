"""From a score matrix to an experience: portfolios by ensemble gain per second, and factors."""

import numpy as np

from fitsmith.evaluation.fitting import Candidate
from fitsmith.meta.experience import LARGE_FOR_BUDGET, TABLE_KINDS, Experience
from fitsmith.meta.factorisation import Factorisation
from fitsmith.meta.matrix import TableScores

_LENGTH = 20
"""Pipelines in each portfolio. The factorisation and the optimiser take over after them."""
_SHARES = np.array([0.1, 0.25, 0.5, 0.75, 1.0], dtype=np.float32)
"""The weights at which a pipeline is tried in a blend."""


def learn(pipelines: list[Candidate], tables: list[TableScores]) -> Experience:
    """Learn portfolios and a factorisation from the scores on past tables.

    Parameters
    ----------
    pipelines : list of Candidate
        The pipelines that were scored.
    tables : list of TableScores
        The results of `score_table` for two or more tables.

    Returns
    -------
    Experience
        What an estimator takes as `experience`.
    """
    if len(tables) < 2:
        raise ValueError(f"Learning from past tables needs two or more; got {len(tables)}.")
    portfolios = {
        kind.name: _portfolio(tables, [kind.likeness(t.description) for t in tables], kind.rows)
        for kind in TABLE_KINDS
    }
    portfolios[LARGE_FOR_BUDGET] = _portfolio(
        tables, [_time_pressure(table) for table in tables], 80_000
    )
    factorisation = Factorisation.fit(
        np.column_stack([table.errors for table in tables]),
        [table.description.meta_features for table in tables],
        np.column_stack([table.seconds for table in tables]),
    )
    return Experience(pipelines, portfolios, factorisation)


def _time_pressure(table: TableScores) -> float:
    """A table's weight in the portfolio for large tables: high if many fits ran out of time."""
    cut_short = np.mean(table.seconds > 0.8 * table.limit)
    return float(cut_short**2 + 1e-6) * min(table.description.rows, 20_000)


def _portfolio(tables: list[TableScores], likeness: list[float], rows: int) -> list[int]:
    """Add, again and again, the pipeline that improves the tables' blends most for its time."""
    weights = np.array(likeness) / sum(likeness)
    # On a large table every pipeline runs into its time limit, so their costs differ less.
    costs = 0.35 * (rows / 900) ** 0.5 + weights @ [
        table.seconds / np.median(table.seconds) for table in tables
    ]
    best = [table.ensembler.loss(_blend(table, list(range(len(costs))))) for table in tables]
    chosen: list[int] = []
    for _ in range(min(_LENGTH, len(costs))):
        gains = weights @ [_gains(t, chosen, low) for t, low in zip(tables, best, strict=True)]
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains / costs)))
    return chosen


def _blend(table: TableScores, chosen: list[int]) -> np.ndarray:
    stack = np.vstack([table.baseline, table.reduced[chosen]])
    return table.ensembler.quick_weights(stack).astype(np.float32) @ stack


def _gains(table: TableScores, chosen: list[int], lowest: float) -> np.ndarray:
    """By pipeline. The root of the regret keeps one table's large gain from outvoting the rest."""
    blend = _blend(table, chosen)
    now = table.ensembler.loss(blend)
    after = np.min(
        [table.ensembler.losses(blend + s * (table.reduced - blend)) for s in _SHARES], axis=0
    )

    def regret(loss: np.ndarray | float) -> np.ndarray:
        return np.sqrt(np.log(np.maximum((loss + 1e-9) / (lowest + 1e-9), 1)) + 0.005)

    return regret(now) - regret(np.minimum(after, now))
