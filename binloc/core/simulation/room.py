"""A head in a shoebox room: image sources (Allen and Berkley), then a diffuse tail.

Directions are in the room's frame, which is the head's at zero pose. A BRIR starts with the direct sound,
which is the HRIR itself at any distance: the common delay and 1/r are left to the caller. Whatever depends
on frequency has two values, for the bass and the treble, which blend smoothly round CROSSOVER_HZ.
"""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from binloc.core.simulation.responses import BLOCK_SAMPLES, Responses, fast_length
from binloc.core.space.pose import head_axes

SOUND_SPEED_M_S = 343.0
CROSSOVER_HZ = 3000.0
DISTANCE_M = 1.5
# Cuts of one loop of noise this long seldom overlap by much.
LOOP_S = 4.0
# No source stands closer than this to a wall.
WALL_GAP_M = 0.2
# An HRIR is over this long after its peak. A response that rings on holds a room already.
HRIR_S = 0.03
# The tail has taken over once about this many images have arrived. More cost time in proportion.
_IMAGES = 60
# An echo from an unmeasured direction keeps its ITD and ILD: a miss sideways counts this many times.
_LATERAL_WEIGHT = 5.0
# Enough for the coherence of ears 20 cm apart up to 50 kHz.
_DIFFUSE_DIRECTIONS = 200
# Longer lags add only a room's fine structure to the diffuse field, and cost a longer filter.
_DIFFUSE_LAG_S = 0.01
# Each ear's own share of the noise, which keeps the ears apart when only straight ahead was measured.
_INDEPENDENT_SHARE = 1e-3
# Energy falls by 60 dB as exp(-_LN_60_DB t / RT60).
_LN_60_DB = 6 * math.log(10)

type Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Room:
    """A shoebox, a listener's place in it, and how its sources radiate.

    size_m: length, width and height, along x, y and z.
    listener_m: the centre of the head, from the corner at the origin.
    facing_deg: how far left of the x axis the head faces at zero pose.
    rt60_s: the reverberation time of the bass.
    treble_ratio: the treble's RT60 over the bass's.
    absorption: relative absorption of the walls x=0, x=max, y=0, y=max, the floor and the ceiling.
    scattering: the share of each reflection's energy that joins the diffuse tail.
    front_back_db: how much more a source sends forward than backward, in the bass and the treble.
    source_turn_deg: how far a source faces to its left of the listener.
    seed: chooses the tail's noise.
    """

    size_m: Triple = (6.0, 5.0, 3.0)
    listener_m: Triple = (2.7, 2.2, 1.4)
    facing_deg: float = 0.0
    rt60_s: float = 0.4
    treble_ratio: float = 1.0
    absorption: tuple[float, ...] = (1.0,) * 6
    scattering: float = 0.0
    front_back_db: tuple[float, float] = (0.0, 0.0)
    source_turn_deg: float = 0.0
    seed: int = 0

    @classmethod
    def drawn(cls, rng: np.random.Generator, rt60_s: float | None = None) -> Room:
        """An ordinary room, larger if it rings longer. Without `rt60_s`, that is 0.15 to 1 s."""
        drawn_s = 0.15 * (1 / 0.15) ** rng.random()
        rt60_s = drawn_s if rt60_s is None else rt60_s
        scale = max(1.0, rt60_s / 0.5) ** 0.5
        size = scale * np.exp(rng.uniform(np.log([3.5, 3.0, 2.4]), np.log([10.0, 8.0, 4.0])))
        place = rng.uniform([0.7, 0.7, 1.0], [size[0] - 0.7, size[1] - 0.7, 1.8])
        front_back_db = rng.uniform(0, 20)
        return cls(
            size_m=tuple(size.tolist()),
            listener_m=tuple(place.tolist()),
            facing_deg=rng.uniform(-180, 180),
            rt60_s=rt60_s,
            treble_ratio=rng.uniform(0.5, 0.95),
            absorption=tuple(rng.lognormal(0, 0.6, 6).tolist()),
            scattering=rng.uniform(0, 0.3),
            front_back_db=(front_back_db * rng.uniform(0.1, 0.5), front_back_db),
            source_turn_deg=rng.normal(0, 20),
            seed=int(rng.integers(1 << 31)),
        )

    @property
    def volume_m3(self) -> float:
        return math.prod(self.size_m)

    @cached_property
    def axes(self) -> np.ndarray:
        """The rows ahead, left and up of the head at zero pose, along the walls' x, y and z."""
        return head_axes(self.facing_deg)

    def farthest_m(self, doa: np.ndarray) -> float:
        """How far away a source can stand in this direction (3,)."""
        along, place = doa @ self.axes, np.array(self.listener_m)
        free_m = np.where(along > 0, self.size_m - place, place) - WALL_GAP_M
        return float(np.min(free_m / np.maximum(np.abs(along), 1e-9)))

    def holding(self, offsets_m: np.ndarray) -> Room:
        """This room, with its walls moved out to hold sources at these offsets (N, 3) from the head."""
        places = offsets_m @ self.axes + self.listener_m
        low = np.minimum(places.min(axis=0) - WALL_GAP_M, 0)
        high = np.maximum(places.max(axis=0) + WALL_GAP_M, self.size_m)
        size, place = (high - low).tolist(), (self.listener_m - low).tolist()
        return replace(self, size_m=tuple(size), listener_m=tuple(place))


