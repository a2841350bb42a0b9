"""Run once in each Python kernel, so that tables and charts also come as data."""

import json
from typing import Any

from IPython import get_ipython
from IPython.core.formatters import BaseFormatter

MAX_ROWS = 1000
MAX_POINTS = 10_000


def is_a(value: object, package: str, *names: str) -> bool:
    """By name, so that no kernel pays for importing a library that it does not use."""
    return any(kind.__module__.startswith(package) and kind.__name__ in names for kind in type(value).__mro__)


def table(frame: Any) -> dict[str, Any] | None:
    if not is_a(frame, "pandas", "DataFrame"):
        return None
    text = frame.head(MAX_ROWS).to_json(orient="split", date_format="iso", default_handler=str)
    return {**json.loads(text), "total_rows": len(frame)}


def chart(figure: Any) -> dict[str, Any] | None:
    if not is_a(figure, "matplotlib", "Figure"):
        return None
    plots = [
        {
            "title": axes.get_title(),
            **{name: describe_axis(axis) for name, axis in (("x", axes.xaxis), ("y", axes.yaxis))},
            "series": series_of(axes),
        }
        for axes in figure.axes
    ]
    described = {"title": figure._suptitle.get_text() if figure._suptitle else "", "plots": plots}
    return json.loads(json.dumps(described, default=lambda array: array.tolist()), parse_constant=lambda _: None)


def describe_axis(axis: Any) -> dict[str, Any]:
    ticks = axis.get_majorticklocs()
    labels = axis.get_major_formatter().format_ticks(ticks)
    return {"label": axis.get_label_text(), "scale": axis.get_scale(), "ticks": ticks, "tick_labels": labels}


def series_of(axes: Any) -> list[dict[str, Any]]:
    def series(kind: str, artist: Any, **data: Any) -> dict[str, Any]:
        label = artist.get_label() or ""
        return {"type": kind, "label": "" if label.startswith("_") else label, **data}

    found = [series("line", line, points=line.get_xydata()[:MAX_POINTS]) for line in axes.lines]
    for dots in axes.collections:
        if is_a(dots, "matplotlib", "PathCollection"):
            found.append(series("scatter", dots, points=dots.get_offsets()[:MAX_POINTS]))
    for bars in axes.containers:
        if is_a(bars, "matplotlib", "BarContainer"):
            across = 1 if bars.orientation == "horizontal" else 0
            places = [bar.get_bbox().get_points()[:, across].mean() for bar in bars]
            points = list(zip(places, bars.datavalues, strict=True))[:MAX_POINTS]
            found.append(series("bar", bars, points=points, orientation=bars.orientation))
    for wedge in axes.patches:
        if is_a(wedge, "matplotlib", "Wedge"):
            found.append(series("pie", wedge, share=(wedge.theta2 - wedge.theta1) / 360))
    return found


def install(mime_type: str, describe: Any) -> None:
    # Not registered by type: Matplotlib clears every such registration for figures when it picks its backend.
    class Formatter(BaseFormatter):
        def __call__(self, value: object) -> Any:
            try:
                return describe(value)
            except Exception:  # the picture or the HTML must still be shown
                return None

    display = get_ipython().display_formatter
    display.formatters[mime_type] = Formatter(parent=display)
    display.active_types = [*display.active_types, mime_type]


install("application/vnd.roost.table+json", table)
install("application/vnd.roost.chart+json", chart)
