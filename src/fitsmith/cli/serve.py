"""`fitsmith serve`."""

import sys
from typing import Annotated

from typer import Option

from fitsmith.cli import options as shared


def serve(
    model: shared.Model,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="NUMBER", min=0, max=65535, help="The port; 0 is any free one.")
    ] = 8000,
    max_body_mb: Annotated[
        float, Option(metavar="MEGABYTES", help="The size of the largest request.")
    ] = 10,
    quiet: shared.Quiet = False,
) -> None:
    """Answer requests for predictions over HTTP."""
    from fitsmith.runtime.printing import printable
    from fitsmith.serving import create_app, run_server

    def announce(url: str) -> None:
        if not quiet:
            print(printable(f"Serving {model} at {url}/predict"), file=sys.stderr, flush=True)

    shared.silence_notes(quiet)
    run_server(create_app(model, max_body_mb), host, port, announce)
