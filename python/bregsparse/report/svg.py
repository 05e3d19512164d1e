"""A matplotlib chart as markup for a page."""

import warnings
from collections.abc import Callable
from io import StringIO
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In inches: the page's column of text.
FULL_WIDTH = 9.6
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def as_svg(
    draw: Callable[["Axes"], object], description: str, height: float, width: float = FULL_WIDTH
) -> Markup:
    """The same bytes for the same chart, whatever the user's matplotlibrc says."""
    import matplotlib
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    text = StringIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        # The browser sets the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        matplotlib.rcdefaults()
        # The salt also keeps apart the ids of the charts on one page.
        matplotlib.rcParams.update(_STYLE | {"svg.hashsalt": description})
        figure = Figure((width, height), layout="constrained")
        FigureCanvasSVG(figure)
        draw(figure.add_subplot())
        figure.savefig(text, format="svg", dpi=150, metadata=_NO_METADATA)
    # matplotlib has escaped the text.
    markup = Markup(text.getvalue().partition("<svg ")[2])
    return Markup('<svg role="img" aria-label="{}" ').format(description) + markup
