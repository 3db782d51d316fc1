"""The published method, GLLiM's closed form on raw ILPD, and the nearest training vector as a case of it.

Their sums have four more rows after those of `hearing`: the level difference and the cosine and sine of the
phase difference, each summed over the frames in which the bin was heard, and the number of those frames.
"""

from collections.abc import Callable

import numpy as np

from binloc import gllim
from binloc.core.answers.inference import Inference, Verdicts
from binloc.core.answers.posterior import DRAWS, draw
from binloc.core.features import cues, hearing
from binloc.core.features.stft import Settings, to_ilpd
from binloc.core.space import clusters
from binloc.core.space.directions import normalize
from binloc.core.space.region import Region

# A bin is heard from this weight, about a fifth of a steady sound's bins.
HEARD_WEIGHT = 0.01
# That lets in noise and echoes too. So in locating, a frame counts fully only from this weight, which takes a
# clear onset, and less below it: steady sounds have nothing better.
CLEAR_WEIGHT = 10.0
COVARIANCE_FLOOR = np.radians(3.0) ** 2
# Tempering keeps the pieces compact in direction, and a floor under the noise keeps single cues from ruling.
TEMPER, NOISE_FLOOR, RIDGE, ITERATIONS = 0.0002, 0.003, 1e-3, 10
# Above this frequency only a source is coherent between the ears. This much coherence is one.
INCOHERENT_HZ, LEAST_COHERENCE, LEAST_SIGMAS = 800.0, 0.15, 2.0
# Lookup's components are points. Its cues are compared in these units: dB, and those of a cosine.
# Fewer dB favour the level difference, which tells elevation but shrinks in rooms.
_POINT, _LOOKUP_SPREAD = 1e-12, (2.0, 1.0, 1.0)


def ilpd_sums(spectra: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """The extra rows (..., 4, bins) from spectra (4, ..., frames, bins) and how much each counts, up to 1."""
    level, phase, _ = to_ilpd(spectra)
    rows = np.stack([level, np.cos(phase), np.sin(phase), np.ones_like(level)]) * heard
    return np.moveaxis(rows.sum(axis=-2), 0, -2)


def observations(sums: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The mean ILPD vectors (N, D), and the number of frames behind each entry."""
    rows = sums[:, hearing.ROWS :, cues.usable_bins(settings)]
    means = rows[:, :3] / np.maximum(rows[:, 3:], cues.TINY)
    return means.reshape(len(sums), -1), np.tile(rows[:, 3], 3)


def fit(sums: np.ndarray, toward: np.ndarray, settings: Settings, components: int) -> gllim.Gllim:
    """Piecewise linear maps from unit vectors to ILPD."""
    vectors, frames = observations(sums, settings)
    chosen, nearest = clusters.farthest_first(toward, components)
    return gllim.fit(
        toward,
        vectors,
        len(chosen),
        weights=None if frames.all() else np.minimum(frames, 1),
        temper=TEMPER,
        covariance_floor=COVARIANCE_FLOOR,
        noise_floor=NOISE_FLOOR,
        ridge=RIDGE,
        responsibilities=np.eye(len(chosen))[nearest],
        max_iterations=ITERATIONS,
    ).model


def lookup(sums: np.ndarray, toward: np.ndarray, settings: Settings) -> gllim.Gllim:
    """One flat component at each direction, so that the likeliest is the nearest over the bins heard."""
    site_of = clusters.sites(toward, len(toward))
    pooled = np.zeros((site_of.max() + 1, *sums.shape[1:]), np.float32)
    np.add.at(pooled, site_of, sums)
    vectors, _ = observations(pooled, settings)
    count, size = vectors.shape
    return gllim.Gllim(
        log_weights=np.full(count, -np.log(count)),
        centres=toward[np.unique(site_of, return_index=True)[1]],
        covariances=np.tile(_POINT * np.eye(3), (count, 1, 1)),
        slopes=np.zeros((count, size, 3), np.float32),
        intercepts=vectors,
        noise=np.repeat(np.square(_LOOKUP_SPREAD), size // 3),
    )


class ClosedFormFinder:
    """Inverts a GLLiM on raw ILPD. With `nearest`, all the probability goes to the likeliest component."""

    def __init__(
        self, mixture: gllim.Gllim, settings: Settings, region: Region, blur_deg: float, nearest: bool
    ) -> None:
        self._mixture, self._settings, self._region = mixture, settings, region
        self._blur_deg, self._nearest = blur_deg, nearest
        normal = np.random.default_rng(0).normal(size=(DRAWS // 2, 1, 3))
        self._normal = np.concatenate([normal, -normal], axis=1).reshape(DRAWS, 3, 1)

    def listener(self) -> Callable[[np.ndarray], np.ndarray]:
        hearer = hearing.Listener(self._settings)

        def summarise(spectra: np.ndarray) -> np.ndarray:
            scale, power = hearer.weigh(spectra)
            weight = scale * power
            extra = ilpd_sums(spectra, (weight > HEARD_WEIGHT) * np.minimum(weight / CLEAR_WEIGHT, 1) ** 2)
            return np.concatenate([hearing.reduce(spectra, scale, power), extra])

        return summarise

    def infer(self, sums: np.ndarray, certain: bool = False) -> Inference:
        found = self._coherent(sums) | certain
        none = np.zeros_like(found)
        count = int(found.sum())
        points = np.empty((0, 3))
        if count:
            points = np.concatenate([self._draws(window) for window in sums[found]])
        return Inference(
            Verdicts(found, none, none, none),
            points,
            np.ones(len(points)),
            np.full(count, DRAWS),
            np.full(count, self._blur_deg),
            np.zeros(count),
            np.zeros(count),
        )

    def _draws(self, sums: np.ndarray) -> np.ndarray:
        log_weights, means, covariances = (
            field[0] for field in self._mixture.posterior(*observations(sums[None], self._settings))
        )
        weights = (
            np.exp(np.maximum(log_weights, -60)) if not self._nearest else log_weights == log_weights.max()
        )
        picks = draw(weights, np.array([len(weights)]))[0]
        points = means[picks] + (np.linalg.cholesky(covariances[picks]) @ self._normal)[..., 0]
        return self._region.clamp(normalize(points))

    def _coherent(self, sums: np.ndarray) -> np.ndarray:
        sums = sums[..., cues.usable_bins(self._settings)]
        high = self._settings.frequencies_hz[cues.usable_bins(self._settings)] > INCOHERENT_HZ
        weight, frames = sums[:, hearing.WEIGHT] + 1e-9, hearing.effective_frames(sums)
        mean = cues.STOKES[1:] @ sums[:, hearing.DIRECT] / weight[:, None]
        shares = high * weight / (weight + hearing.HALF_HEARD)
        shares /= shares.sum(axis=1, keepdims=True) + cues.TINY
        # One frame always agrees with itself.
        coherence = np.sum(shares * (cues.agreement(mean, mean) - 1 / frames), axis=1)
        return coherence > LEAST_COHERENCE + LEAST_SIGMAS * np.sqrt(np.sum((shares / frames) ** 2, axis=1))
