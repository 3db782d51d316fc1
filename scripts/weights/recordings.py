"""One recording: sources in a room, noise, and a recorder that may spoil it or be miswired."""

from dataclasses import dataclass, field

import numpy as np
import soxr
from heads import RATE_HZ
from scipy.fft import irfft, rfft
from sounds import KINDS, dry_sound, envelope

from binloc.core.features import cues
from binloc.core.features.stft import Settings, transform
from binloc.core.models.fine import ALPHA_BANDS, ALPHA_CORNER_HZ
from binloc.core.simulation import recorders
from binloc.core.simulation.recorders import filtered, log_uniform, ripple_db
from binloc.core.simulation.responses import fast_length
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import lateral_deg, normalize
from binloc.core.space.pose import head_axes

# Each effect, in the order in which they happen, and the share of recordings that it spoils.
EFFECTS = {
    recorders.windy: 0.06,
    recorders.reseated: 0.2,
    recorders.hissing: 0.2,
    recorders.humming: 0.04,
    recorders.uneven_gain: 0.12,
    recorders.gain_control: 0.04,
    recorders.clipped: 0.05,
    recorders.band_limited: 0.04,
    recorders.coded: 0.04,
    recorders.edited: 0.05,
}
UNBALANCING = recorders.reseated, recorders.uneven_gain, recorders.gain_control, recorders.clipped
CONTENTS = {
    "one": 0.735,
    "moving": 0.035,
    "several": 0.09,
    "nothing": 0.08,
    "inverted": 0.016,
    "dead": 0.01,
    "mono": 0.02,
    "late": 0.014,
}
FREE_FIELD_SHARE = 0.33
# Sources start this long before the recording, so that the room already rings. Later echoes are dropped.
RING_SAMPLES = RATE_HZ // 2
# A source whose direct sound is less than the first share of the whole is not there; the second, hardly.
ABSENT_SHARE, FAINT_SHARE = 0.003, 0.015
# A second source counts if it has this share of the first's direct sound, and is this far aside, in sines.
RIVAL_SHARE, RIVAL_APART = 0.2, 0.25
# A moving source fades from one response to another this far on.
SWEEP_STEP_DEG = 6.0


@dataclass
class Scene:
    """Ears (2, samples), of which those from `start` on are the window. None is a label that is in doubt."""

    ears: np.ndarray
    start: int
    doas: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # of the sources that can be located
    holds: str | None = "nothing"  # one of the scorer's classes
    several: bool | None = None
    sweep_deg: float = 0.0  # how far a lone source moves from left to right
    imbalance: np.ndarray = field(
        default_factory=lambda: np.zeros(ALPHA_BANDS)
    )  # nepers of gain, left over right
    tags: set[str] = field(default_factory=set)


def choose(shares: dict[str, float], rng: np.random.Generator) -> str:
    return list(shares)[rng.choice(len(shares), p=np.array(list(shares.values())) / sum(shares.values()))]


def convolved(dry: np.ndarray, ir: np.ndarray, skip: int = RING_SAMPLES) -> np.ndarray:
    """Less its first `skip` samples, onto which the end may wrap round."""
    ir = ir[:, :RING_SAMPLES]
    size = fast_length(len(dry) + max(0, ir.shape[1] - skip))
    return irfft(rfft(dry, size) * rfft(ir, size), size)[:, skip : len(dry)]


