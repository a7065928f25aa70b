"""Call a plot function on a new figure, and read back what it drew."""

import io

import numpy as np
import pytest


def create_figure():
    """Return a figure that pyplot does not track. The test skips without Matplotlib."""
    return pytest.importorskip("matplotlib.figure").Figure()


def draw_plot(plot_function, *arguments, **options):
    """Call `plot_function` on the axes of a new figure, unless `options` has an `ax`."""
    return plot_function(*arguments, **{"ax": create_figure().subplots(), **options})


def get_artists(axes, gid):
    return [artist for artist in axes.get_children() if artist.get_gid() == gid]


def get_artist(axes, gid):
    """Return the only artist of `axes` that has the id `gid`."""
    (artist,) = get_artists(axes, gid)
    return artist


def get_scatter_points(axes):
    """Return the x and the y coordinates of the plotted observations."""
    return np.asarray(get_artist(axes, "observations").get_offsets()).T


def render_figure(axes):
    """Render the figure of `axes`, which runs its layout and parses its text."""
    axes.figure.savefig(io.BytesIO(), format="raw", dpi=30)
