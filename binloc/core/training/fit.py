"""Fitting a head: the delay law, kriging between the takes, then GLLiM by EM."""

from functools import cached_property

import numpy as np

from binloc import gllim
from binloc.core.features import cues, itd
from binloc.core.features.stft import Settings
from binloc.core.models import gaussian_process
from binloc.core.models.head import HeadModel, cosines, searched
from binloc.core.space import spacing
from binloc.core.space.directions import lateral_deg
from binloc.core.space.region import Region, spacing_deg
from binloc.core.training.examples import Examples, aligned, pool

# Kriging costs the cube of the number of sites. Beyond this, neighbours are averaged: 7 degrees on a sphere.
MOST_SITES, SYMMETRY_SITES = 900, 300
# Mirroring a direction swaps the ears, which negates the level and phase differences.
_PARITY = np.array([-1, 1, -1])
# From this correlation the two sides are as good as copies.
TWIN_SYMMETRY = 0.9
# The head and shoulders ring for about this long. Finer ripple across frequency is the room's.
RINGING_S = 0.004
# A head's level difference changes over frequency; a bare pair's does not. This is the least RMS change
# for a head, per unit of leftness, within this much ringing.
HEAD_SHADOW, SHADOW_RINGING_S = 0.1, 0.0005
# A bare pair's cues are modelled as the same at all frequencies, which is never quite so.
BARE_PAIR_ERROR = 0.02
# Cue errors under this hardly matter beside those of any real recording.
LOSS_FLOOR = 0.01
# The error given to bins that no take heard.
UNHEARD_ERROR, _UNHEARD_STEEPNESS = 100.0, 16
# Levels that direction explains less of than this come from different sounds, and are not used.
MOST_UNEXPLAINED = 0.5
# Further left or right than any take, the cues fade over this many degrees to those of a plain head, which
# shades the far ear by this many dB at high frequencies and by half that at the corner.
FADE_DEG, SHADE_DB, SHADE_CORNER_HZ = 25.0, 24.0, 2200.0
# EM is given this many kriged points for each component.
POINTS_PER_COMPONENT, FEWEST_POINTS = 4, 200
# A component is at least this share of the distance between components wide. Wider ones blur the cues;
# narrower ones leave steps between the pieces.
WIDTH_SHARE = 0.42
# Hundreds of correlated cues would make the assignments hard, so the E step tempers them.
TEMPER, ITERATIONS = 0.002, 3
# Slopes are pulled toward zero by this share of a component's variance, which settles the radial one.
RIDGE_SHARE = 0.02
# Sources are a little likelier ahead than behind, and than overhead, and seldom underfoot.
PRIOR = np.array([0.1, 0.3, 1.0])


