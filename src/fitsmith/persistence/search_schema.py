"""The schemas of what searches keep: experience, and the caches of checkpoints and scores."""

import os
from dataclasses import dataclass
from typing import Any

from fitsmith.persistence.archive import read_archive, write_archive
from fitsmith.persistence.codec import DictOf, Key, ListOf, Makers, OrNone, Record, Row
from fitsmith.persistence.model_schema import BAG
from fitsmith.persistence.values import Array, Number


@dataclass(frozen=True)
class Format:
    kind: str
    version: int
    content: Record

    def write(self, path: str | os.PathLike[str], value: Any) -> None:
        write_archive(path, self.kind, self.version, self.content.encode(value))

    def read(self, path: str | os.PathLike[str], makers: Makers) -> Any:
        return read_archive(
            path, self.kind, self.version, lambda stored, _: self.content.decode(stored, makers)
        )


PIPELINE = Row(("origin", "rows"), learner=str, params=dict)
FACTORISATION = Record(
    latent=Array,
    variances=Array,
    average=Array,
    deviations=Array,
    perfect=Array,
    meta_features=Array,
    log_seconds=Key(Array, default=None),
)
EXPERIENCE = Format(
    "experience",
    1,
    Record(
        pipelines=ListOf(PIPELINE),
        portfolios=DictOf(ListOf(int)),
        factorisation=OrNone(FACTORISATION),
    ),
)

CANDIDATE = Record(learner=str, params=dict, origin=str, rows=Key(int | None, default=None))
# Only the release that wrote a checkpoint looks for it, so this one needs no migrations.
CHECKPOINT = Format(
    "checkpoint",
    1,
    Record(
        candidate=CANDIDATE,
        bag=BAG,
        predictions=Array,
        seconds=Number,
        refit=CANDIDATE,
        last_checkpoint=int,
    ),
)
SCORE = Format(
    "score", 1, Record(pipeline=CANDIDATE, reduced=Array | None, seconds=Number, error=str | None)
)
