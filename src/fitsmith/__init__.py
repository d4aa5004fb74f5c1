"""AutoML for tables and images, and the hyperparameter optimiser under it."""

from fitsmith.lazy import lazy_names

__version__ = "0.4.0"

# Names load on first use, so that the optimiser and `--help` never pay for the learners.
__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "tabular.estimators": ["AutoClassifier", "AutoRegressor"],
        "pipelines.estimators": ["PipelineClassifier", "PipelineRegressor"],
        "vision.estimator": ["ImageClassifier"],
        "estimators.loading": ["load"],
        "study.search_cv": ["SearchCV"],
        "data.io": ["read_table"],
        "study": [
            "Study",
            "Trial",
            "TrialsFailed",
            "fmin",
            "AsyncHalving",
            "Hyperband",
            "SuccessiveHalving",
        ],
        "space": ["Choice", "Float", "Int", "Space"],
        "runtime": ["ClusterError"],
    },
)
