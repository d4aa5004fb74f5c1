"""Plotly's JSON in one style, and the charts that studies and models share.

Names never go on an axis as data, where Plotly would read them as dates or numbers, nor into a
hover template: positions are numbers, and all text passes through `literal`.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fitsmith.report.figures import Chart
from fitsmith.report.scales import Scale
from fitsmith.report.text import literal, number, score

BLUE, ORANGE, RED, GREY, INK = "#2461d9", "#e07b16", "#d03a3a", "#98a2b3", "#1d2939"
PALE_BLUE = "#9dbcf2"
PALETTE = [BLUE, ORANGE, "#1a9c6b", "#a54fc4", RED, "#16a3b8", "#8a6d3b", "#667085"]
MAX_POINTS = 10_000  # more make a page slow, and add nothing that the eye can see
MAX_BARS = 15
Z_95 = 1.96  # standard deviations on each side of a 95% interval
_FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif'

Trace = dict[str, Any]


def chart(
    title: str,
    caption: str,
    traces: list[Trace],
    x: dict[str, Any],
    y: dict[str, Any],
    height: int = 340,
    **layout: Any,
) -> Chart:
    style = {
        "height": height,
        "font": {"family": _FONT, "size": 12, "color": "#475467"},
        "margin": {"l": 8, "r": 12, "t": 28, "b": 8},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "font": {"color": INK}, "align": "left"},
        "showlegend": sum(trace["showlegend"] for trace in traces) > 1,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    }
    return Chart(title, caption, traces, style | {"xaxis": x, "yaxis": y} | layout)


def axis(title: str, scale: Scale | None = None, **settings: Any) -> dict[str, Any]:
    found: dict[str, Any] = {
        "title": {"text": literal(title, 44), "standoff": 8, "font": {"size": 12}},
        "type": "log" if scale and scale.log else "linear",
        "automargin": True,
        "gridcolor": "#eceff3",
        "zeroline": False,
        "ticks": "",
        "ticklabelstandoff": 4,
        "exponentformat": "e",
        "minexponent": 7,
    }
    if scale:
        found["range"] = scale.padded()
    if scale and scale.log:
        ticks = Scale(scale.low / 1.1, scale.high * 1.1, log=True).ticks()
        found |= {"tickvals": ticks, "ticktext": list(map(number, ticks))}
    return found | settings


def named_axis(title: str, names: Sequence[str], **settings: Any) -> dict[str, Any]:
    """With the names at 0, 1, 2 and so on."""
    places = list(range(0, len(names), 1 + len(names) // 40))
    text = [literal(names[place], 22) for place in places]
    slanted = {"autotickangles": [0, -35, -90], "ticklabeloverflow": "allow"}
    return axis(title, tickvals=places, ticktext=text, showgrid=False, **settings) | slanted


def plain(values: Iterable[Any]) -> list[float | None]:
    """JSON has no NaN."""
    return [v if math.isfinite(v) else None for v in np.asarray(values, dtype=float).tolist()]


def hover(*lines: str) -> str:
    return "<br>".join(map(literal, lines))


def trace(
    kind: str, x: Any, y: Any, name: str = "", notes: Sequence[str] = (), **settings: Any
) -> Trace:
    """`notes` come from `hover`, one for each point."""
    shown = {"hoverinfo": "text", "hovertext": list(notes)} if len(notes) else {"hoverinfo": "skip"}
    named = {"name": literal(name, 40), "showlegend": bool(name)}
    return {"type": kind, "x": plain(x), "y": plain(y)} | named | shown | settings


def dots(
    x: Any, y: Any, colour: str, name: str = "", notes: Sequence[str] = (), **marker: Any
) -> Trace:
    size, opacity = (7, 0.8) if len(x) <= 300 else (5, 0.6) if len(x) <= 2000 else (3, 0.5)
    marker = {"color": colour, "size": size, "opacity": opacity} | marker
    return trace("scatter", x, y, name, notes, mode="markers", marker=marker)


def line(
    x: Any, y: Any, colour: str, name: str = "", notes: Sequence[str] = (), **style: Any
) -> Trace:
    style = {"color": colour, "width": 2} | style
    return trace("scatter", x, y, name, notes, mode="lines", line=style)


def guide(x: Any, y: Any) -> Trace:
    return line(x, y, GREY, dash="dash", width=1.5)


def band(x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str, name: str) -> Trace:
    outline = line(np.append(x, x[::-1]), np.append(low, high[::-1]), colour, name, width=0)
    return outline | {"fill": "toself", "fillcolor": colour}


def whiskers(above: Any, below: Any) -> dict[str, Any]:
    return {"array": plain(above), "arrayminus": plain(below), "thickness": 1, "width": 3}


def best_so_far(x: np.ndarray, values: np.ndarray, maximize: bool, end: float) -> Trace:
    """A staircase with a step at each record, carried on to `end`."""
    order = np.argsort(x, kind="stable")
    best = (np.maximum if maximize else np.minimum).accumulate(values[order])
    steps = np.flatnonzero(np.append(True, best[1:] != best[:-1]))
    x, best = np.append(x[order][steps], end), np.append(best[steps], best[-1])
    return line(x, best, BLUE, "best so far", shape="hv")


def off_scale(scale: Scale, values: np.ndarray) -> str:
    """A sentence for the caption, if any values are hidden."""
    hidden = int(np.count_nonzero((values < scale.low) | (values > scale.high)))
    return f" Results too poor to fit on the axis: {hidden:,}." if hidden else ""


def bars(
    title: str,
    caption: str,
    measure: str,
    values: Sequence[tuple[str, float]],
    errors: Sequence[float] = (),
    shares: bool = False,
) -> Chart:
    """Each name stands above its bar, which leaves the bars their width on a narrow screen."""
    places, lengths = np.arange(len(values)), np.array([length for _, length in values])
    amounts = [f"{length:.1%}" if shares else score(length) for length in lengths]
    notes = [hover(name, amount) for (name, _), amount in zip(values, amounts, strict=True)]
    drawn = trace("bar", lengths, places, notes=notes, orientation="h", width=0.32)
    drawn["marker"] = {"color": BLUE}
    if len(errors):
        drawn["error_x"] = whiskers(errors, errors) | {"color": INK}
    reach = np.array(errors) if len(errors) else 0
    left, right = min(0, (lengths - reach).min()), max(0, (lengths + reach).max())
    labels = captions_of_bars(left, [name for name, _ in values], amounts)
    span = (right - left) or 1
    x = axis(measure, range=plain([left - 0.01 * span, left + 1.04 * span]), fixedrange=True)
    x |= {"tickformat": ".0%"} if shares else {}
    y = axis("", visible=False, range=[len(values) - 0.6, -0.75], fixedrange=True)
    return chart(title, caption, [drawn, labels], x, y, height=80 + 38 * len(values))


def captions_of_bars(left: float, names: Sequence[str], amounts: Sequence[str]) -> Trace:
    """For horizontal bars at 0, 1, 2 and so on."""
    labels = trace("scatter", np.full(len(names), left), np.arange(len(names)) - 0.42, mode="text")
    labels |= {"textposition": "middle right", "textfont": {"color": INK}, "cliponaxis": False}
    pairs = zip(names, amounts, strict=True)
    return labels | {"text": [f"{literal(name, 47)}  <b>{amount}</b>" for name, amount in pairs]}
