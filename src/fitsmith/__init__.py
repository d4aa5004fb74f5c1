"""AutoML for tables and images, and the hyperparameter optimiser under it."""

import lazy_loader

from fitsmith.version import __version__ as __version__

# The names in __init__.pyi load on first use, so the optimiser and `--help` import no learner.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
