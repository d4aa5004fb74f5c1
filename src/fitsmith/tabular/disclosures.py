"""What an ensemble cannot predict without, though it tells of single training rows."""

from fitsmith.data.features import State
from fitsmith.evaluation.bag import Bag
from fitsmith.learners import LEARNERS

_MEANS = "means by category or word that may be one row's"
_QUANTILES = "single rows' values as quantiles of columns"
_LEAVES = "leaves of trees that may hold one row's target"
_OF_OLDER_MODELS = {
    "kernel": "the kernel learner's scaled training rows",
    **dict.fromkeys(("random_forest", "extra_trees", "catboost"), _LEAVES),
    **dict.fromkeys(("category_means", "rare_category_means", "cross_means"), _MEANS),
    **dict.fromkeys(("group_means", "token_means"), _MEANS),
    **dict.fromkeys(("ranks", "steps"), _QUANTILES),
    "tokens": "unsalted hashes of rare words",
}
"""By learner and by block of features, as they were fitted for formats 1 to 3."""


def ensemble_disclosures(features: State, bags: list[Bag], is_older: bool) -> list[str]:
    states = [state for bag in bags for state in bag.stored_states]
    learners = sorted({state["learner"] for state in states})
    held = list(dict.fromkeys(each for state in states for each in state.get("disclosures", [])))
    held += [
        f"the scaled rows and targets that {name} needs (leave it out of learners to avoid this)"
        for name in learners
        if LEARNERS[name].holds_rows
    ]
    if not is_older:
        return held
    blocks = [name for name, state in features["blocks"].items() if _has_content(name, state)]
    parts = [_OF_OLDER_MODELS[name] for name in learners + blocks if name in _OF_OLDER_MODELS]
    if any(bag.scaling and bag.scaling.shift is not None for bag in bags):
        parts.append("the largest target")
    if parts:
        held.append(
            f"{', '.join(dict.fromkeys(parts))} (an earlier release fitted this model, "
            "and only a new fit can do without them)"
        )
    return held


def refuse_older_rows(bags: list[Bag]) -> None:
    """Nobody chose to store these: the default search did, before it was private."""
    learners = {state["learner"] for bag in bags for state in bag.states}
    if holding := sorted(
        name for name in learners if name == "kernel" or LEARNERS[name].holds_rows
    ):
        raise ValueError(
            f"An earlier release fitted this model, and its ONNX graph would hold the training "
            f"rows of these learners: {', '.join(holding)}. Fit it again, and export that model."
        )


def _has_content(name: str, state: State) -> bool:
    """A recipe keeps its blocks even where the table has no column for them."""
    contents = {"ranks": "knots", "steps": "middle", "tokens": "columns"}
    return len(state.get(contents.get(name, "means"), [])) > 0
