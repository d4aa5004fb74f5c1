from .experience import Experience as Experience
from .factorisation import Factorisation as Factorisation
from .factorisation_search import FactorisationSearch as FactorisationSearch
from .matrix import score_table as score_table
from .pipelines import Candidate as Candidate
from .pipelines import standard_pipelines as standard_pipelines
from .portfolio import learn as learn
from .posterior import Posterior as Posterior
