"""The published method, GLLiM's closed form on raw ILPD, and the nearest training vector as a case of it.

The four rows of `CueStats.ilpd` are the ILD and the cosine and sine of the IPD, each summed over the frames
in which the bin was heard, and the number of those frames.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from binloc import gllim
from binloc.core.answers.grid import GridLikelihood, PointGrid
from binloc.core.features import cues
from binloc.core.features.channels import evident_faults
from binloc.core.features.onsets import OnsetWeigher, Weights
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings, to_ilpd
from binloc.core.models.likelihood import Detection
from binloc.core.models.scorer import CLASSES
from binloc.core.space import spacing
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
# The closed form is read off at directions about this far apart, well under the method's own error.
GRID_DEG, ARC_GRID_DEG = 1.5, 0.1
# Components of the posterior that lie this far below the best are left out.
_NEGLIGIBLE_NATS = 12.0


def ilpd_sums(spectra: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """The rows (..., 4, bins) from spectra (4, ..., frames, bins) and how much each counts, up to 1."""
    level, phase, _ = to_ilpd(spectra)
    rows = np.stack([level, np.cos(phase), np.sin(phase), np.ones_like(level)]) * heard
    return np.moveaxis(rows.sum(axis=-2), 0, -2)


def observations(ilpd: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The mean ILPD vectors (N, D) of such sums, and the number of frames behind each entry."""
    rows = ilpd[..., cues.usable_bins(settings)]
    means = rows[:, :3] / np.maximum(rows[:, 3:], cues.TINY)
    return means.reshape(len(ilpd), -1), np.tile(rows[:, 3], 3)


def fit(ilpd: np.ndarray, doa: np.ndarray, settings: Settings, components: int) -> gllim.Gllim:
    """Piecewise linear maps from unit vectors to ILPD."""
    vectors, frames = observations(ilpd, settings)
    chosen, nearest = spacing.farthest_first(doa, components)
    return gllim.fit(
        doa,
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


def lookup(ilpd: np.ndarray, doa: np.ndarray, settings: Settings) -> gllim.Gllim:
    """One flat component at each direction, so that the likeliest is the nearest over the bins heard."""
    site_of = spacing.sites(doa, len(doa))
    pooled = np.zeros((site_of.max() + 1, *ilpd.shape[1:]), np.float32)
    np.add.at(pooled, site_of, ilpd)
    vectors, _ = observations(pooled, settings)
    count, size = vectors.shape
    return gllim.Gllim(
        log_weights=np.full(count, -np.log(count)),
        centres=doa[np.unique(site_of, return_index=True)[1]],
        covariances=np.tile(_POINT * np.eye(3), (count, 1, 1)),
        slopes=np.zeros((count, size, 3), np.float32),
        intercepts=vectors,
        noise=np.repeat(np.square(_LOOKUP_SPREAD), size // 3),
    )


class ClosedFormLikelihood:
    """Inverts a GLLiM on raw ILPD. With `nearest`, all the probability goes to the likeliest component."""

    def __init__(
        self, mixture: gllim.Gllim, settings: Settings, region: Region, model_error_deg: float, nearest: bool
    ) -> None:
        self._mixture, self._settings = mixture, settings
        self._model_error_deg, self._nearest = model_error_deg, nearest
        count = region.size / (ARC_GRID_DEG if region.is_arc else GRID_DEG**2)
        self.grid = PointGrid(mixture.centres if nearest else region.scatter(1 + int(count)))
        nodes = self.grid.nodes
        self._squares = (nodes[:, :, None] * nodes[:, None]).reshape(-1, 9)

    def weigher(self) -> Callable[[np.ndarray], Weights]:
        return OnsetWeigher(self._settings)

    def statistics(self, spectra: np.ndarray, weights: Weights) -> CueStats:
        counted = (weights.weight > HEARD_WEIGHT) * np.minimum(weights.weight / CLEAR_WEIGHT, 1) ** 2
        return replace(CueStats.of(spectra, weights), ilpd=ilpd_sums(spectra, counted))

    def log_likelihood(self, stats: CueStats, divided: bool = False) -> tuple[GridLikelihood, Detection]:
        values = np.array([self._at_nodes(ilpd) for ilpd in stats.ilpd])
        return GridLikelihood(values, values, np.full(len(stats), self._model_error_deg)), self.detect(stats)

    def detect(self, stats: CueStats) -> Detection:
        classes, coherent = np.full((len(stats), len(CLASSES)), -np.inf), self._coherent(stats)
        classes[coherent, CLASSES.index("source")] = classes[~coherent, CLASSES.index("nothing")] = 0
        never = np.full(len(stats), -np.inf)
        return Detection(classes, never, never, never, np.zeros(len(stats)), evident_faults(stats.total))

    def _at_nodes(self, ilpd: np.ndarray) -> np.ndarray:
        """The closed form is a mixture of Gaussians in space. A node gets the mass on its ray."""
        mixture = self._mixture.posterior(*observations(ilpd[None], self._settings))
        log_weights, means, covariances = (field[0] for field in mixture)
        if self._nearest:
            return np.where(log_weights == log_weights.max(), 0, -np.inf)
        kept = log_weights > log_weights.max() - _NEGLIGIBLE_NATS
        precisions = np.linalg.inv(covariances[kept])
        along = np.einsum("kij,kj->ki", precisions, means[kept]) @ self.grid.nodes.T
        logs = 0.5 * np.maximum(along, 0) ** 2 / (precisions.reshape(-1, 9) @ self._squares.T)
        density = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -60))
        return np.log(np.exp(log_weights[kept]) / density.sum(axis=1) @ density)

    def _coherent(self, stats: CueStats) -> np.ndarray:
        bins = cues.usable_bins(self._settings)
        frames = stats.effective_frames[:, bins]
        mean = cues.STOKES[1:] @ stats.weighted[..., bins] / (stats.weight[:, None, bins] + 1e-9)
        shares = (self._settings.frequencies_hz > INCOHERENT_HZ)[bins] * stats.heard[:, bins]
        shares /= shares.sum(axis=1, keepdims=True) + cues.TINY
        # One frame always agrees with itself.
        coherence = np.sum(shares * (cues.agreement(mean, mean) - 1 / frames), axis=1)
        return coherence > LEAST_COHERENCE + LEAST_SIGMAS * np.sqrt(np.sum((shares / frames) ** 2, axis=1))
