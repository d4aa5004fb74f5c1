"""A model behind HTTP: requests in, calls to the estimator, JSON out."""

from fitsmith.runtime.extras import needs_extra

with needs_extra("serve", "Serving a model"):
    from fitsmith.serving.app import create_app
    from fitsmith.serving.server import run_server

__all__ = ["create_app", "run_server"]