class Listener:
    """A head, prepared to give BRIRs and diffuse noise as float32 (ear, sample).

    The head's diffuse-field gain, `gain`, is taken out of all of them. Tails and `noise` are cuts of one
    loop of diffuse noise, which `seed` draws and which lasts at least `loop_s`.
    """

    def __init__(self, head: Responses, seed: int = 0, loop_s: float = LOOP_S) -> None:
        self.head, self.rate_hz = head, head.rate_hz
        self._seed, self._loop_samples = seed, fast_length(round(loop_s * head.rate_hz))
        # argmin |W (a - b)|^2 over b is argmax (W^2 b) . a - |W b|^2 / 2.
        weighted = head.doa * [1, _LATERAL_WEIGHT**2, 1]
        self._weighted = np.ascontiguousarray(weighted.T, np.float32)
        self._offsets = (np.sum(weighted * head.doa, axis=1) / 2).astype(np.float32)

        measured, counts = np.unique(self._stand_ins(_sphere(_DIFFUSE_DIRECTIONS)), return_counts=True)
        # Filters (ear, input, tap) that make unit-power diffuse noise of two white ones.
        self.diffuse_filters, energy = _diffuse_field(head, measured, counts / counts.sum())
        self.gain = float(np.sqrt(energy.sum()))
        self._latency_samples = int(energy.argmax())
        self._hrir_taps = self._latency_samples + round(HRIR_S * self.rate_hz)
        # The share of the head's energy that comes too late for an HRIR.
        self.late_share = float(energy[self._hrir_taps :].sum() / energy.sum())
        # A Gaussian that halves CROSSOVER_HZ: it has no side lobes to let the bass's long decay through.
        sigma = math.sqrt(2 * math.log(2)) / (2 * math.pi * CROSSOVER_HZ) * self.rate_hz
        kernel = np.exp(-0.5 * (np.arange(-math.ceil(4 * sigma), math.ceil(4 * sigma) + 1) / sigma) ** 2)
        self._low_pass = (kernel / kernel.sum()).astype(np.float32)

    def nearest(self, doa: np.ndarray, pose_deg: ArrayLike | None = None) -> int:
        """The measurement that plays the direct sound from `doa`; its direction is the true one."""
        return int(np.argmax(self.head.doa @ (_posed(pose_deg) @ doa)))

    def played(self, doa: np.ndarray, pose_deg: ArrayLike | None = None) -> np.ndarray:
        """The direction (3,) of `nearest`, in the room's frame."""
        return self.head.doa[self.nearest(doa, pose_deg)] @ _posed(pose_deg)

    def brir(
        self,
        room: Room | None,
        doa: np.ndarray,
        distance_m: float = DISTANCE_M,
        pose_deg: ArrayLike | None = None,
    ) -> np.ndarray:
        """The response (2, taps) to one source.

        room: None for a free field.
        doa: a unit vector (3,) to the source.
        distance_m: a source that would be beyond a wall stands at `room.farthest_m(toward)` instead.
        pose_deg: the head's yaw, pitch and roll.
        """
        early = self.early(room, doa, distance_m, pose_deg)
        if room is None:
            return early
        shorter, longer = sorted([early, self.tail(room, doa, distance_m)], key=lambda part: part.shape[1])
        longer[:, : shorter.shape[1]] += shorter
        return longer

    def early(
        self, room: Room | None, doa: np.ndarray, distance_m: float, pose_deg: ArrayLike | None = None
    ) -> np.ndarray:
        """The direct sound and the image sources of `brir`. Its length depends on the room alone."""
        direct = self.head.ir[self.nearest(doa, pose_deg)].astype(np.float32) / np.float32(self.gain)
        if room is None:
            return direct
        arrivals, excess_m, gains = _images(room, doa, min(distance_m, room.farthest_m(doa)))
        hrirs = self.head.ir[self._stand_ins(arrivals @ _posed(pose_deg).T), :, : self._hrir_taps]
        # Both ears share an echo's delay, so rounding it to a sample leaves the ITD exact.
        delays = np.rint(excess_m * (self.rate_hz / SOUND_SPEED_M_S)).astype(int)
        echoes = (gains / self.gain).astype(np.float32)[:, :, None, None] * hrirs[:, None]
        taps = direct.shape[1]
        bands = np.zeros((2, 2, round(_mixing_m(room) * self.rate_hz / SOUND_SPEED_M_S) + taps), np.float32)
        for delay, echo in zip(delays.tolist(), echoes, strict=True):
            bands[..., delay : delay + echo.shape[-1]] += echo
        bass, treble = bands
        early = treble + self._bass_of(bass - treble)
        early[:, :taps] += direct
        return early

    def tail(self, room: Room, doa: np.ndarray, distance_m: float) -> np.ndarray:
        """The diffuse part of `brir`. Each place in the room has its own.

        Images fill space at one to a volume V, so that beside a direct sound of energy 1 from a distance r
        their power is 4 pi c r^2 / (V Q) exp(-13.8 t / RT60). The tail has what `early` leaves of that.
        """
        distance_m = min(distance_m, room.farthest_m(doa))
        step_m = SOUND_SPEED_M_S / self.rate_hz
        samples = math.ceil(room.rt60_s * max(1, room.treble_ratio) * self.rate_hz)
        excess_m = np.arange(samples, dtype=np.float32) * np.float32(step_m)
        path_m = excess_m + np.float32(distance_m)
        # Nothing diffuse comes before the first reflection. The mean free path is 4 V / S.
        bounces = path_m * np.float32(_areas_m2(room).sum() / (4 * room.volume_m3))
        specular = _handover(room, excess_m) * np.exp(bounces * np.float32(math.log1p(-room.scattering)))
        share = (1 - specular) * (excess_m >= _first_echo_m(room, doa, distance_m))
        density = 4 * np.pi * step_m * distance_m**2 / room.volume_m3 * _mean_radiation(room, doa)
        decay = (-_decay_per_m(room) / 2).astype(np.float32)[:, None]
        bass, treble = np.sqrt(density.astype(np.float32)[:, None] * share) * np.exp(decay * path_m)

        place_mm = np.rint(1000 * distance_m * doa).astype("<i8")
        noise, low_noise = _cut(self._loops, zlib.crc32(place_mm.tobytes(), room.seed), samples)
        tail = np.zeros((2, self._latency_samples + samples), np.float32)
        tail[:, self._latency_samples :] = treble * noise + (bass - treble) * low_noise
        return tail

    def noise(self, samples: int, rng: np.random.Generator) -> np.ndarray:
        """A cut (2, samples), not to be written to, of white noise from all round, of unit power."""
        return _cut(self._loops[0], int(rng.integers(self._loop_samples)), samples)

    @cached_property
    def _loops(self) -> np.ndarray:
        """Diffuse noise and its bass, (2, ear, sample), which join up end to start."""
        size = self._loop_samples
        parts = np.random.default_rng(self._seed).standard_normal((2, size + 2), np.float32)
        filters = np.fft.rfft(self.diffuse_filters, size, norm="ortho") * np.float32(math.sqrt(size / 2))
        noise = np.fft.irfft((filters * parts.view(np.complex64)).sum(axis=1), size, norm="ortho")
        margin = len(self._low_pass)
        bass = self._bass_of(np.pad(noise, ((0, 0), (margin, margin)), "wrap"))[:, margin:-margin]
        loops = np.stack([noise, bass])
        loops.flags.writeable = False
        return loops

    def _bass_of(self, ears: np.ndarray) -> np.ndarray:
        half = len(self._low_pass) // 2
        return np.stack([np.convolve(ear, self._low_pass)[half:-half] for ear in ears])

    def _stand_ins(self, doa: np.ndarray) -> np.ndarray:
        """For each direction (N, 3), a measurement nearby or else on its cone of confusion."""
        return np.argmax(doa.astype(np.float32) @ self._weighted - self._offsets, axis=1)


