"""Puts plotly.js into the package. Reports need that one file, a thirteenth of Plotly's size."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from plotly.offline import get_plotlyjs

PLACE = "fitsmith/report/plotly.min.js"


class BundlePlotly(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = TemporaryDirectory()
        if version == "editable":
            path = Path(self.root, "src", PLACE)
        else:
            path = Path(self._folder.name, "plotly.min.js")
            build_data["force_include"][str(path)] = PLACE
        path.write_text(get_plotlyjs(), encoding="utf-8")

    def finalize(self, *_: Any) -> None:
        self._folder.cleanup()
