"""A study from its file alone."""

from typing import Any

from fitsmith.runtime.signatures import FilePath, shares_entries
from fitsmith.study.fidelity import FIDELITIES, Fidelity
from fitsmith.study.pruner import PrunerSpec
from fitsmith.study.storage import Storage, read_settings
from fitsmith.study.stored_space import restored_space
from fitsmith.study.study import OptimizerSpec, Study


@shares_entries(Study.__doc__)
def load_study(
    path: FilePath,
    name: str | None = None,
    *,
    optimizer: OptimizerSpec = "auto",
    seed: int | None = 0,
    pruner: PrunerSpec = "auto",
) -> Study:
    """Open a stored study, to read it or to carry on. Opening changes and creates nothing.

    The space, the objectives, the constraints and the fidelity come from the file.

    Parameters
    ----------
    path : path-like
        The study's file.
    name : str or None, default=None
        Which of its studies to open. None is the only one, or else the one that has no name.
    optimizer, seed, pruner

    Returns
    -------
    Study
        The study, which stays in step with the file.
    """
    name, settings = read_settings(path, name)
    study = Study(
        restored_space(settings["space"], settings["space_details"]),
        optimizer,
        seed,
        maximize=settings["maximize"] and not settings["objectives"],
        noisy=settings["noisy"],
        fidelity=settings["fidelity"] and _fidelity(**settings["fidelity"]),
        objectives=dict(settings["objectives"]) or None,
        constraints=settings["constraints"],
        pruner=pruner,
        name=name,
    )
    study._store.attach(Storage(path, name, study.space, None))
    study._options_guessed = settings["space_details"] is None and any(
        isinstance(option, str)
        for entry in settings["space"].values()
        for option in entry.get("options", ())
    )
    return study


def _fidelity(name: str, budgets: list[Any], eta: float) -> Fidelity:
    """Whole budgets were rounded, so the smallest may be just above the bound that gave it."""
    kind, smallest, largest = FIDELITIES[name], budgets[0], budgets[-1]
    if (stored := kind(smallest, largest, eta)).budgets == budgets:
        return stored
    return kind(
        max(1, smallest - 1) if isinstance(smallest, int) else smallest / eta**0.5, largest, eta
    )
