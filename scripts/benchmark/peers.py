"""binloc against other libraries that do the same jobs. Calls are timed, so imports count on neither side."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import get_args

import costs
import gllim_peer
import numpy as np
import soundfile
from commands import SEPARATE, WINDOWS
from markdown_report import Row, Table
from material import Coverage, Material

from binloc.core.features.cues import usable_bins
from binloc.core.features.stft import Settings

_SETTINGS = Settings()
_EARS_M = np.array([[0, 0], [0.09, -0.09], [0, 0]])
_SEPARATION_FRAME = 1024


def pyroomacoustics(material: Material) -> Table:
    sizes = material.sizes

    def rows() -> Iterator[Row]:
        walk = material.recording(WINDOWS.scene, 3 * sizes.peer_s, _SETTINGS.rate_hz)
        pair = material.recording(SEPARATE.scene, sizes.peer_s, _SETTINGS.rate_hz)
        contests = [(WINDOWS, walk, c, "SRP", partial(_srp, walk, c)) for c in get_args(Coverage)]
        contests.append((SEPARATE, pair, "arc", "FastMNMF2", partial(_fastmnmf2, pair)))
        for command, sound, coverage, name, peer in contests:
            ours, theirs = command.run_here(material, sound, coverage), costs.of_call(peer, sizes.runs)
            yield (
                *(f"`{command.name}`", f"{soundfile.info(sound).duration:g} s", coverage, name),
                *(ours.cpu_s, theirs.cpu_s, theirs.cpu_s / ours.cpu_s, ours.peak_bytes / theirs.peak_bytes),
            )

    # Loaded now, so that no timed call pays for it.
    import pyroomacoustics  # noqa: F401

    caption = (
        "Against pyroomacoustics, as Python calls at 16 kHz. SRP has binloc's STFT and band, and tries every "
        "degree of the arc, or about every 5 degrees of the sphere. FastMNMF2 runs its default iterations."
    )
    columns = ("command", "input", "model", "peer", "CPU s", "peer's", "times faster", "memory x peer's")
    return Table(caption, columns, rows())


def xllim(python: str, material: Material) -> Table:
    def rows() -> Iterator[Row]:
        figures = gllim_peer.measure(python, *material.sizes.gllim)
        for dtype in ("float64", "float32"):
            for job in ("iteration", "inversion"):
                ours, theirs = figures[f"{dtype}_{job}_s"], figures[f"xllim_{job}_s"]
                gap = figures[f"{dtype}_difference"] if job == "inversion" else ""
                yield job, dtype, ours, theirs, theirs / ours, gap

    caption = (
        "`binloc.gllim` against xllim at N = {}, D = {}, K = {}: an EM iteration, and inverting one vector. "
        "The difference is the greatest in the posteriors' weights, means and covariances, as a share of "
        "xllim's greatest value."
    ).format(*material.sizes.gllim)
    return Table(caption, ("job", "type", "CPU s", "xllim's", "times faster", "difference"), rows())


def _srp(sound: Path, coverage: Coverage) -> None:
    from pyroomacoustics import doa, hann, transform

    frame, hop = _SETTINGS.frame_samples, _SETTINGS.hop_samples
    grid = {"azimuth": np.radians(np.arange(-90, 91))} if coverage == "arc" else {"dim": 3, "n_grid": 1650}
    search = doa.SRP(_EARS_M, _SETTINGS.rate_hz, frame, **grid)
    bins = np.arange(_SETTINGS.bins)[usable_bins(_SETTINGS)]
    for second in soundfile.blocks(sound, _SETTINGS.rate_hz, dtype="float32"):
        search.locate_sources(transform.stft.analysis(second, frame, hop, hann(frame)).T, freq_bins=bins)


def _fastmnmf2(sound: Path) -> None:
    from pyroomacoustics import bss, hann
    from pyroomacoustics.transform import stft

    frame, hop, window = _SEPARATION_FRAME, _SEPARATION_FRAME // 4, hann(_SEPARATION_FRAME)
    talkers = bss.fastmnmf2(stft.analysis(soundfile.read(sound)[0], frame, hop, window), n_src=2)
    stft.synthesis(talkers, frame, hop, stft.compute_synthesis_window(window, hop))
