"""Run once in each Python kernel, so that tables and charts also come as data."""

import json
import os
from collections.abc import Iterator
from typing import Any

from IPython import get_ipython
from IPython.core.formatters import BaseFormatter
from IPython.display import display

MAX_ROWS = 1000
MAX_POINTS = 10_000


def is_a(value: object, package: str, *names: str) -> bool:
    """Test a value's class by name, so that no kernel pays for importing a library that it does not use."""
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
    labels = list(map(str, axis.get_major_formatter().format_ticks(ticks)))
    converter, scale = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter, axis.get_scale()
    if is_a(converter, "matplotlib", "StrCategoryConverter"):
        scale = "categorical"
    elif is_a(converter, "matplotlib", "DateConverter", "_SwitchableDateConverter"):
        scale = "datetime"  # in days since 1970
    return {"label": axis.get_label_text(), "scale": scale, "ticks": ticks, "tick_labels": labels}


def series_of(axes: Any) -> list[dict[str, Any]]:
    def series(kind: str, artist: Any, **data: Any) -> dict[str, Any]:
        label = artist.get_label() or ""
        return {"type": kind, "label": "" if label.startswith("_") else label, **data}

    if boxes := list(boxes_of(axes.lines)):  # the lines are only their parts
        return boxes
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
            found.append(series("pie", wedge, share=(wedge.theta2 - wedge.theta1) / 360, radius=wedge.r))
    return found


def boxes_of(lines: list[Any]) -> Iterator[dict[str, Any]]:
    """Recognise box plots among a chart's lines.

    Matplotlib keeps no record of one: it only draws each box's two whiskers, two caps, median and outliers.
    """
    lines = list(lines)
    for at in range(len(lines) - 4):
        parts = [line.get_xydata() for line in lines[at : at + 5]]
        if any(len(part) != 2 for part in parts):
            continue
        low, high, low_cap, high_cap, median = parts
        for across, along, orientation in ((0, 1, "vertical"), (1, 0, "horizontal")):
            in_line = len({*low[:, across], *high[:, across]}) == 1 and median[0, along] == median[1, along]
            if in_line and {*low_cap[:, along]} == {low[1, along]} and {*high_cap[:, along]} == {high[1, along]}:
                dots = [line for line in lines[at + 5 : at + 7] if line.get_linestyle() == "None"]  # a mean comes first
                yield {
                    "type": "box",
                    "label": "",
                    "orientation": orientation,
                    "position": low[0, across],
                    "quartiles": [low[1, along], low[0, along], median[0, along], high[0, along], high[1, along]],
                    "outliers": dots[-1].get_xydata()[:MAX_POINTS, along] if dots else [],
                }


def show_saved_images() -> None:
    from PIL.Image import Image

    save = Image.save

    def save_and_show(image: Any, fp: Any, *args: Any, **options: Any) -> None:
        save(image, fp, *args, **options)
        if isinstance(fp, str | os.PathLike):
            display(image)

    Image.save = save_and_show


def install(mime_type: str, describe: Any) -> None:
    # Not registered by type: Matplotlib clears every such registration for figures when it picks its backend.
    class Formatter(BaseFormatter):
        def __call__(self, value: object) -> Any:
            try:
                return describe(value)
            except Exception:  # the picture or the HTML must still be shown
                return None

    formatter = get_ipython().display_formatter
    formatter.formatters[mime_type] = Formatter(parent=formatter)
    formatter.active_types = [*formatter.active_types, mime_type]


if get_ipython():  # a plain program only borrows `chart`
    install("application/vnd.roost.table+json", table)
    install("application/vnd.roost.chart+json", chart)
    if os.environ.get("ROOST_SHOW_SAVED_IMAGES"):
        show_saved_images()
