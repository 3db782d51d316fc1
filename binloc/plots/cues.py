"""Spectrograms of the interaural cues."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from binloc.core.features.stft import POWER_FLOOR, Settings, to_ilpd
from binloc.plots import style

# Fixed, so that pictures compare. A head shadows by more only in its notches.
LEVEL_DIFFERENCE_DB, LEVEL_RANGE_DB = 25, 70
# Pooling a long recording leaves from half as many as these to all: about a figure's width in pixels.
MOST_COLUMNS = 1024


class Columns(NamedTuple):
    """Mean spectra (4, columns, bins), each of `frames` frames but for the last."""

    spectra: np.ndarray
    frames: int


def pooled_columns(blocks: Iterable[np.ndarray], bins: int) -> Columns:
    """Pool blocks of spectra (4, frames, bins), halving the resolution each time the columns run out."""
    totals = np.zeros((4, MOST_COLUMNS, bins))
    seen, width = 0, 1
    for block in blocks:
        while seen + block.shape[1] > MOST_COLUMNS * width:
            totals[:, : MOST_COLUMNS // 2] = totals[:, ::2] + totals[:, 1::2]
            totals[:, MOST_COLUMNS // 2 :] = 0
            width *= 2
        touched, starts = np.unique((seen + np.arange(block.shape[1])) // width, return_index=True)
        totals[:, touched] += np.add.reduceat(block, starts, axis=1)
        seen += block.shape[1]
    counts = np.minimum(seen - np.arange(0, seen, width), width)
    return Columns((totals[:, : len(counts)] / counts[:, None]).astype(np.float32), width)


@style.styled()
def cues_figure(columns: Columns, settings: Settings, name: str = "") -> Figure:
    """Level difference, phase difference and level over time and frequency. Digital silence is blank."""
    silent = columns.spectra[0] + columns.spectra[1] <= POWER_FLOOR
    ild, ipd, level = (np.ma.array(each, mask=silent).T for each in to_ilpd(columns.spectra))
    loudest = 0.0 if silent.all() else float(level.max())
    column_s = columns.frames * settings.hop_s
    pooled = f", in means of {column_s:.3g} s" if columns.frames > 1 else ""
    figure = style.titled(name, f"interaural cues{pooled}", 7.0)

    # Each frame is drawn at its middle.
    start_s = (settings.frame_samples - settings.hop_samples) / settings.rate_hz / 2
    half_bin_khz, top_khz = settings.frequencies_hz[1] / 2000, settings.rate_hz / 2000
    extent = (start_s, start_s + len(silent) * column_s, -half_bin_khz, top_khz + half_bin_khz)
    panels = (
        ("Level difference: above 0, the left ear is louder", "ILD (dB)", ild, "coolwarm"),
        ("Phase difference: by how much the left ear leads", "IPD (degrees)", np.degrees(ipd), style.CYCLIC),
        ("Level: where it is low, the cues are those of noise", "Level (dB re full scale)", level, "magma"),
    )
    limits = (-LEVEL_DIFFERENCE_DB, LEVEL_DIFFERENCE_DB), (-180, 180), (loudest - LEVEL_RANGE_DB, loudest)
    rows = figure.subplots(3, sharex=True)
    for axes, (title, label, values, colours), limit in zip(rows, panels, limits, strict=True):
        # Blending colours, not values, keeps +179 and -179 degrees from averaging to 0.
        image = axes.imshow(
            values,
            colormaps[colours],
            origin="lower",
            aspect="auto",
            extent=extent,
            interpolation_stage="rgba",
        )
        image.set_clim(*limit)
        ticks = range(-180, 181, 90) if colours == style.CYCLIC else None
        figure.colorbar(image, label=label, ticks=ticks, pad=0.015, aspect=14)
        axes.set(title=title, ylabel="Frequency (kHz)", ylim=(0, top_khz), xlim=(0, extent[1]))
        if silent.all():
            style.say(axes, "digital silence")
    rows[-1].set_xlabel(style.TIME_LABEL)
    return figure
