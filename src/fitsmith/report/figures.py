"""The kinds of figure, and the page that holds them. Each shows itself and can be saved."""

import math
import os
import sys
import tempfile
import textwrap
import webbrowser
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from fitsmith.persistence.atomic import atomic_write, check_writable
from fitsmith.persistence.file_kinds import PAGE, holds_anything, kind_by_content
from fitsmith.report.text import aligned, literal, number
from fitsmith.runtime.extras import needs_extra
from fitsmith.version import __version__

if TYPE_CHECKING:
    import plotly.graph_objects as go

DEFAULT_PATH = Path("report.html")
_CAPTION_WIDTH = 100  # characters
_PLOTLY_CONFIG = {
    "displaylogo": False,
    "responsive": True,
    "showSendToCloud": False,
    "showTips": False,
    "typesetMath": False,
    "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
}


class NoPlot(ValueError):
    """The data cannot give this plot."""


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: str
    note: str = ""


@dataclass(repr=False)
class Document(ABC):
    title: str
    _frame_height: ClassVar[int] = 560

    @abstractmethod
    def to_html(self) -> str:
        """A whole page, which needs no other file and no network."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_html` to a file, atomically."""
        path = destination(path)
        content = self.to_html().encode()
        with atomic_write(path) as file:
            file.write(content)

    def show(self) -> None:
        """Display it in the notebook, or else open it in the browser."""
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if hasattr(shell, "kernel"):
            sys.modules["IPython.display"].display(self)
            return
        with tempfile.NamedTemporaryFile(prefix="fitsmith-", suffix=".html", delete=False) as file:
            file.write(self.to_html().encode())
        if not webbrowser.open(Path(file.name).as_uri()):
            print(f"No browser was found. The page is in {file.name}", file=sys.stderr)

    def _repr_html_(self) -> str:
        """A frame keeps the notebook's styles and scripts apart from the page's."""
        return render("frame.html", document=self, height=self._frame_height)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.title!r}: call .show() or .save('name.html')>"


@dataclass(repr=False)
class Figure(Document):
    caption: str
    wide: bool = field(default=False, kw_only=True)
    """Whether it takes a whole row of the page."""
    kind: ClassVar[str]
    """The macro in figures.html that draws it."""

    def to_html(self) -> str:
        return _page_html("figure.html", [self], title=self.title, figure=self)


@dataclass(repr=False)
class Chart(Figure):
    """Plotly's JSON, with any text of the user's made `literal`."""

    kind = "chart"
    data: list[dict[str, Any]]
    layout: dict[str, Any]

    def to_plotly(self) -> "go.Figure":
        """A Plotly figure, to restyle or to export."""
        with needs_extra("plotly", "to_plotly"):
            import plotly.graph_objects as go

        lines = textwrap.wrap(self.caption, _CAPTION_WIDTH)
        caption = {"text": "<br>".join(literal(line, _CAPTION_WIDTH) for line in lines)}
        title = {"text": literal(self.title), "subtitle": caption, "x": 0.01, "y": 1}
        title |= {"yanchor": "top", "pad": {"t": 14}}
        figure = go.Figure(self.data, self.layout | {"template": "none", "title": title})
        heading = 44 + 16 * len(lines)
        return figure.update_layout(margin_t=28 + heading, height=self.layout["height"] + heading)

    def _ipython_display_(self) -> None:
        """Plotly's own route where there is one, as a frame carries a copy of plotly.js."""
        bundle = find_spec("plotly") and self.to_plotly()._repr_mimebundle_(config=_PLOTLY_CONFIG)
        bundle = (bundle or {"text/html": self._repr_html_()}) | {"text/plain": repr(self)}
        sys.modules["IPython.display"].display(bundle, raw=True)


@dataclass(repr=False)
class Parallel(Figure):
    kind = "parallel"
    data: dict[str, Any]
    """What parallel.js draws."""


