"""Simulated microphone pairs and rooms, and shortcuts from samples to models."""

import numpy as np
from scipy.signal import fftconvolve

from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings, transform
from binloc.core.space.directions import arc_deg, unit
from binloc.core.training import pipeline, takes
from binloc.io.scorer import load_scorer

RATE = 16000
SETTINGS = Settings()
SOUND_SPEED = 343.0


def spaced_pair(metres):
    """Two omnidirectional microphones: gains (N, 2) and delays in seconds for directions (N, 3)."""
    return lambda doa: (
        np.ones((len(doa), 2)),
        np.outer(doa[:, 1], [-0.5, 0.5]) * metres / SOUND_SPEED,
    )


def crossed_cardioids(doa):
    return 0.5 + 0.5 * doa @ unit([45, -45]).T, np.zeros((len(doa), 2))


def in_room(pair, doa, size=(6.0, 5.0, 3.0), place=(2.7, 2.2, 1.4), echo=0.65):
    """The response (2, taps) of a pair in a shoebox room, to a source 1.3 m away, by the image method."""
    order = np.stack(np.meshgrid(*[np.arange(-3, 4)] * 3), axis=-1).reshape(-1, 3)
    source = np.add(place, 1.3 * doa)
    images = order * size + np.where(order % 2, size - source, source) - place
    distance = np.linalg.norm(images, axis=1)
    gains, delays = pair(images / distance[:, None])
    gains = gains * (echo ** np.abs(order).sum(axis=1) / distance)[:, None]
    samples = (delays + distance[:, None] / SOUND_SPEED) * RATE
    turns = np.exp(-2j * np.pi * samples[..., None] * np.fft.rfftfreq(2048))
    return np.fft.irfft(np.einsum("ne,nef->ef", gains, turns))


def through(dry, ir):
    """Float32 samples (n, 2), as long as `dry`."""
    return fftconvolve(dry[:, None], ir.T, axes=0)[: len(dry)].astype(np.float32)


def noise_through(ir, seed=0, seconds=1.0):
    return through(0.05 * np.random.default_rng(seed).normal(size=round(seconds * RATE)), ir)


def spectra(samples):
    return np.concatenate(list(transform([np.asarray(samples, np.float32)], SETTINGS)), axis=1)


def train_on(clips, doa, **options):
    raw = options.get("method", "aligned") != "aligned"
    stats = CueStats.stack([takes.from_segments([spectra(clip)], SETTINGS, raw=raw).stats for clip in clips])
    return pipeline.train(stats, doa, SETTINGS, load_scorer(), **options)


def error_deg(row, azimuth, elevation=0):
    return float(arc_deg(unit(row.azimuth_deg, row.elevation_deg), unit(azimuth, elevation)))
