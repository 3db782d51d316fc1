"""Dry sounds of many kinds, so that the scorer cannot lean on any one's spectrum or rhythm."""

import numpy as np
import soxr
from heads import RATE_HZ

from binloc.core.simulation.recorders import filtered, log_uniform, ripple_db

KINDS = {"speech": 0.57, "noise": 0.12, "taps": 0.11, "notes": 0.12, "chirps": 0.05, "tone": 0.03}


def dry_sound(kind: str, samples: int, voices: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Float32 samples, as from a throat, an instrument or a loudspeaker of its own."""
    sound = _speech(samples, voices, rng) if kind == "speech" else _MAKERS[kind](samples, rng)
    depth_db = rng.uniform(0, 3 if kind == "speech" else 7)
    tilt = 0 if kind == "speech" else rng.choice([0, rng.uniform(-0.3, 1.3)], p=[0.3, 0.7])
    ripple_depth_db = rng.choice([0, rng.uniform(0, 3 if kind == "speech" else 8)])

    def response(hertz: np.ndarray) -> np.ndarray:
        level_db = depth_db * ripple_db(hertz, rng, int(rng.integers(3, 10)))
        level_db += ripple_depth_db * ripple_db(hertz, rng, int(rng.integers(12, 60)))
        bass = 1 / (1 + (log_uniform(rng, 20, 300) / (hertz + 1)) ** 2)
        return 10 ** (level_db / 20) * bass * (1 + hertz / log_uniform(rng, 100, 2000)) ** -tilt

    return filtered(sound.astype(np.float32), RATE_HZ, response)


def _speech(samples: int, voices: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    voice, speed = voices[rng.integers(len(voices))], rng.choice([1, rng.uniform(0.92, 1.15)])
    wanted = int(samples * speed) + 2
    cut = voice.take(rng.integers(len(voice)) + np.arange(wanted), mode="wrap")
    return soxr.resample(cut, speed * RATE_HZ, RATE_HZ, "MQ")[:samples] if speed != 1 else cut[:samples]


def _noise(samples: int, rng: np.random.Generator) -> np.ndarray:
    """Steady, or swelling and fading."""
    return rng.standard_normal(samples, np.float32) * (envelope(samples, rng) if rng.random() < 0.3 else 1)


def envelope(samples: int, rng: np.random.Generator) -> np.ndarray:
    knots = 2 + int(samples / RATE_HZ * log_uniform(rng, 2, 20))
    levels = rng.normal(0, rng.uniform(0.2, 1.5), knots)
    return np.exp(np.interp(np.linspace(0, knots - 1, samples), range(knots), levels), dtype=np.float32)


def _events(samples: int, per_second: float, rng: np.random.Generator) -> np.ndarray:
    """When events start: one of them in the last part, which is the one that is heard."""
    return np.r_[
        rng.integers(samples, size=rng.poisson(per_second * samples / RATE_HZ)),
        samples * rng.uniform(0.6, 0.9),
    ].astype(int)


def _taps(samples: int, rng: np.random.Generator) -> np.ndarray:
    """Snaps, claps and drums."""
    decay_s, sound = log_uniform(rng, 0.001, 0.08), np.zeros(samples, np.float32)
    time_s = np.arange(int(8 * decay_s * RATE_HZ)) / RATE_HZ
    ring = rng.choice([0, log_uniform(rng, 0.5, 10)]) * np.sin(
        2 * np.pi * log_uniform(rng, 80, 4000) * time_s
    )
    for start in _events(samples, log_uniform(rng, 0.7, 12), rng):
        tap = rng.lognormal(0, 0.5) * (rng.normal(size=len(time_s)) + ring) * np.exp(-time_s / decay_s)
        sound[start : start + len(tap)] += tap[: samples - start]
    return sound


def _notes(samples: int, rng: np.random.Generator) -> np.ndarray:
    """A melody of harmonic notes, sung, blown or plucked, with a little breath."""
    starts = np.unique(np.r_[0, _events(samples, log_uniform(rng, 0.7, 7), rng)])
    note = np.searchsorted(starts, np.arange(samples), "right") - 1
    age_s, base_hz = (np.arange(samples) - starts[note]) / RATE_HZ, log_uniform(rng, 90, 900)
    vibrato = 1 + rng.uniform(0, 0.03) * np.sin(2 * np.pi * rng.uniform(4, 7) * age_s)
    cycles = np.cumsum(base_hz * 2 ** rng.uniform(-0.4, 0.4, len(starts))[note] * vibrato) / RATE_HZ
    harmonics = np.arange(1, int(5800 / base_hz) + 1)
    heights = harmonics ** -rng.uniform(0, 1.5) * np.exp(
        rng.normal(0, 0.6, len(harmonics)) + 7j * rng.random(len(harmonics))
    )
    wave = np.fft.irfft(np.r_[0, heights], 8192)
    tone = wave[(cycles % 1 * 8192).astype(int)] / wave.std() + log_uniform(rng, 0.002, 0.1) * rng.normal(
        size=samples
    )
    return (
        tone
        * (1 - np.exp(-age_s / log_uniform(rng, 0.002, 0.08)))
        * np.exp(-age_s / log_uniform(rng, 0.1, 5))
    )


def _chirps(samples: int, rng: np.random.Generator) -> np.ndarray:
    """Birds, whistles and sweeps."""
    knots = 2 + int(samples / RATE_HZ * log_uniform(rng, 1, 40))
    octaves = np.interp(
        np.linspace(0, knots - 1, samples), range(knots), rng.normal(0, rng.uniform(0.1, 1), knots)
    )
    hertz = np.minimum(log_uniform(rng, 500, 5000) * 2**octaves, 7600)
    tone = np.sin(2 * np.pi * np.cumsum(hertz) / RATE_HZ) * envelope(samples, rng) ** 2
    return tone + log_uniform(rng, 1e-3, 0.05) * tone.std() * rng.normal(size=samples)


def _tone(samples: int, rng: np.random.Generator) -> np.ndarray:
    """A steady beep of one to three frequencies."""
    hertz = [log_uniform(rng, 250, 5000) for _ in range(rng.choice([1, 1, 2, 3]))]
    return np.sin(2 * np.pi / RATE_HZ * np.outer(hertz, np.arange(samples))).sum(axis=0)


_MAKERS = {"noise": _noise, "taps": _taps, "notes": _notes, "chirps": _chirps, "tone": _tone}