@dataclass(repr=False)
class TableFigure(Figure):
    kind = "table"
    columns: list[str]
    rows: Sequence[Sequence[Any]]
    """Text, numbers and None."""
    shares: Sequence[str] = ()
    """The columns that hold numbers from 0 to 1, to be shown as percentages."""
    digits: int = 5
    most_shown: int | None = None
    """The rest appear when a filter or another order brings them to the top."""
    of_trials: bool = False
    """Whether the first column is a trial's number, so that the parallel plot filters the rows."""

    def numbers_as_text(self) -> list[dict[Any, str]]:
        """For each column, how each of its numbers is written."""
        written = []
        for place, name in enumerate(self.columns):
            cells = {row[place] for row in self.rows}
            values = [v for v in cells if not isinstance(v, str | None) and not math.isnan(v)]
            texts = (
                [f"{v:.1%}" for v in values]
                if name in self.shares
                else aligned(values, self.digits)
            )
            written.append(dict(zip(values, texts, strict=True)))
        return written


@dataclass(repr=False)
class Confusion(Figure):
    kind = "confusion"
    labels: list[str]
    counts: list[list[float]]
    """By true class, then by predicted class."""
    pooled: bool
    """Whether the last label stands for several classes."""


@dataclass(repr=False)
class ThresholdSlider(Figure):
    kind = "threshold"
    positive: str
    negative: str
    data: dict[str, Any]
    """What threshold.js shows."""


@dataclass(repr=False)
class Code(Figure):
    kind = "code"
    excerpt: str
    script: str


@dataclass
class TreeItem:
    label: str
    note: str = ""
    children: list["TreeItem"] = field(default_factory=list)
    marked: bool = False


@dataclass(repr=False)
class Tree(Figure):
    kind = "tree"
    nodes: list[TreeItem]


@dataclass(repr=False)
class Page(Document):
    """A report. Once written it stands for its file, wherever a path is taken."""

    subtitle: str
    tiles: list[Tile]
    notices: list[str]
    sections: dict[str, list[Figure]]
    footnotes: list[str] = field(default_factory=list)
    lead: str = ""
    """The main finding, which stands under the title."""
    path: Path = field(default=DEFAULT_PATH, init=False)
    _frame_height = 800

    def to_html(self) -> str:
        figures = [figure for section in self.sections.values() for figure in section]
        return _page_html("page.html", figures, title=self.title, page=self)

    def write(self, path: Path) -> "Page":
        self.save(path)
        self.path = path
        return self

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Report in {self.path}>"


def destination(path: str | os.PathLike[str] | None) -> Path:
    """The path, checked before the work of making the page. A page replaces only another page."""
    if not isinstance(path, str | os.PathLike | None):
        raise TypeError(f"path must be a file's name or None; got a {type(path).__name__}.")
    target = DEFAULT_PATH if path is None else Path(path)
    if target.suffix.lower() in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
        raise ValueError(f"This is saved as a page, so its name should end in .html: {target}")
    check_writable(target, PAGE)
    if path is None and holds_anything(target) and kind_by_content(target) != PAGE:
        raise ValueError(f"{target} exists, and is not from fitsmith. Name the file to write.")
    return target


def card(
    title: str, subtitle: str, tiles: list[Tile], notes: list[str], *tables: TableFigure
) -> str:
    """A summary for a notebook. It has no script, so that previews show it too."""
    parts = {"subtitle": subtitle, "tiles": tiles, "notes": notes, "tables": tables}
    return render("card.html", title=title, **parts)


def render(template: str, **values: Any) -> str:
    text = _templates().get_template(template).render(values)
    return text.encode(errors="backslashreplace").decode()  # a name may not be valid Unicode


def _page_html(template: str, figures: list[Figure], **values: Any) -> str:
    kinds = {figure.kind for figure in figures}
    return render(template, kinds=kinds, plotly=_plotly_js() if "chart" in kinds else "", **values)


def _plotly_js() -> str:
    """The copy that the build added. A source tree that was never built uses Plotly's own."""
    if (bundled := files("fitsmith.report") / "plotly.min.js").is_file():
        return bundled.read_text(encoding="utf-8")
    with needs_extra("plotly", "A chart"):
        from plotly.offline import get_plotlyjs
    return get_plotlyjs()


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("fitsmith.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = number
    templates.globals |= {"version": __version__, "plotly_config": _PLOTLY_CONFIG}
    templates.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    return templates
