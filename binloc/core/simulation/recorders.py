"""What microphones, recorders, editors and codecs do to sound, each to a degree that is drawn at random.

Every function takes and gives float32 ears (2, samples) at about unit power.
"""

import io
from collections.abc import Callable

import numpy as np
import soundfile
from scipy.fft import irfft, rfft
from scipy.signal import lfilter

from binloc.core.simulation.responses import fast_length

_RESPONSE_POINTS = 4096


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def ripple_db(frequencies_hz: np.ndarray, rng: np.random.Generator, knots: int) -> np.ndarray:
    """A random curve with a deviation of about 1 at each of its knots, which are closer in the bass."""
    place = np.log1p(frequencies_hz / log_uniform(rng, 300, 10000))
    return np.interp(place, np.linspace(0, place[-1], knots), rng.normal(size=knots))


def filtered(ears: np.ndarray, rate_hz: int, response: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Through a response ([2,] bins), which is a function of frequency."""
    size = fast_length(ears.shape[-1] + rate_hz // 50)
    # Responses are smooth, and cost more than the transform if they are worked out for every bin.
    spectra, run = rfft(ears, size), 1 + size // _RESPONSE_POINTS
    gains = response(np.fft.rfftfreq(size, 1 / rate_hz)[::run]).astype(np.complex64)
    return irfft(spectra * gains.repeat(run, axis=-1)[..., : spectra.shape[-1]], size)[..., : ears.shape[-1]]


def uneven_gain(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    return ears * np.float32(10 ** (rng.uniform(-7, 7) / 40)) ** np.array([[1], [-1]], np.float32)


def reseated(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """Microphones that sit, or respond, a little differently."""
    depth_db, knots, phase_rad = rng.uniform(0.2, 2.5), int(rng.integers(3, 12)), rng.uniform(0, 0.08)

    def response(hertz: np.ndarray) -> np.ndarray:
        level_db = depth_db * np.array([ripple_db(hertz, rng, knots) for _ in "LR"])
        return 10 ** (level_db / 20) * np.exp(1j * phase_rad * np.outer([1, 0], ripple_db(hertz, rng, knots)))

    return filtered(ears, rate_hz, response)


def gain_control(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """A compressor on each channel by itself."""
    step = 1 / (rate_hz * log_uniform(rng, 0.02, 1))
    power = lfilter([step], [1, step - 1], ears**2, zi=np.full((2, 1), rng.uniform(0, 1)))[0]
    return (ears * (power + log_uniform(rng, 1e-3, 0.3)) ** -rng.uniform(0.2, 0.5)).astype(np.float32)


def clipped(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    limit = np.float32(log_uniform(rng, 0.05, 0.6)) * np.abs(ears).max() + np.float32(1e-9)
    return ears.clip(-limit, limit) if rng.random() < 0.7 else limit * np.tanh(ears / limit)


def coded(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """Through MP3, Opus or Vorbis."""
    container, codec, squeeze = [
        ("MP3", "MPEG_LAYER_III", 0.85),
        ("OGG", "OPUS", 0.96),
        ("OGG", "VORBIS", 0.9),
    ][rng.choice(3, p=[0.45, 0.45, 0.1])]
    file, peak = io.BytesIO(), 2 * np.abs(ears).max() + np.float32(1e-9)
    options = {"compression_level": squeeze * rng.uniform(0.6, 1) ** 0.3, "bitrate_mode": None}
    options["bitrate_mode"] = "CONSTANT" if container == "MP3" else None
    soundfile.write(file, ears.T / peak, rate_hz, codec, format=container, **options)
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0].T[:, -ears.shape[1] :] * peak


def windy(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """Gusts of rumble, in one microphone or independently in both."""
    corner_hz, order, samples = log_uniform(rng, 50, 400), rng.uniform(1.3, 3), ears.shape[1]
    rumble = filtered(
        rng.standard_normal(ears.shape, np.float32),
        rate_hz,
        lambda hertz: 1 / (1 + (hertz / corner_hz) ** order),
    )
    knots = 2 + int(samples / rate_hz * rng.uniform(2, 10))
    rumble *= np.exp(
        [np.interp(np.linspace(0, knots - 1, samples), range(knots), rng.normal(size=knots)) for _ in "LR"]
    )
    shares = rng.permutation(np.array([[1], [rng.random() * rng.integers(2)]])).astype(np.float32)
    return ears + np.float32(log_uniform(rng, 0.5, 20)) * shares * rumble / rumble.std()


def hissing(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """Each channel's own white noise, up to 15 dB more in one."""
    levels = log_uniform(rng, 0.003, 0.3) * rng.permutation(np.array([[1], [log_uniform(rng, 0.18, 1)]]))
    return ears + levels.astype(np.float32) * rng.standard_normal(ears.shape, np.float32)


def humming(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """Mains hum and a preamplifier's hiss, picked up by both channels alike."""
    period = round(rate_hz / rng.choice([50, 60, 100, 120]))
    harmonics = np.arange(period // 2 + 1)
    heights = (
        np.maximum(harmonics, 1) ** -rng.uniform(0.5, 2) * (harmonics > 0) * (harmonics < rng.uniform(3, 50))
    )
    cycle = np.fft.irfft(
        heights * rng.lognormal(0, 0.6, len(heights)) * np.exp(7j * rng.random(len(heights))), period
    )
    common = np.resize(cycle / cycle.std(), ears.shape[1]) + rng.choice(
        [0, rng.uniform(0, 0.5)]
    ) * rng.normal(size=ears.shape[1])
    return ears + (log_uniform(rng, 0.03, 1) * common * [[1], [rng.choice([1, rng.uniform(0.5, 2)])]]).astype(
        np.float32
    )


def band_limited(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """A telephone line, or a lower sample rate."""
    low_hz, high_hz = rng.choice([0, 300]), rng.choice([3400, 3800, 5200, rng.uniform(3000, 7000)])
    return filtered(
        ears, rate_hz, lambda hertz: np.clip(np.minimum(hertz - low_hz + 100, high_hz - hertz) / 150, 0, 1)
    )


def edited(ears: np.ndarray, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """Fades, digital silence, or lost packets."""
    place = np.linspace(0, 1, ears.shape[1], dtype=np.float32)[:: rng.choice([1, -1])]
    gain = np.clip(place / np.float32(rng.uniform(0.05, 0.3)), 0, 1) ** np.float32(rng.uniform(1, 3))
    if rng.random() < 0.6:
        gaps = int(rng.integers(1, 5))
        gain = (np.abs(place - rng.random((gaps, 1))) > rng.uniform(0.03, 0.2) / gaps).all(axis=0)
    return ears * gain