def response(listener: Listener, room: Room | None, doa: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A BRIR from a drawn distance, at times with the echo of a table or a stand."""
    ir = np.pad(
        listener.brir(room, doa, float(np.clip(rng.lognormal(0.45, 0.45), 0.6, 7))), ((0, 0), (0, 100))
    )
    for _ in range(rng.poisson(0.3 if room else 0.05)):
        echo, lag = listener.brir(None, normalize(rng.normal(size=3) + doa)), rng.integers(8, 100)
        ir[:, lag : lag + echo.shape[1]] += np.float32(log_uniform(rng, 0.04, 0.4 if room else 0.15)) * echo
    return ir


def diffuse_noise(listener: Listener, samples: int, rng: np.random.Generator) -> np.ndarray:
    """Of unit power and any colour."""
    tilt, corner_hz, depth_db = (
        rng.uniform(0, 1.1) * (rng.random() < 0.85),
        log_uniform(rng, 60, 1000),
        rng.uniform(0, 4),
    )
    noise = filtered(
        listener.noise(samples, rng),
        RATE_HZ,
        lambda hertz: (1 + hertz / corner_hz) ** -tilt * 10 ** (depth_db * ripple_db(hertz, rng, 8) / 20),
    )
    if rng.random() < 0.1:
        noise = noise * envelope(samples, rng) ** 0.6
    return noise / noise.std()


def scene(
    listener: Listener, odds: np.ndarray, voices: list[np.ndarray], content: str, rng: np.random.Generator
) -> Scene:
    """With sources in the head's measured directions, by these odds."""
    seconds = log_uniform(
        rng, *[(0.05, 0.2), (0.2, 0.7), (0.7, 2.2), (2.2, 7)][rng.choice(4, p=[0.04, 0.22, 0.69, 0.05])]
    )
    # A window in a longer recording has a past, from which its noise floor is known.
    start = round(rng.uniform(0.3, 1) * RATE_HZ) * (seconds < 1 and rng.random() < 0.35)
    samples = start + round(seconds * RATE_HZ)
    room = None if rng.random() < FREE_FIELD_SHARE else Room.drawn(rng, log_uniform(rng, 0.17, 1.0))
    made = Scene(
        diffuse_noise(listener, samples, rng), start, tags={content, "room" if room else "free field"}
    )
    if content == "nothing":
        made.ears *= rng.choice([0, 0.03, 1], p=[0.2, 0.1, 0.7])
        made.ears = (
            recorders.hissing(made.ears, RATE_HZ, rng) * 4
            if made.ears.std() < 0.5 and rng.random() < 0.9
            else made.ears
        )
        for effect in (recorders.humming, recorders.windy):
            made.ears = effect(made.ears, RATE_HZ, rng) if rng.random() < 0.25 else made.ears
    else:
        count = rng.choice([2, 3, 4], p=[0.65, 0.25, 0.1]) if content == "several" else 1
        doas = listener.head.doa[rng.choice(len(odds), count, p=odds)]
        _add_sources(made, listener, room, doas, content == "moving", voices, rng)
    if content in ("inverted", "dead", "mono", "late"):
        made.ears = _miswired(made.ears, content, rng)
        made.doas, made.holds, made.several = made.doas[:0], content if made.holds == "source" else None, None
    spoiling = rng.choice([0, 1.7], p=[0.55, 0.45])
    for effect, share in EFFECTS.items():
        if rng.random() < spoiling * share:
            before, made.ears = made.ears, effect(made.ears, RATE_HZ, rng)
            if effect in UNBALANCING:
                made.imbalance += _gain_difference(before, made.ears)
            made.tags.add(effect.__name__)
    return made


def _gain_difference(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """By how many nepers more the left channel was amplified, in each band."""
    size = fast_length(before.shape[1])
    bands = cues.triangles(np.fft.rfftfreq(size, 1 / RATE_HZ), ALPHA_BANDS, ALPHA_CORNER_HZ)
    old, new = rfft(before, size), rfft(after, size)
    left, right = np.log((np.abs((new * old.conj()).real @ bands) + 1e-9) / (np.abs(old) ** 2 @ bands + 1e-9))
    return np.clip(left - right, -2, 2)


def _add_sources(
    made: Scene,
    listener: Listener,
    room: Room | None,
    doas: np.ndarray,
    moving: bool,
    voices: list[np.ndarray],
    rng: np.random.Generator,
) -> None:
    samples, kind = (
        made.ears.shape[1],
        "speech" if (len(doas) > 1 or moving) and rng.random() < 0.6 else choose(KINDS, rng),
    )
    turns = rng.random() < 0.4 and len(doas) > 1
    # Some sounds start or stop during the recording.
    silent = rng.choice([0, RING_SAMPLES + int(samples * 0.55 * rng.random() ** 2)], p=[0.8, 0.2])
    stop = RING_SAMPLES + int(samples * (1 if rng.random() < 0.9 else rng.uniform(0.6, 1)))
    sound, direct = np.zeros_like(made.ears), []
    for n, doa in enumerate(doas):
        dry = dry_sound(kind, RING_SAMPLES + samples, voices, rng)
        dry *= np.float32(rng.lognormal(0, 0.3) / (dry.std() + 1e-9))
        dry[:silent] = dry[stop:] = 0
        if turns:
            dry *= (np.arange(len(dry)) - RING_SAMPLES - made.start).clip(0) * len(doas) // (
                samples - made.start
            ) == n
        if moving:
            sound, path = _swept(dry, RING_SAMPLES + made.start, listener, room, doa, rng)
        else:
            sound += convolved(dry, response(listener, room, doa, rng))
        direct.append(
            np.mean(dry[RING_SAMPLES + made.start :] ** 2) * np.sum(listener.brir(None, doa) ** 2) / 2
        )
    scale, snr_db = (
        sound.std() + 1e-9,
        rng.choice([rng.uniform(-5, 12), rng.uniform(10, 35), rng.uniform(30, 70)], p=[0.22, 0.58, 0.2]),
    )
    made.ears = sound / scale + np.float32(10 ** (-snr_db / 20)) * made.ears
    shares = np.array(direct) / scale**2 / (np.mean(made.ears[:, made.start :] ** 2) + 1e-20)
    made.holds = (
        "source" if shares.sum() > FAINT_SHARE else "nothing" if shares.sum() < ABSENT_SHARE else None
    )
    made.tags.add(kind)
    if made.holds == "source":
        made.doas = doas[shares > RIVAL_SHARE / 4 * shares.max()]
        apart = np.ptp(doas[shares > RIVAL_SHARE * shares.max(), 1]) > RIVAL_APART
        made.several = True if apart else False if len(doas) == 1 else None
        if moving:
            made.doas, made.several, made.sweep_deg = path, None, float(np.ptp(lateral_deg(path))) + 1e-3


def _swept(
    dry: np.ndarray,
    start: int,
    listener: Listener,
    room: Room | None,
    doa: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """A sound as the head turns, once or to and fro; and the directions (N, 3) that it was heard from."""
    turn_deg, legs = (
        log_uniform(rng, 20, 110) * rng.choice([-1, 1]),
        rng.choice([1, 2, 4], p=[0.6, 0.25, 0.15]),
    )
    path = doa @ head_axes(np.linspace(-turn_deg / 2, turn_deg / 2, 2 + int(abs(turn_deg) / SWEEP_STEP_DEG)))
    along = legs * np.linspace(-start / (len(dry) - start), 1, len(dry), dtype=np.float32).clip(0)
    place = (len(path) - 1) * (1 - np.abs(along % 2 - 1))
    parts = dry * np.maximum(1 - np.abs(place - np.arange(len(path), dtype=np.float32)[:, None]), 0)
    distance_m = rng.uniform(1, 2.5)
    sound = sum(
        convolved(part, listener.brir(room, at, distance_m)) for part, at in zip(parts, path, strict=True)
    )
    energy = np.sum(parts[:, start:] ** 2, axis=1)
    return np.asarray(sound), path[energy >= RIVAL_SHARE / 2 * energy.max()]


def _miswired(ears: np.ndarray, fault: str, rng: np.random.Generator) -> np.ndarray:
    ear, ears = rng.integers(2), ears.copy()
    if fault == "inverted":
        ears[ear] *= -1
    elif fault == "late":
        ears[ear] = np.roll(ears[ear], round(log_uniform(rng, 0.004, 0.025) * RATE_HZ))
    elif fault == "dead":
        ears[ear] *= rng.choice([0, log_uniform(rng, 1e-3, 0.04)])
    else:
        ears = ears[ear] * rng.permutation([[1], [rng.choice([1, rng.uniform(0.3, 1)], p=[0.3, 0.7])]])
    hiss = log_uniform(rng, 1e-4, 0.05) * (fault in ("dead", "mono"))
    return (ears + hiss * rng.standard_normal(ears.shape, np.float32)).astype(np.float32)


def spectra_of(ears: np.ndarray, settings: Settings) -> np.ndarray:
    samples = soxr.resample(ears.T, RATE_HZ, settings.rate_hz) if settings.rate_hz != RATE_HZ else ears.T
    samples = np.pad(samples, ((0, max(0, settings.frame_samples - len(samples))), (0, 0)))
    return np.concatenate(list(transform([np.float32(0.03) * samples], settings)), axis=1)


def add_fan(
    scenes: list[Scene],
    listener: Listener,
    doa: np.ndarray,
    settings: Settings,
    voices: list[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """Put one steady noise from this direction into all of them, and give its mean spectra."""
    samples, room = 10 * RATE_HZ, Room.drawn(rng) if rng.random() < 0.6 else None
    dry = np.zeros(samples + RING_SAMPLES, np.float32)
    while not 0 < dry.std() < 1.1 * dry[: RATE_HZ // 4].std() < 1.21 * dry.std():
        dry = dry_sound("noise", len(dry), voices, rng)
    blades = np.arange(1, 10)[:, None]
    whine = (
        np.sin(2 * np.pi / RATE_HZ * log_uniform(rng, 70, 400) * blades * np.arange(len(dry))) / blades
    ).sum(axis=0)
    dry = dry / dry.std() + np.float32(rng.choice([0, rng.uniform(0, 2)])) * whine.astype(np.float32)
    fan = convolved(dry, response(listener, room, doa, rng))
    fan = fan / fan.std() + np.float32(log_uniform(rng, 0.003, 1)) * diffuse_noise(listener, samples, rng) * (
        rng.random() < 0.5
    )
    fan += np.float32(log_uniform(rng, 1e-3, 0.05)) * rng.standard_normal(fan.shape, np.float32)
    for each in scenes:
        length, source_db = each.ears.shape[1], rng.choice([rng.uniform(-14, 0), rng.uniform(-5, 20)])
        if rng.random() < 0.2:
            source_db, each.doas, each.holds, each.several = -np.inf, each.doas[:0], "nothing", None
        elif each.holds == "nothing":
            source_db -= 20
        elif source_db < 0 and (
            each.holds != "source" or length - each.start < RATE_HZ / 2 or each.tags & {"noise", "tone"}
        ):
            each.holds = None
        playing = rng.random() < 0.93
        cut = fan[:, 3 * RATE_HZ + rng.integers(max(1, 7 * RATE_HZ - length)) :][:, :length] * np.float32(
            rng.lognormal(0, 0.05)
        )
        each.ears = each.ears * np.float32(10 ** (source_db / 20)) + (
            cut if playing else recorders.hissing(0 * cut, RATE_HZ, rng) / 10
        )
    return spectra_of(fan[:, : 3 * RATE_HZ], settings).mean(axis=1)
