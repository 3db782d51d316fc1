"""Fitting a head: the ITD model, a start from the population, kriging between the takes, then GLLiM by EM."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from binloc import gllim
from binloc.core.features import cues, itd
from binloc.core.features.stft import Settings
from binloc.core.models import gaussian_process
from binloc.core.models.head import HeadModel, at_knots, band_means, cosines, interpolation, joined, searched
from binloc.core.space import spacing
from binloc.core.space.directions import lateral_deg
from binloc.core.space.region import Region, spacing_deg
from binloc.core.training.examples import Examples, aligned, pool
from binloc.core.training.population import Population

# Kriging costs the cube of the number of sites. Beyond this, neighbours are averaged: 7 degrees on a sphere.
MOST_SITES, SYMMETRY_SITES = 900, 300
# Mirroring a direction swaps the ears, which negates the level and phase differences.
_PARITY = np.array([-1, 1, -1])
# From this correlation the two sides are as good as copies.
TWIN_SYMMETRY = 0.9
# The head and shoulders ring for about this long. Finer ripple across frequency is the room's.
RINGING_S = 0.004
# A head's level difference changes over frequency; a bare pair's does not. This is the least RMS change
# for a head, per unit of leftness, within this much ringing. A head has 0.2 or more; a pair in a room, 0.1.
HEAD_SHADOW, SHADOW_RINGING_S = 0.15, 0.0005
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
# Where reverberation comes from, as far as the population was measured.
SURROUNDINGS = Region(elevation_low=-55.0)


class HeadFitter:
    """What is learnt from a set of examples before the number of components matters."""

    def __init__(
        self,
        seen: Examples,
        diffuse: np.ndarray,
        settings: Settings,
        region: Region,
        population: Population | None = None,
        symmetry: float | None = None,
    ) -> None:
        """With a `population`, only what the likeliest of its heads leaves unexplained is kriged."""
        self.settings, self.diffuse, self.region, self.population = settings, diffuse, region, population
        self.frequencies_hz = settings.frequencies_hz[cues.usable_bins(settings)]
        self.shadow = _shadow(seen, self.frequencies_hz)
        self.is_head = population is not None or self.shadow > HEAD_SHADOW
        self.itd_model = (
            itd.adapted_model(seen.doa, seen.itd_s, population.mean.itd_model)
            if population
            else itd.fit_model(seen.doa, seen.itd_s, self.is_head)
        )
        self.site_of = spacing.sites(seen.doa, MOST_SITES)
        self.sites = pool(seen, aligned(seen, self.itd_model, self.frequencies_hz), self.site_of)
        self._member = population.likeliest(self.sites, self.frequencies_hz) if population else None
        start = self._start(self.sites.doa)
        self._rest, self._rest_db = self.sites.cues - start[0], self.sites.levels_db - start[1]
        if symmetry is None and region.is_arc:
            # On an arc it gains nothing, and blurs the small delays by which a rig's sides really differ.
            symmetry = 0.0
        elif symmetry is None:
            # One number needs only a sample of the sites and the bins.
            some = spacing.farthest_first(self.sites.doa, SYMMETRY_SITES)[0]
            symmetry = gaussian_process.best_symmetry(
                self.sites.doa[some], self._rest[some, :, ::4], _PARITY, bool(population)
            )
        self.symmetry = symmetry
        self.process = gaussian_process.fit(self.sites.doa, self._rest, symmetry * _PARITY, bool(population))

    def on(self, seen: Examples) -> HeadFitter:
        """The same for some of the examples, over the same region."""
        return HeadFitter(seen, self.diffuse, self.settings, self.region, self.population, self.symmetry)

    def loss(self, head: HeadModel, seen: Examples) -> float:
        """How badly a head predicts other examples' cues, each bin weighted as `locate` would."""
        own = aligned(seen, self.itd_model, self.frequencies_hz)
        error = squared_error(self, own, head.aligned_cues(seen.doa), seen.doa)
        return float(np.sum(seen.trust * np.log1p(error / (head.cue_error + LOSS_FLOOR))))

    def held_out_loss(self, seen: Examples) -> float:
        """How badly kriging predicts other examples' cues, on a scale that all fitters share."""
        own = aligned(seen, self.itd_model, self.frequencies_hz)
        expected = self._expect(seen.doa)[0] @ interpolation(self._knots, len(self.frequencies_hz))
        error = cues.smooth(squared_error(self, own, expected, seen.doa), 2)
        return float(np.sum(seen.trust * np.log(error + LOSS_FLOOR)))

    def _start(self, doa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cues (N, 3, usable bins) and levels (N, bands) from which kriging starts."""
        if self._member is None:
            return np.zeros((len(doa), 3, 1), np.float32), np.zeros((len(doa), 1), np.float32)
        return self._member(doa)

    def _expect(self, doa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cues (N, 3, knots) and levels (N, bands) that EM is given."""
        process, knots = self.process, self._knots
        smoothed = process._replace(
            mean=at_knots(process.mean, knots), coefficients=at_knots(process.coefficients, knots)
        )
        expected, levels_db = smoothed.predict(doa), self._levels.predict(doa)[:, 0]
        if self._member is not None:
            start = self._member(doa)
            return expected + at_knots(start[0], knots), levels_db + start[1]
        return self._faded_to_plain(expected, doa) if self.is_head else expected, levels_db

    @cached_property
    def _knots(self) -> int:
        return knots_for(RINGING_S, self.frequencies_hz) if self.is_head else 1

    @cached_property
    def _levels(self) -> gaussian_process.Kriging:
        """Levels about their mean, shrunk as far as the takes' own spectra differ."""
        process = gaussian_process.fit(self.sites.doa, self._rest_db[:, None].astype(np.float32), np.zeros(1))
        unexplained = np.mean(process.residuals**2) / (self.sites.levels_db.var(axis=0).mean() + 1e-9)
        share = max(0.0, 1 - float(unexplained) / MOST_UNEXPLAINED) * self.is_head
        return process._replace(mean=0 * process.mean, coefficients=share * process.coefficients)

    @cached_property
    def _unmirrored(self) -> gaussian_process.Kriging:
        """The process, unless a site left out would be given away by its mirror image, as none in use is."""
        if self.symmetry > TWIN_SYMMETRY:
            return gaussian_process.fit(self.sites.doa, self._rest, 0 * _PARITY, bool(self.population))
        return self.process

    @cached_property
    def _cue_error(self) -> np.ndarray:
        """The geometric mean over the sites of the squared whitened error when each is left out."""
        guess = at_knots(self.sites.cues - self._unmirrored.residuals, self._knots)
        guess = guess @ interpolation(self._knots, len(self.frequencies_hz))
        error = squared_error(self, self.sites.cues, guess, self.sites.doa)
        trust = self.sites.trust + 1e-6
        usual = np.exp(np.sum(trust * np.log(cues.smooth(error, 2) + 1e-6), axis=0) / trust.sum(axis=0))
        unheard = UNHEARD_ERROR * (1 - trust.max(axis=0)) ** _UNHEARD_STEEPNESS
        return (cues.smooth(usual, 2) + unheard + (0 if self.is_head else BARE_PAIR_ERROR)).astype(np.float32)

    @cached_property
    def _diffuse(self) -> np.ndarray:
        """A few takes are a poor sample of all directions, for which the population lets the model speak."""
        if self.population is None or self.region.is_arc:
            return self.diffuse
        doa, hertz, field = _scatter(SURROUNDINGS, FEWEST_POINTS), self.frequencies_hz, self.diffuse.copy()
        expected = self._expect(doa)[0] @ interpolation(self._knots, len(hertz))
        each = cues.covariance_of(cues.delayed(expected, itd.terms(doa) @ self.itd_model, hertz))
        field[:, cues.usable_bins(self.settings)] = each.mean(axis=0)
        return field

    def _faded_to_plain(self, expected: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Kriging knows nothing far from its sites, and would leave a source there matching nothing."""
        lateral, trained = lateral_deg(points), lateral_deg(self.sites.doa)
        share = np.clip(np.maximum(trained.min() - lateral, lateral - trained.max()) / FADE_DEG, 0, 1)
        far = np.flatnonzero(share)
        shade_db = SHADE_DB * self.frequencies_hz / (self.frequencies_hz + SHADE_CORNER_HZ)
        nepers = np.outer(points[far, 1], shade_db) * (np.log(10) / 20)
        plain = at_knots(np.stack([np.tanh(nepers), 1 / np.cosh(nepers), 0 * nepers], axis=1), self._knots)
        expected[far] += (share[far] ** 2)[:, None, None] * (plain - expected[far])
        return expected

    def fit(self, components: int) -> HeadModel:
        region = searched(self.region)
        points = _scatter(region, max(FEWEST_POINTS, POINTS_PER_COMPONENT * components))
        targets = joined(*self._expect(points))
        mixture = gllim.fit(points, targets, components, **em_settings(points, region, components)).model
        # EM finds how far the pieces are from the kriged points, and those are off too.
        of_cues, of_levels = (
            each.squared_error(mixture.centres) for each in (self._unmirrored, self._levels)
        )
        noise = mixture.noise + joined(band_means(of_cues, self._knots), of_levels[:, 0])
        mixture = replace(mixture, noise=noise.astype(np.float32))
        prior = self.population.mean.prior if self.population else PRIOR
        return HeadModel(self.settings, mixture, self.itd_model, self._diffuse, self._cue_error, prior)


def em_settings(
    points: np.ndarray, region: Region, components: int, iterations: int = ITERATIONS
) -> dict[str, Any]:
    """The keywords of GLLiM's EM, for components that tile a region evenly, at points (N, 3)."""
    centres = _scatter(region, components)
    apart = np.radians(spacing_deg(centres)) if components > 1 else 1.0
    variance, cosine = (WIDTH_SHARE * apart) ** 2, points @ centres.T
    return {
        "temper": TEMPER,
        "covariance_floor": variance,
        "ridge": RIDGE_SHARE * variance,
        "responsibilities": np.exp(np.maximum((cosine - cosine.max(axis=1, keepdims=True)) / variance, -60)),
        "max_iterations": iterations,
    }


def _scatter(region: Region, count: int) -> np.ndarray:
    """Even directions, mirrored if possible: lopsided pieces would invent cues on the median plane."""
    low, high = region.azimuth_low, region.azimuth_high
    if count % 2 or region.is_arc or (low + high) % 360:
        return region.scatter(count)
    half = region._replace(azimuth_low=(low + high) / 2).scatter(count // 2)
    return np.concatenate([half, half * [1, -1, 1]])


def knots_for(seconds: float, hertz: np.ndarray) -> int:
    """How many values over these frequencies describe a response this long."""
    return min(len(hertz), 2 + round(2 * seconds * np.ptp(hertz)))


def _shadow(seen: Examples, hertz: np.ndarray) -> float:
    """How much something between the microphones shades them, unlike a spaced or a coincident pair."""
    trust, level = seen.trust + 1e-6, seen.cues[:, 0]
    for axis in (0, 1):
        level = level - np.average(level, axis=axis, weights=trust, keepdims=True)
    slow = (level * trust) @ cosines(knots_for(SHADOW_RINGING_S, hertz), len(hertz)).T
    return float(np.sqrt(np.sum(slow**2) / np.sum(trust**2)) / (seen.doa[:, 1].std() + 1e-9))


def squared_error(rig: HeadFitter | HeadModel, a: np.ndarray, b: np.ndarray, doa: np.ndarray) -> np.ndarray:
    """The squared distance (N, usable bins) between two sets of aligned cues, once delayed and whitened."""
    whitener = cues.whitening(rig.diffuse[:, cues.usable_bins(rig.settings)])
    itd_s = itd.terms(doa) @ rig.itd_model
    heard = [cues.covariance_of(cues.delayed(each, itd_s, rig.frequencies_hz)) for each in (a, b)]
    miss = cues.whitened(whitener, heard[0]) - cues.whitened(whitener, heard[1])
    return cues.agreement(miss, miss)
