"""Apart from the package's public names, so that any layer can import it."""

__version__ = "0.4.0"
