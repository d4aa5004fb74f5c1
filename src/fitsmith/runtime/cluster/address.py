"""What users may pass as `scheduler`. Nothing here needs Dask."""

import copy
from typing import Any, Self


def address_of(scheduler: Any) -> str | None:
    """Of an address, a Dask cluster or a client. None for a closed client, or anything else."""
    if isinstance(scheduler, str):
        return scheduler
    of_client = getattr(getattr(scheduler, "scheduler", None), "address", None)
    return getattr(scheduler, "scheduler_address", of_client)


class TakesScheduler:
    """Goes before `BaseEstimator` in an estimator whose `scheduler` may be a live client.

    A client cannot be copied, so clones share it and pickles hold its address.
    """

    scheduler: Any

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return state | {"scheduler": address_of(self.scheduler)}

    def __sklearn_clone__(self) -> Self:
        with_address: Any = super(TakesScheduler, copy.copy(self))
        clone = with_address.__sklearn_clone__()
        clone.scheduler = self.scheduler
        return clone