def _posed(pose_deg: ArrayLike | None) -> np.ndarray:
    return np.eye(3) if pose_deg is None else head_axes(*np.asarray(pose_deg, float))


def _cut(loop: np.ndarray, start: int, samples: int) -> np.ndarray:
    start %= loop.shape[-1]
    laps = [loop[..., start : start + samples]]
    while missing := samples - sum(lap.shape[-1] for lap in laps):
        laps.append(loop[..., :missing])
    return laps[0] if len(laps) == 1 else np.concatenate(laps, axis=-1)


def _images(room: Room, doa: np.ndarray, distance_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each echo's DOA (N, 3), its path less the direct one (N,), and its gains (N, band)."""
    size, listener = np.array(room.size_m), np.array(room.listener_m)
    source, reach_m = listener + distance_m * doa @ room.axes, distance_m + _mixing_m(room)
    # Along an axis, image n lies in the nth copy of the room, and odd copies are mirrored.
    most = np.ceil(reach_m / size).astype(int)
    order = np.indices(2 * most + 1).reshape(3, -1).T - most
    odd = order & 1
    offsets_m = order * size + np.where(odd, size - source, source) - listener
    path_m = np.sqrt(np.einsum("ni,ni->n", offsets_m, offsets_m))
    (heard,) = np.nonzero((path_m < reach_m) & order.any(axis=1))
    order, odd, path_m = order[heard], odd[heard], path_m[heard]
    arrivals = offsets_m[heard] / path_m[:, None]

    # Eyring: with each wall keeping exp(-a) of the energy, the mean loss in a metre is sum(S a) / 4 V.
    absorption = np.reshape(room.absorption, (3, 2))
    absorption = absorption * 4 * room.volume_m3 / np.sum(_areas_m2(room) * absorption)
    loss = np.abs(order // 2) @ absorption[:, 0] + np.abs((order + 1) // 2) @ absorption[:, 1]
    specular = _handover(room, path_m - distance_m) * (1 - room.scattering) ** np.abs(order).sum(axis=1)
    departures = (arrivals * (2 * odd - 1)) @ room.axes.T
    gains = (np.sqrt(specular) * distance_m / path_m)[:, None] * np.exp(
        np.outer(loss, -_decay_per_m(room) / 2)
    )
    return arrivals @ room.axes.T, path_m - distance_m, gains * _radiation(room, doa, departures)


def _first_echo_m(room: Room, doa: np.ndarray, distance_m: float) -> float:
    """How much farther than the direct sound the first reflection travels."""
    listener = np.array(room.listener_m)
    source = listener + distance_m * doa @ room.axes
    # A path by way of a wall has the square r^2 + 4 a b, where a and b are its ends' distances from the wall.
    least = np.minimum(listener * source, (room.size_m - listener) * (room.size_m - source)).min()
    return math.sqrt(distance_m**2 + 4 * least) - distance_m


def _areas_m2(room: Room) -> np.ndarray:
    return room.volume_m3 / np.array(room.size_m)[:, None].repeat(2, axis=1)


def _decay_per_m(room: Room) -> np.ndarray:
    return _LN_60_DB / (SOUND_SPEED_M_S * room.rt60_s * np.array([1, room.treble_ratio]))


def _mixing_m(room: Room) -> float:
    """The radius of a sphere that holds _IMAGES images."""
    return (3 * _IMAGES * room.volume_m3 / (4 * math.pi)) ** (1 / 3)


def _handover(room: Room, excess_m: np.ndarray) -> np.ndarray:
    """The images' share of the energy: all of it up to half of `_mixing_m`, and then less, down to none."""
    return np.clip(2 - excess_m * (2 / _mixing_m(room)), 0, 1)


def _concentration(room: Room) -> np.ndarray:
    """k (band,) of a source's pattern exp(k cos(angle))."""
    return np.array(room.front_back_db) * (math.log(10) / 40)


def _radiation(room: Room, doa: np.ndarray, departures: np.ndarray) -> np.ndarray:
    """A source's gain (N, band) in these directions, over its gain toward the listener."""
    facing = -doa @ head_axes(room.source_turn_deg)
    return np.exp(np.outer((departures + doa) @ facing, _concentration(room)))


def _mean_radiation(room: Room, doa: np.ndarray) -> np.ndarray:
    """1 / Q (band,): the mean of `_radiation` squared over the sphere."""
    twice = np.maximum(2 * _concentration(room), 1e-9)
    return np.sinh(twice) / twice * np.exp(-twice * (doa @ head_axes(room.source_turn_deg) @ doa))


def _sphere(count: int) -> np.ndarray:
    """A Fibonacci lattice round the ears' axis, so that it samples the ITD evenly."""
    y = (2 * np.arange(count) + 1) / count - 1
    turn, radius = np.arange(count) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - y**2)
    return np.stack([radius * np.cos(turn), y, radius * np.sin(turn)], axis=1)


def _diffuse_field(
    head: Responses, measured: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Filters whose output has the covariance of these measurements, and their energy at each tap."""
    taps, lags = head.ir.shape[-1], round(_DIFFUSE_LAG_S * head.rate_hz)
    size = fast_length(max(taps, lags) + lags)
    covariance, energy = np.zeros((2, 2, size // 2 + 1), complex), np.zeros(taps)
    for part in np.array_split(np.arange(len(measured)), -(-len(measured) * taps // BLOCK_SAMPLES)):
        ir = head.ir[measured[part]] * np.sqrt(shares[part, None, None]).astype(np.float32)
        spectra = np.fft.rfft(ir, size, norm="ortho")
        covariance += np.einsum("mif,mjf->ijf", spectra, spectra.conj())
        energy += np.einsum("met,met->t", ir, ir) / 2
    correlation = np.fft.irfft(covariance, size)

    # A triangular lag window smooths over frequency and keeps every matrix positive.
    lag = np.fft.ifftshift(np.arange(-lags, lags))
    smooth = np.fft.rfft(correlation[..., lag] * (1 - np.abs(lag) / lags)) / np.trace(correlation[..., 0])
    identity = np.eye(2)[..., None]
    smooth += _INDEPENDENT_SHARE * np.trace(smooth).real * identity
    # The Hermitian square root of a 2 x 2 matrix. Unlike a Cholesky factor it treats both ears alike.
    root_det = np.sqrt(np.maximum((smooth[0, 0] * smooth[1, 1] - smooth[0, 1] * smooth[1, 0]).real, 0))
    root = (smooth + root_det * identity) / np.sqrt(np.abs(np.trace(smooth)) + 2 * root_det + 1e-30)
    filters = np.fft.fftshift(np.fft.irfft(root), axes=-1)
    return (filters / np.sqrt(np.sum(filters**2) / 2)).astype(np.float32), energy
