"""What past tables teach: matrix factorisation and the portfolio."""

from fitsmith.meta.factorisation import Factorisation
from fitsmith.meta.factorisation_search import FactorisationSearch
from fitsmith.meta.posterior import Posterior

__all__ = ["Factorisation", "FactorisationSearch", "Posterior"]
