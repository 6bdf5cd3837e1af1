"""Shared figure style and fonts. Figure sizes are in inches; text and marker sizes in points."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import seaborn as sns
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.layout_engine import ConstrainedLayoutEngine

from pipeline.report.formatting import truncate_distinct

BLUE = "#2166ac"
ORANGE = "#e08214"
RED = "#d7191c"
GRAY = "#777777"
LIGHT_GRAY = "#eeeeee"
SMALL_FONT_SIZE = 8.5
NARROW_WIDTH = 5  # Fits a phone without scrolling.
MAX_DISTINCT_COLORS = 10  # The size of the colorblind-safe palette.
MAX_CAPTION_COLUMNS = 3  # Column names in a caption.

_DEFAULT_FONT = "DejaVu Sans"  # Bundled with Matplotlib.
_CJK_FONT_PATTERN = re.compile(
    r"(?i)sans.?(cjk|sc)|sourcehansans|msyh|pingfang|hiragino|wqy|simhei|heiti"
)


@dataclass(frozen=True)
class CaptionedFigure:
    figure: Figure
    caption: str  # Describes this run's result.


@dataclass(frozen=True)
class Fonts:
    families: list[str]
    has_all_glyphs: bool


def create_figure(width: float, height: float) -> Figure:
    """Create a figure outside pyplot, which leaves the caller's backend unchanged."""
    return Figure((width, height), layout="constrained")


def create_subplots(width: float, height: float, column_count: int = 1) -> tuple[Figure, Any]:
    """Create a figure and one row of axes."""
    figure = create_figure(width, height)
    return figure, figure.subplots(1, column_count)


def apply_layout(figure: Figure) -> None:
    """Compute and freeze the layout, so that saving the figure takes one draw instead of two."""
    FigureCanvasAgg(figure)
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)


def get_palette(color_count: int) -> list[Any]:
    """Return distinct colors, which are colorblind-safe if there are few."""
    name = "colorblind" if color_count <= MAX_DISTINCT_COLORS else "husl"
    return sns.color_palette(name, color_count)


def format_legend_labels(names: list[str]) -> list[str]:
    """Truncate, and prefix a space: a legend omits a label that starts with an underscore."""
    return [f" {name}" for name in truncate_distinct(names, 24)]


@contextmanager
def use_style(fonts: Fonts) -> Iterator[None]:
    """Apply the report's rcParams while figures are drawn and saved."""
    rc_params = {
        **sns.axes_style("ticks"),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 11,
        "axes.formatter.useoffset": False,
        "legend.frameon": False,
        "font.family": [*fonts.families, "sans-serif"],
        "figure.dpi": 130,
        "text.parse_math": False,  # A name may contain dollar signs.
        "svg.fonttype": "none",
        "svg.hashsalt": "svm-pipeline",
    }
    with matplotlib.style.context(["default", rc_params]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The stage reports this once.
        yield


def find_fonts(text: str) -> Fonts:
    """Return the default font, and the system fonts needed for the letters in `text`."""
    families = [_DEFAULT_FONT]
    code_points = {ord(character) for character in set(text) if character.isalpha()}
    missing = code_points - FT2Font(font_manager.findfont(_DEFAULT_FONT)).get_charmap().keys()
    # Matplotlib's font cache lacks the fonts that were installed after it was built.
    paths = font_manager.findSystemFonts() if missing else []
    for path in sorted(paths, key=_rank_font):
        try:
            font = FT2Font(path)
            if covered := missing & font.get_charmap().keys():
                font_manager.fontManager.addfont(path)
                families.append(_get_family_name(font))
                missing -= covered
        except OSError, RuntimeError:
            continue  # FreeType cannot read the file.
        if not missing:
            break
    return Fonts(families, not missing)


def _rank_font(path: str) -> tuple[bool, bool, str]:
    return not _CJK_FONT_PATTERN.search(path), "Bold" in path, path


def _get_family_name(font: FT2Font) -> str:
    """Prefer Noto's Chinese face: the collection opens with the Japanese, whose glyphs differ."""
    chinese = font.family_name.replace("CJK JP", "CJK SC")
    return chinese if chinese in font_manager.fontManager.get_font_names() else font.family_name
