"""Heads that nobody has: measured ones stretched, mixed and cut, and robots and bare pairs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from binloc.core.simulation.pair import delays_s
from binloc.core.simulation.recorders import log_uniform
from binloc.core.simulation.responses import Responses
from binloc.core.simulation.room import SOUND_SPEED_M_S
from binloc.core.space.directions import normalize, unit
from binloc.core.space.pose import head_axes
from binloc.core.space.region import Region
from binloc.core.space.spacing import farthest_first, within

RATE_HZ, TAPS, START_S = 16000, 160, 0.0025
HERTZ = np.fft.rfftfreq(TAPS, 1 / RATE_HZ)
# Denser sets cost time and add no variety. The horizontal plane is kept whole, for arcs.
MOST_DIRECTIONS = 560


@dataclass(frozen=True, eq=False)
class Subject:
    """A measured head, at twice RATE_HZ so that shrunken ears still fill the band."""

    head: Responses

    @classmethod
    def of(cls, head: Responses) -> Subject:
        level = np.flatnonzero(within(head.doa, None, (0, 0)))
        kept = np.union1d(farthest_first(head.doa, MOST_DIRECTIONS)[0], level)
        return cls(head.select(kept).resampled(2 * RATE_HZ))

    @cached_property
    def onset_s(self) -> np.ndarray:
        """(directions, 2): when a tenth of the energy has come."""
        energy = np.cumsum(self.head.ir**2, axis=2)
        return np.sum(np.clip(2 - energy / energy[..., -1:] / 0.07, 0, 1), axis=2) / self.head.rate_hz

    def spectra(self, stretch: float = 1.0, torso: float = 1.0) -> np.ndarray:
        """(directions, 2, HERTZ) from each onset, with what follows the pinna's echoes scaled by `torso`."""
        time_s = np.arange(self.head.ir.shape[2], dtype=np.float32) / self.head.rate_hz
        ir = self.head.ir
        if torso != 1:
            ir = ir * (1 + (torso - 1) * np.clip((time_s - self.onset_s[..., None] - 5e-4) / 4e-4, 0, 1))
        transform = _delay(stretch * time_s).view(np.float32)
        return (ir.astype(np.float32) @ transform).view(np.complex64) * _delay(-stretch * self.onset_s)


@dataclass(frozen=True)
class Person:
    """How to make a new head from subjects who were measured in the same directions."""

    subjects: tuple[Subject, ...]  # whose left ear, whose right ear, and two whose difference is added
    difference: float
    size: float
    ears: tuple[float, float]  # how far each is stretched
    torso: float
    pose_deg: tuple[float, float, float]
    mirrored: bool
    symmetric: bool  # both ears are one, as a dummy's are
    equalised: bool

    @classmethod
    def drawn(cls, subjects: list[Subject], rng: np.random.Generator) -> Person:
        own = subjects[rng.integers(len(subjects))]
        alike = _alike(own, subjects)
        other, *two = (alike[n] for n in rng.integers(len(alike), size=3))
        size = rng.lognormal(0, 0.035)
        ears = size * rng.lognormal(0, 0.05) * rng.lognormal(0, 0.012, 2)
        symmetric = rng.random() < 0.22
        ears[1] = ears[0] + (ears[1] - ears[0]) * (
            not symmetric or rng.choice([0, rng.random()], p=[0.45, 0.55])
        )
        return cls(
            (own, other if rng.random() < 0.12 else own, *two),
            difference=rng.normal(0, 0.4) * (rng.random() < 0.6),
            size=size,
            ears=(ears[0], ears[1]),
            torso=rng.choice([0, rng.uniform(0.4, 1.3), 1], p=[0.14, 0.26, 0.6]),
            pose_deg=(rng.normal(0, 0.7), rng.normal(0, 3.5), rng.normal(0, 1)),
            mirrored=rng.random() < 0.5,
            symmetric=symmetric,
            equalised=rng.random() < 0.45,
        )

    def sibling(self, rng: np.random.Generator) -> Person:
        """Another specimen of the same dummy, or the same person on another day."""
        change = rng.uniform(0.2, 1)
        left, right = self.ears * rng.lognormal(0, 0.015 * change, 2)
        return replace(
            self,
            difference=self.difference + rng.normal(0, 0.25 * change),
            size=self.size * rng.lognormal(0, 0.01 * change),
            ears=(left, right),
            torso=self.torso if rng.random() < 0.6 else rng.random(),
        )

    def colleague(self, subjects: list[Subject], rng: np.random.Generator) -> Person:
        """Someone else, measured in the same way."""
        alike = _alike(self.subjects[0], subjects)
        other = alike[rng.integers(len(alike))]
        return replace(self, subjects=(other, other, *self.subjects[2:]), mirrored=rng.random() < 0.5)

    def responses(self) -> Responses:
        own, right, plus, minus = self.subjects
        doa = own.head.doa
        spectra = np.stack(
            [each.spectra(self.ears[n], self.torso)[:, n] for n, each in enumerate((own, right))], 1
        )
        twin = np.argmax(doa * [1, -1, 1] @ doa.T, axis=1)
        if self.symmetric:
            spectra[:, 1] = own.spectra(self.ears[1], self.torso)[twin, 0]
        if self.difference:
            levels = [
                np.log(np.abs(each.spectra(self.ears[0], self.torso)) + 0.03 * np.abs(each.head.ir).max())
                for each in (plus, minus)
            ]
            change = levels[0] - levels[1]
            change[:, 1] = change[twin, 0] if self.symmetric else change[:, 1]
            spectra *= _minimum_phase(self.difference * (change - change.mean(axis=0)))
        lead_s = own.onset_s - own.onset_s.mean(axis=1, keepdims=True)
        spectra *= _delay(self.size * ((lead_s + lead_s[twin, ::-1]) / 2 if self.symmetric else lead_s))
        if self.symmetric:
            kept = np.vecdot(doa[twin], doa * [1, -1, 1]) > np.cos(np.radians(1))
            spectra, doa = spectra[kept], doa[kept]
        if self.equalised:
            spectra *= _minimum_phase(
                -0.5 * np.log(np.mean(np.abs(spectra) ** 2, axis=0) + 1e-4 * np.abs(spectra).max() ** 2)
            )
        if self.mirrored:
            spectra, doa = spectra[:, ::-1], doa * [1, -1, 1]
        return _responses(spectra, doa if self.symmetric else doa @ head_axes(*self.pose_deg))


