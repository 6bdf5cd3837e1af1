"""The monitoring result as a self-contained HTML page."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from pipeline.explanation.formatting import format_cell_value, format_date, format_range
from pipeline.metrics.registry import get_display_name
from pipeline.model.model import Model
from pipeline.monitoring.drift import ColumnDrift
from pipeline.monitoring.monitor import MonitoringResult
from pipeline.report.formatting import format_value
from pipeline.utils.errors import format_names

UNKNOWN_BIN_LABEL = "(rare or new)"  # In the reference, it holds the categories that occur once.
_MAX_ALERTS = 12  # One screen. The list of columns marks the others.
_TOP_COLUMN_COUNT = 25  # These are shown even without an alert.
_MAX_COLUMNS = 100  # Including those with an alert.
_EDGE_DECIMALS = 12  # A sparse column has an edge just below zero.


class HistogramBar(NamedTuple):
    """One bin's fraction of the values, in the reference and in the monitored file."""

    label: str
    reference: float
    current: float


def render_monitoring_page(
    result: MonitoringResult, model: Model, file_name: str, model_name: str
) -> str:
    """Return the HTML page, with the file and the model named as on the command line."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        display_name=get_display_name,
        format_value=format_value,
        format_names=format_names,
        bars=partial(build_bars, model=model),
    )
    with_alerts = [drift for drift in result.columns[_TOP_COLUMN_COUNT:] if drift.alert]
    return environment.get_template("page.html").render(
        result=result,
        file_name=file_name,
        model_name=model_name,
        alerts=result.alerts[:_MAX_ALERTS],
        columns=(result.columns[:_TOP_COLUMN_COUNT] + with_alerts)[:_MAX_COLUMNS],
    )


def build_bars(drift: ColumnDrift, model: Model) -> list[HistogramBar]:
    """Return a labeled bar for each nonempty bin."""
    labels = _format_bin_labels(drift, model)
    current = np.nan_to_num(drift.current.bin_fractions).tolist()
    bars = map(HistogramBar, labels, drift.reference.bin_fractions, current, strict=True)
    return [bar for bar in bars if bar.reference + bar.current > 0]


def _format_bin_labels(drift: ColumnDrift, model: Model) -> list[str]:
    if drift.column_type == "prediction":
        categories = model.schema.classes
    elif drift.column_type == "category":
        encoding = model.preprocessor.one_hot_encodings[drift.name]
        categories = encoding.categories + encoding.infrequent_categories
    else:
        is_date = drift.column_type == "date"
        edges = np.ceil(drift.edges) if is_date else drift.edges.round(_EDGE_DECIMALS) + 0.0
        format_edge = format_date if is_date else format_cell_value
        ranges = [format_range(low, high, drift.column_type) for low, high in pairwise(edges)]
        return [f"below {format_edge(edges[0])}", *ranges, f"above {format_edge(edges[-1])}"]
    bin_count = len(drift.edges)  # Categories are assigned to the bins in round-robin order.
    labels = [
        format_cell_value(", ".join(categories[start::bin_count])) for start in range(bin_count)
    ]
    return [*labels, UNKNOWN_BIN_LABEL]
