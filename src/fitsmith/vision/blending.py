"""A weighted mean of two networks' raw outputs. The first is pretrained."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from fitsmith.vision.leaderboard import NetworkLeaderboard, ScoredNetwork
from fitsmith.vision.training import Result

if TYPE_CHECKING:
    from fitsmith.vision.backbones import Pretrained

_SHARES = 0.25, 0.375, 0.5, 0.625, 0.75
"""Of the second. A smaller part would not be worth its time in every prediction."""


def blend(board: NetworkLeaderboard, first: ScoredNetwork, second: ScoredNetwork) -> ScoredNetwork:
    """With the share that has the least loss on the rows that both were scored on."""
    outputs, (ours, theirs) = board.data.outputs, first.common(second)
    rows, y = first.rows[ours], board.data.y[first.rows[ours]]
    one, other = outputs.raw(first.predictions[ours]), outputs.raw(second.predictions[theirs])
    mixed = {share: outputs.predictions(one + share * (other - one)) for share in _SHARES}
    share = min(mixed, key=lambda share: float(np.mean(outputs.losses(y, mixed[share]))))
    network = cast("Pretrained", first.result.final_network)
    network = network.blended(second.result.final_network, share)
    result = Result(
        replace(first.result.run, network=network), mixed[share], refit=network, rows=rows
    )
    entry = board.enter("pretrained", f"blended with {second.entry.name}", first)
    return board.scored(entry, result)