class HeadFitter:
    """What is learnt from a set of examples before the number of components matters."""

    def __init__(
        self,
        seen: Examples,
        diffuse: np.ndarray,
        settings: Settings,
        region: Region,
        symmetry: float | None = None,
    ) -> None:
        self.settings, self.diffuse, self.region = settings, diffuse, region
        self.frequencies_hz = settings.frequencies_hz[cues.usable_bins(settings)]
        self.is_head = _is_head(seen, self.frequencies_hz)
        self.itd_model = itd.fit_model(seen.doa, seen.itd_s, self.is_head)
        self.site_of = spacing.sites(seen.doa, MOST_SITES)
        self.sites = pool(seen, aligned(seen, self.itd_model, self.frequencies_hz), self.site_of)
        if symmetry is None and region.is_arc:
            # On an arc it gains nothing, and blurs the small delays by which a rig's sides really differ.
            symmetry = 0.0
        elif symmetry is None:
            # One number needs only a sample of the sites and the bins.
            some = spacing.farthest_first(self.sites.doa, SYMMETRY_SITES)[0]
            symmetry = gaussian_process.best_symmetry(
                self.sites.doa[some], self.sites.cues[some, :, ::4], _PARITY
            )
        self.symmetry = symmetry
        self.process = gaussian_process.fit(self.sites.doa, self.sites.cues, symmetry * _PARITY)

    def on(self, seen: Examples) -> "HeadFitter":
        """The same for some of the examples, over the same region."""
        return HeadFitter(seen, self.diffuse, self.settings, self.region, self.symmetry)

    def loss(self, head: HeadModel, seen: Examples) -> float:
        """How badly a head predicts other examples' cues, each bin weighted as `locate` would."""
        own = aligned(seen, self.itd_model, self.frequencies_hz)
        error = squared_error(self, own, head.aligned_cues(seen.doa), seen.doa)
        return float(np.sum(seen.trust * np.log1p(error / (head.cue_error + LOSS_FLOOR))))

    @cached_property
    def _basis(self) -> np.ndarray:
        return _ringing(RINGING_S, self.frequencies_hz)[: None if self.is_head else 1]

    @cached_property
    def _levels(self) -> gaussian_process.Kriging:
        """Levels about their mean, shrunk as far as the takes' own spectra differ."""
        process = gaussian_process.fit(
            self.sites.doa, self.sites.levels_db[:, None].astype(np.float32), np.zeros(1)
        )
        unexplained = np.mean(process.residuals**2) / (self.sites.levels_db.var(axis=0).mean() + 1e-9)
        share = max(0.0, 1 - float(unexplained) / MOST_UNEXPLAINED) * self.is_head
        return process._replace(mean=0 * process.mean, coefficients=share * process.coefficients)

    @cached_property
    def _cue_error(self) -> np.ndarray:
        """The geometric mean over the sites of the squared whitened error when each is left out."""
        process = self.process
        if self.symmetry > TWIN_SYMMETRY:
            # A site left out would be given away by its mirror image, as a direction in use is not.
            process = gaussian_process.fit(self.sites.doa, self.sites.cues, 0 * _PARITY)
        guess = (self.sites.cues - process.residuals) @ self._basis.T @ self._basis
        error = squared_error(self, self.sites.cues, guess, self.sites.doa)
        trust = self.sites.trust + 1e-6
        usual = np.exp(np.sum(trust * np.log(cues.smooth(error, 2) + 1e-6), axis=0) / trust.sum(axis=0))
        unheard = UNHEARD_ERROR * (1 - trust.max(axis=0)) ** _UNHEARD_STEEPNESS
        return (cues.smooth(usual, 2) + unheard + (0 if self.is_head else BARE_PAIR_ERROR)).astype(np.float32)

    def _fade_to_plain(self, expected: np.ndarray, points: np.ndarray) -> None:
        """Kriging knows nothing far from its sites, and would leave a source there matching nothing."""
        lateral, trained = lateral_deg(points), lateral_deg(self.sites.doa)
        share = np.clip(np.maximum(trained.min() - lateral, lateral - trained.max()) / FADE_DEG, 0, 1)
        far = np.flatnonzero(share)
        shade_db = SHADE_DB * self.frequencies_hz / (self.frequencies_hz + SHADE_CORNER_HZ)
        nepers = np.outer(points[far, 1], shade_db) * (np.log(10) / 20)
        plain = np.stack([np.tanh(nepers), 1 / np.cosh(nepers), 0 * nepers], axis=1) @ self._basis.T
        expected[far] += (share[far] ** 2)[:, None, None] * (plain - expected[far])

    def fit(self, components: int) -> HeadModel:
        region = searched(self.region)
        points = _scatter(region, max(FEWEST_POINTS, POINTS_PER_COMPONENT * components))
        smoothed = self.process._replace(
            mean=self.process.mean @ self._basis.T, coefficients=self.process.coefficients @ self._basis.T
        )
        expected = smoothed.predict(points)
        if self.is_head:
            self._fade_to_plain(expected, points)
        targets = np.hstack([expected.reshape(len(points), -1), self._levels.predict(points)[:, 0]])
        centres = _scatter(region, components)
        apart = np.radians(spacing_deg(centres)) if components > 1 else 1.0
        variance = (WIDTH_SHARE * apart) ** 2
        cosine = points @ centres.T
        mixture = gllim.fit(
            points,
            targets,
            components,
            temper=TEMPER,
            covariance_floor=variance,
            ridge=RIDGE_SHARE * variance,
            responsibilities=np.exp(np.maximum((cosine - cosine.max(axis=1, keepdims=True)) / variance, -60)),
            max_iterations=ITERATIONS,
        ).model
        return HeadModel(self.settings, mixture, self.itd_model, self.diffuse, self._cue_error, PRIOR)


def _scatter(region: Region, count: int) -> np.ndarray:
    """Even directions, mirrored if possible: lopsided pieces would invent cues on the median plane."""
    low, high = region.azimuth_low, region.azimuth_high
    if count % 2 or region.is_arc or (low + high) % 360:
        return region.scatter(count)
    half = region._replace(azimuth_low=(low + high) / 2).scatter(count // 2)
    return np.concatenate([half, half * [1, -1, 1]])


def _ringing(seconds: float, hertz: np.ndarray) -> np.ndarray:
    """The cosines over frequency that a response this long can hold."""
    return cosines(min(len(hertz), 2 + round(2 * seconds * np.ptp(hertz))), len(hertz))


def _is_head(seen: Examples, hertz: np.ndarray) -> bool:
    """Whether something between the microphones shades them, unlike a spaced or a coincident pair."""
    trust, level = seen.trust + 1e-6, seen.cues[:, 0]
    for axis in (0, 1):
        level = level - np.average(level, axis=axis, weights=trust, keepdims=True)
    slow = (level * trust) @ _ringing(SHADOW_RINGING_S, hertz).T
    return bool(np.sqrt(np.sum(slow**2) / np.sum(trust**2)) > HEAD_SHADOW * seen.doa[:, 1].std())


def squared_error(fitter: HeadFitter, a: np.ndarray, b: np.ndarray, doa: np.ndarray) -> np.ndarray:
    """The squared distance (N, usable bins) between two sets of aligned cues, once delayed and whitened."""
    whitener = cues.whitening(fitter.diffuse[:, cues.usable_bins(fitter.settings)])
    itd_s = itd.terms(doa) @ fitter.itd_model
    heard = [cues.covariance_of(cues.delayed(each, itd_s, fitter.frequencies_hz)) for each in (a, b)]
    miss = cues.whitened(whitener, heard[0]) - cues.whitened(whitener, heard[1])
    return cues.agreement(miss, miss)
