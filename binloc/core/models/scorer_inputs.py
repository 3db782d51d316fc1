"""What the scorer is shown of windows and of directions, the same in learning and in use.

Bands are in hertz, so that any rate and frame will do. Each window's own ITD is taken out of its cues, and
each direction's out of those expected. A window from the right is mirrored, and so are its directions.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from binloc.core.features import cues
from binloc.core.features.background import gain
from binloc.core.features.itd import PLAIN_DELAY_HZ
from binloc.core.features.stats import CueStats
from binloc.core.models.cones import cone_of
from binloc.core.models.fine import ALPHA_BANDS, FineTerm, MeanCues
from binloc.core.models.head import LEVEL_CENTRES_HZ, band_means, searched
from binloc.core.space.directions import unit, wrap_deg
from binloc.core.space.products import TiledVectors
from binloc.core.space.region import Region

# Bands widen from about 150 to 350 Hz, which resolves the shoulder's echo and the pinna's notches.
BANDS = 32
CORNER_HZ = 6000.0
# The coarse term is computed at directions this far apart, and interpolated.
COARSE_DEG = 10.0
# Rival explanations are tried on rows of the lattice about this far apart.
_RIVAL_ROWS_DEG = 16.0
# Mirroring negates the ILD, the sine of the IPD and y, among a direction's inputs.
MIRROR = np.r_[np.repeat([-1, 1, -1, 1, 1], BANDS), 1, -1, 1, np.ones(ALPHA_BANDS)].astype(np.float32)
_INVERT = np.array([1, 1, -1, -1], np.float32)[:, None]


class WindowInputs(NamedTuple):
    """Arrays over N windows."""

    inputs: np.ndarray  # (N, inputs) for the encoder
    cues: np.ndarray  # (N, 5 * BANDS) to compare with the first inputs of each direction
    mirrored: np.ndarray  # (N,)
    best: np.ndarray  # (N,) the index among the directions of the one whose cues fit best
    cone: np.ndarray  # (N,) the index of its cone of confusion


class ScorerInputs:
    """For one head, the region that it was trained on, and one whitening.

    That has `background_share` of a `background` (4, bins) in it.
    """

    def __init__(
        self,
        fine: FineTerm,
        region: Region,
        background_share: float,
        background: np.ndarray | None,
    ) -> None:
        self._fine, head, lattice = fine, fine.head, fine.table.lattice
        hertz, bins = head.frequencies_hz, fine.bins
        self._bands = cues.triangles(hertz, BANDS, CORNER_HZ)
        self._band_hz = hertz @ self._bands / (self._bands.sum(axis=0) + 1e-9)
        self._averages = [each / (each.sum(axis=0) + np.float32(1e-9)) for each in (self._bands, fine.bands)]
        self._to_power = cues.whitening(head.diffuse)[0, :, bins]
        self._background = None if background is None else background[:, bins]
        self._unwhitener = cues.unwhitening(fine.whitener[..., bins])

        low, high, bottom, top = searched(region)
        self._azimuths, self._elevations = _steps(low, high), _steps(bottom, top)
        self._across = _interpolation(lattice.azimuth.nodes_deg, self._azimuths)
        self._up = _interpolation(lattice.elevation.nodes_deg, self._elevations)
        doa = unit(self._azimuths, self._elevations[:, None]).reshape(-1, 3)
        self.directions = self.described(doa)

        stride = round(_RIVAL_ROWS_DEG / np.diff(lattice.elevation.nodes_deg).max(initial=1))
        rows = lattice.centres.reshape(lattice.shape)[min(stride, lattice.shape[0]) // 2 :: stride]
        self._rivals = TiledVectors(fine.table.matrix[rows.ravel()])
        itd_s, settings = np.abs(head.itd_s(doa)).max(), head.settings
        lags_s = np.fft.fftfreq(settings.frame_samples, settings.rate_hz / settings.frame_samples)
        self._possible_lags = np.abs(lags_s) <= 1.3 * itd_s + 1 / settings.rate_hz
        lean = cues.length(cues.STOKES[1:] @ head.diffuse[:, bins])
        self._about_head = np.r_[
            np.log(head.cue_error + 1e-3).clip(max=1) @ self._averages[1],
            lean @ self._averages[1],
            [region.is_arc, region.all_round, head.is_head, np.log(1e3 * itd_s + 0.1)],
            self.directions[:, 3 * BANDS : 4 * BANDS].std(),
            [self.directions[:, -ALPHA_BANDS:].mean(), np.log(hertz[1] - hertz[0]), np.log(settings.hop_s)],
            [background_share, background_share > 0],
        ]

    def described(self, doa: np.ndarray) -> np.ndarray:
        """(N, inputs): the cues and levels expected from each direction, itself, and GLLiM's noise there."""
        head, (narrow, wide) = self._fine.head, self._averages
        at_knots, levels_db = head.expect(doa)
        expected = self._aligned(at_knots @ (head.basis @ narrow), np.ones((len(doa), BANDS)))
        to_bands = [np.interp(self._band_hz, LEVEL_CENTRES_HZ, row) for row in np.eye(len(LEVEL_CENTRES_HZ))]
        levels = levels_db / 10 @ np.array(to_bands)
        shares = band_means(wide.T, head.knots).T * (len(wide) / head.knots)
        error = np.log10(head.squared_error(doa).clip(1e-3, 3)) @ shares
        return np.column_stack([expected.reshape(len(doa), -1), levels, levels, doa, error]).astype(
            np.float32
        )

    def nearest(self, azimuth_deg: np.ndarray, elevation_deg: np.ndarray) -> np.ndarray:
        """The index among `directions` of each of these."""
        across = np.abs(wrap_deg(azimuth_deg[..., None] - self._azimuths)).argmin(axis=-1)
        return (
            np.abs(elevation_deg[..., None] - self._elevations).argmin(axis=-1) * len(self._azimuths) + across
        )

    def on_lattice(self, values: np.ndarray) -> np.ndarray:
        """Values (N, directions) at the lattice's nodes."""
        rows = values.reshape(len(values), len(self._elevations), -1)
        return (self._up @ rows @ self._across.T).reshape(len(values), -1)

    def windows(self, stats: CueStats, heard: MeanCues, plain: np.ndarray, divided: bool) -> WindowInputs:
        """`plain` is the fine term without alpha. `divided` statistics are one talker's share of a window."""
        fine, lattice, count = self._fine, self._fine.table.lattice, len(stats)
        bins, hertz = fine.bins, fine.head.frequencies_hz
        cell = plain.take(lattice.centres, axis=1).argmax(axis=1)
        around = lattice.maxima(plain, np.arange(count), cell)
        point = around.argmax(axis=1)
        best = lattice.points[cell, point]
        mu = cues.rescale(lattice.at(fine.table.matrix, cell, point).reshape(count, 3, -1))
        mirrored = best[:, 1] < 0
        side = np.where(mirrored, np.float32(-1), np.float32(1))[:, None]

        # In each band: the direct sound's cues, and how much sound there was.
        direct = cues.delayed(cues.unwhitened(self._unwhitener, heard.y), -fine.head.itd_s(best), hertz)
        total = stats.total[..., bins]
        power = np.abs(np.einsum("cf,ncf->nf", fine.whitener[0, :, bins], total))
        source = np.einsum("cf,ncf->nf", self._to_power, total)
        beside_background = np.zeros((count, 5 * ALPHA_BANDS), np.float32)
        if self._background is not None:
            amount = stats.frames * gain(total, stats.frames, self._background)
            source -= np.outer(amount, np.einsum("cf,cf->f", self._to_power, self._background))
            beside_background = self._beside(total, amount[:, None, None] * self._background, heard)
        known = stats.heard[:, bins]
        rows = [heard.kappa, known, heard.direct_share, np.abs(source), power, stats.floor[:, bins]]
        means = _in_bands([*(direct * heard.kappa[:, None]).swapaxes(0, 1), *rows], self._averages[0])
        kappa, known_band, share, source, power, floor = means[:, 3:].swapaxes(0, 1) + cues.TINY
        mean = means[:, :3] / kappa[:, None]
        aligned = self._aligned(mean, np.sqrt(kappa / kappa.max(axis=1, keepdims=True)))
        nearest = self.nearest(*lattice.angles_deg(cell))
        expected = self.directions[nearest, : 3 * BANDS].reshape(aligned.shape)
        say = known_band + 1e-3 * (self._band_hz > 0)
        drr = _centred(np.log10(share.clip(0.05, 0.995) / (1 - share.clip(0.05, 0.995))), say)
        level = _centred(np.log10(np.maximum(source / source.max(axis=1, keepdims=True), 1e-7)), say)
        (ild, cos, sin), (own_ild, own_cos, own_sin) = aligned.swapaxes(0, 1), expected.swapaxes(0, 1)
        compared = [side * ild, cos, side * sin, drr, level]
        by_band = [
            *compared,
            side * (ild - own_ild),
            side * (sin * own_cos - cos * own_sin),
            np.log(1.01 - cos * own_cos - sin * own_sin),
            cues.length(mean),
            known_band,
            np.log(kappa + 1e-3),
            np.log(np.maximum(power, cues.TINY) / floor).clip(0, 10),
        ]
        inputs = np.hstack(
            [
                *(each * (self._band_hz > 0) for each in by_band),
                *self._fit(stats, heard, mu, side),
                beside_background,
                self.directions[nearest, -ALPHA_BANDS:],
                np.log(1 - around.max(axis=1, keepdims=True).clip(max=0)),
                best * np.hstack([side**2, side, side**2]),
                np.log(stats.frames * fine.head.settings.hop_s + 0.01)[:, None],
                np.tile(np.r_[self._about_head, divided], (count, 1)),
            ],
            dtype=np.float32,
        )
        return WindowInputs(inputs, np.hstack(compared, dtype=np.float32), mirrored, nearest, cone_of(best))

    def _beside(self, total: np.ndarray, background: np.ndarray, heard: MeanCues) -> np.ndarray:
        """How windows differ from the background (N, 4, usable bins) in them, in power and in direction."""
        whitener = self._fine.whitener[..., self._fine.bins]
        whole, steady = (np.einsum("ijf,njf->nif", whitener, each) for each in (total, background))
        power, steady_power = np.abs(whole[:, 0]) + cues.TINY, np.abs(steady[:, 0]) + cues.TINY
        its_cue = (steady[:, 1:] / steady_power[:, None]).clip(-1, 1)
        rest = ((whole - steady)[:, 1:] / power[:, None]).clip(-1, 1)
        rows = [
            (np.log(power) - np.log(steady_power)).clip(-3, 6),
            cues.length(its_cue),
            cues.agreement(heard.y, its_cue) * heard.direct_share,
            cues.length(rest),
            cues.agreement(rest, its_cue),
        ]
        return _in_bands(rows, self._averages[1]).reshape(len(total), -1)

    def _fit(self, stats: CueStats, heard: MeanCues, mu: np.ndarray, side: np.ndarray) -> list[np.ndarray]:
        """How the best cues, mu, fit beside their rivals: a second source, and each fault of a channel."""
        fine, table, bins = self._fine, self._fine.table, self._fine.bins
        known, frames = stats.heard[:, bins], stats.effective_frames[:, bins]
        shares = known / (table.merge(known).sum(axis=1, keepdims=True) + cues.TINY)
        mean = table.merge(heard.y * (heard.direct_share * shares)[:, None])
        rest = mean - cues.agreement(mean, mu)[:, None] * mu
        inverted = table.merge(fine.whitened(stats.weighted * _INVERT) * shares[:, None])
        rivals = np.stack([mean, rest, inverted], axis=1).reshape(3 * len(mean), -1)
        kappa = table.merge(heard.kappa)
        misfit = kappa - cues.agreement(table.merge(heard.y * heard.kappa[:, None]), mu)
        misfit, kappa = _in_bands([misfit, kappa], table.merge(fine.bands.T).T).swapaxes(0, 1)

        # A take's total has had its background taken out, and may be no covariance.
        left, right = np.abs(stats.ear_power[..., bins].swapaxes(0, 1)) + cues.TINY
        real, imag = (stats.total[:, 2:, bins].swapaxes(0, 1) / (np.sqrt(left) * np.sqrt(right))).clip(-1, 1)
        wide = [
            np.log(stats.weight[:, bins] / frames + 1e-3),
            np.log(frames),
            heard.direct_share,
            heard.direct_share**2 - 1 / frames,
            np.sqrt(cues.length(heard.tones)),
            cues.length(fine.whitened(stats.total)).clip(max=1),
            side * (np.log(left) - np.log(right)).clip(-10, 10),
            real,
            np.log(np.abs(imag) + 1e-4),
            np.log(np.abs(1 - real**2 - imag**2) + 1e-6),
        ]

        weighted = stats.weighted
        cross = (weighted[:, 2] + 1j * weighted[:, 3]) / (np.abs(weighted[:, :2]).sum(axis=1) + cues.TINY)
        gcc = (
            np.fft.irfft(cross * stats.heard)
            * len(self._possible_lags)
            / (known.sum(axis=1, keepdims=True) + 1)
        )
        return [
            _in_bands(wide, self._averages[1]).reshape(len(mean), -1),
            np.log(np.maximum(misfit, 0) / (kappa + 1e-9) + 1e-3),
            self._rivals.products(rivals).max(axis=1).reshape(-1, 3),
            np.column_stack(
                [
                    cues.agreement(mean, mu).sum(axis=1),
                    np.sqrt((shares * shares / frames).sum(axis=1)),
                    np.log(known.sum(axis=1) + 0.1),
                    np.log(kappa.sum(axis=1) + 0.1),
                    gcc.max(axis=1, where=self._possible_lags, initial=0),
                    gcc.min(axis=1, where=self._possible_lags, initial=0),
                    np.abs(gcc).max(axis=1, where=~self._possible_lags, initial=0),
                ]
            ),
        ]

    def _aligned(self, mean: np.ndarray, trust: np.ndarray) -> np.ndarray:
        """The ILD in nepers and the IPD's cosine and sine (N, 3, BANDS), less the delay that is left."""
        omega = 2 * np.pi * self._band_hz * (self._band_hz < PLAIN_DELAY_HZ)
        size = np.hypot(mean[:, 1], mean[:, 2]) + 1e-6
        # Newton's method on the cross-correlation, from a delay that is already near.
        for _ in range(3):
            itd_s = (trust * omega * mean[:, 2]).sum(axis=1) / ((trust * omega**2 * size).sum(axis=1) + 1e-9)
            mean = cues.delayed(mean, -itd_s, self._band_hz)
        ild = np.arcsinh(mean[:, 0] / size).clip(-4, 4)
        return np.stack([ild, mean[:, 1] / size, mean[:, 2] / size], axis=1)


def _in_bands(rows: list[np.ndarray], bands: np.ndarray) -> np.ndarray:
    """Arrays (N, bins) as (N, arrays, bands)."""
    stacked = np.stack(rows, axis=1, dtype=np.float32)
    return stacked @ bands


def _centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values - np.average(values, axis=1, weights=weights, keepdims=True)).clip(-3, 3)


def _steps(low: float, high: float) -> np.ndarray:
    """Angles at most COARSE_DEG apart, without both ends of a full turn."""
    steps = np.linspace(low, high, 1 + ceil((high - low) / COARSE_DEG))
    return steps[:-1] if high - low == 360 else steps


def _interpolation(to_deg: np.ndarray, from_deg: np.ndarray) -> np.ndarray:
    """A matrix of Gaussian weights, half a step wide."""
    exponent = -2 * (wrap_deg(to_deg[:, None] - from_deg) / COARSE_DEG) ** 2
    kernel = np.exp(np.maximum(exponent - exponent.max(axis=1, keepdims=True), -30))
    return (kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32)
