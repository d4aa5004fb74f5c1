"""What past tables teach: matrix factorisation and the portfolio."""

from fitsmith.lazy import lazy_names

# The factorisation is of use alone, without the learners that the rest imports.
__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "factorisation": ["Factorisation"],
        "factorisation_search": ["FactorisationSearch"],
        "posterior": ["Posterior"],
        "experience": ["Experience"],
        "matrix": ["score_table"],
        "pipelines": ["Candidate", "standard_pipelines"],
        "portfolio": ["learn"],
    },
)
