"""What past tables teach: matrix factorisation and the portfolio."""

import lazy_loader

# The factorisation is of use alone, without the learners that the rest imports.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
