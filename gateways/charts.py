"""Matplotlib figures in the shape that E2B's and Daytona's SDKs share."""

import re
from datetime import datetime, timedelta
from typing import Any

MIME_TYPE = "application/vnd.roost.chart+json"

Json = dict[str, Any]


def translate(figure: Any) -> Json | None:
    """Convert the value under `MIME_TYPE` in a result. The guest wrote it, so a malformed one gives None."""
    try:
        charts = [_chart(plot) for plot in figure["plots"]]
        if len(charts) > 1:
            return {"type": "superchart", "title": figure["title"] or None, "elements": charts}
        return charts[0]
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
        return None


def _chart(plot: Json) -> Json:
    kinds = {series["type"] for series in plot["series"]}
    kind = next((kind for kind in ("box", "bar", "pie", "line", "scatter") if kind in kinds), "unknown")
    found = [series for series in plot["series"] if series["type"] == kind]
    chart: dict[str, Any] = {
        "type": "box_and_whisker" if kind == "box" else kind,
        "title": plot["title"] or None,
        "elements": [],
    }
    if kind == "unknown":
        return chart
    if kind == "pie":
        slices = [{"label": it["label"], "angle": round(it["share"] * 360, 4), "radius": it["radius"]} for it in found]
        return chart | {"elements": slices}
    # For bars and boxes, x is the axis of the categories whichever way they lie.
    x, y = (plot["y"], plot["x"]) if found[0].get("orientation") == "horizontal" else (plot["x"], plot["y"])
    chart |= _captions("x", x) | _captions("y", y)
    if kind == "box":
        return chart | {"elements": [_box(series, x) for series in found]}
    labels = [series["label"] or f"{'Line' if kind == 'line' else 'Group'} {at}" for at, series in enumerate(found)]
    if kind == "bar":
        chart["elements"] = [
            {"group": label, "label": _category(x, place), "value": value}
            for label, series in zip(labels, found, strict=True)
            for place, value in series["points"]
        ]
        return chart
    chart["elements"] = [
        {"label": label, "points": [[_value(x, across), _value(y, up)] for across, up in series["points"]]}
        for label, series in zip(labels, found, strict=True)
    ]
    return chart | _ticks("x", x) | _ticks("y", y)


def _captions(name: str, axis: Json) -> Json:
    unit = re.search(r"\s\(([^()]*)\)|\[([^\[\]]*)\]", axis["label"][:500])
    return {f"{name}_label": axis["label"] or None, f"{name}_unit": unit and (unit[1] or unit[2])}


def _ticks(name: str, axis: Json) -> Json:
    ticks = [_value(axis, tick) for tick in axis["ticks"]]
    return {f"{name}_ticks": ticks, f"{name}_tick_labels": axis["tick_labels"], f"{name}_scale": axis["scale"]}


def _box(series: Json, axis: Json) -> Json:
    figures = zip(("min", "first_quartile", "median", "third_quartile", "max"), series["quartiles"], strict=True)
    return {"label": _category(axis, series["position"]), "outliers": series["outliers"], **dict(figures)}


def _value(axis: Json, number: float | None) -> float | str | None:
    if number is None:
        return None
    return (datetime(1970, 1, 1) + timedelta(days=number)).isoformat() if axis["scale"] == "datetime" else float(number)


def _category(axis: Json, place: float) -> str:
    """Name the category at a position on an axis. Grouped bars stand beside their tick, so the nearest one counts."""
    ticks = zip(axis["ticks"][:200], axis["tick_labels"], strict=False)
    distance, label = min(((abs(tick - place), label) for tick, label in ticks), default=(1, ""))
    return label if distance < 0.5 else str(_value(axis, place))