def robot(rng: np.random.Generator) -> Responses:
    """A rigid sphere (Brown and Duda's shadow, Woodworth's delay), with a few echoes of its own body."""
    doa, radius_m = _directions(), log_uniform(rng, 0.04, 0.13)
    ears = unit(np.array([1, -1]) * rng.uniform(70, 110), rng.uniform(-15, 25))
    angle = np.arccos(np.clip(doa @ ears.T, -1, 1))
    delay_s = radius_m / SOUND_SPEED_M_S * np.where(angle < np.pi / 2, -np.cos(angle), angle - np.pi / 2)
    beta = 1j * np.pi * HERTZ * radius_m / SOUND_SPEED_M_S
    spectra = (1 + (1.05 + 0.95 * np.cos(1.2 * angle))[..., None] * beta) / (1 + beta)
    for _ in range(rng.integers(5)):
        places = normalize(rng.normal(size=3)) * [[1, 1, 1], [1, -1, 1]] + rng.normal(0, 0.1, (2, 3))
        facing = 1 - doa @ normalize(places).T
        spectra = spectra + rng.uniform(0.03, 0.2) * facing[..., None] * _delay(
            log_uniform(rng, 4e-5, 5e-4) * (0.2 + facing)
        )
    return _responses(spectra * _delay(delay_s), doa)


def bare_pair(rng: np.random.Generator) -> Responses:
    """Two microphones with nothing between them: spaced, or directional and close together."""
    doa, directional = _directions(), rng.random() < 0.3
    apart_m = rng.choice([0, rng.uniform(0.1, 0.3)]) if directional else log_uniform(rng, 0.03, 0.8)
    gains = 1 + directional * rng.uniform(0.6, 0.95) * doa @ unit(np.array([1, -1]) * rng.uniform(35, 65)).T
    return _responses(gains[..., None] * _delay(delays_s(doa, apart_m)), doa)


def _alike(subject: Subject, subjects: list[Subject]) -> list[Subject]:
    """Those that were measured in the same directions."""
    return [each for each in subjects if np.array_equal(each.head.doa, subject.head.doa)]


def _directions() -> np.ndarray:
    return np.concatenate([unit(np.arange(-180, 180, 5)), Region().scatter(400)])


def _delay(seconds: np.ndarray) -> np.ndarray:
    phase = np.asarray(seconds, np.float32)[..., None] * (-2 * np.pi * HERTZ).astype(np.float32)
    return np.cos(phase) + 1j * np.sin(phase)


def _minimum_phase(nepers: np.ndarray) -> np.ndarray:
    """The causal filter with this log magnitude, smoothed to what 2 ms can hold."""
    lifter = np.r_[1, 2 * np.cos(np.linspace(0, np.pi / 2, 32)[1:]), np.zeros(TAPS - 32)].astype(np.float32)
    return np.exp(np.fft.rfft(np.fft.irfft(nepers.astype(np.float32)) * lifter))


def _responses(spectra: np.ndarray, doa: np.ndarray) -> Responses:
    roll_off = np.sin(np.pi / 2 * np.clip((RATE_HZ / 2 - HERTZ) / 600, 0, 1))
    return Responses(
        np.fft.irfft(spectra * (roll_off * _delay(np.array(START_S)))).astype(np.float32), doa, RATE_HZ
    )
