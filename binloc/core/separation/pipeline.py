"""From a mixture and its talkers' directions to their images, in overlapping segments.

Where one talker is heard, the sound is theirs. Any other segment is whitened, drafted at several frame
lengths by the cACGMM and multichannel NMF, refined from the mean of the drafts, and extended to the high
band that the head model does not cover.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.fft import next_fast_len

from binloc.core.features import cues
from binloc.core.features.stft import istft, stft
from binloc.core.models.head import HeadModel
from binloc.core.separation import cacgmm, hermitian, mnmf
from binloc.core.separation.schedule import Schedule

# Neighbouring segments share this much, which hides their edges and is separated twice.
FADE_S = 0.3

# Long frames hold more of the room's response, short ones find more bins with a single talker.
# Drafts of different lengths make different mistakes, so their average beats any one of them.
DRAFT_FRAMES_S = (0.08, 0.12, 0.16)
FINAL_FRAME_S = 0.128
# Frames that cover each sample: time grows in proportion, and quality a little.
DRAFT_OVERLAP = 2
FINAL_OVERLAP = 4
# NMF bases for each talker. Few correct a poor guess; many keep the detail of a good one.
DRAFT_BASES = 16
FINAL_BASES = 40
# Speech has too little above this to repay the full fit, however far the head model reaches.
TOP_HZ = 8000.0
# The share of a talker's early sound expected to match the head model. More trusts the direction found;
# less allows for reflections and for another head.
DIRECT_COHERENCE = 0.9
# How much that expectation counts in a first guess, in frames: more holds a quiet talker in place, fewer
# learns the room better.
PRIOR_FRAMES = 5.0
# Every talker starts with this share of each bin, since multiplicative updates never leave zero.
# More corrects a wrong guess sooner, and blurs a right one.
LEAST_SHARE = 0.003
# Outside their turns, talkers start with this much of what they would within them.
CLOSED_SHARE = np.float32(1e-3)
# At low frequencies diffuse sound is nearly the same at both ears. Taking it as less coherent than it is
# keeps whitening from magnifying the head model's errors there, and leaves that band a little unwhitened.
DIFFUSE_COHERENCE = 0.96

# The top part of the separated band whose timing the high band inherits: narrower is more alike, and noisier.
HIGH_GUIDE_SHARE = 0.2
# The frames of directionless sound that each covariance starts with: more is safer, and separates less.
HIGH_PRIOR_FRAMES = 2.0
# Every talker keeps this share of each bin, which lets the filter steer a null where a mask would only
# choose. More suits dry sound, and leaks in a live room.
HIGH_LEAST_SHARE = 0.08
# Bins clustered at once, which keeps the work in cache and the memory small at high sample rates.
HIGH_BLOCK_BINS = 512


@dataclass(frozen=True)
class Talkers:
    """Where the talkers are, as a head model hears it. Rows are laid out as those of spectra."""

    frequencies_hz: np.ndarray  # (F,) rising
    # (S, 4, F) each talker's direct sound: rank one, |L|^2 + |R|^2 = 1, and with the delay removed,
    # so that the true L R* is this times exp(2j pi f delay)
    cues: np.ndarray
    delays_s: np.ndarray  # (S,) how much the left ear leads
    diffuse: np.ndarray  # (4, F) sound from all round, on the same scale


def talkers_toward(head: HeadModel, doa: np.ndarray) -> Talkers:
    """Talkers in the directions (S, 3), as this head hears them."""
    diffuse = head.diffuse[:, cues.usable_bins(head.settings)]
    return Talkers(
        head.frequencies_hz,
        cues.covariance_of(head.aligned_cues(doa)),
        head.itd_s(doa),
        diffuse / (diffuse[0] + diffuse[1] + cues.TINY),
    )


def separate(
    blocks: Iterable[np.ndarray], rate_hz: int, schedule: Schedule, talkers: Callable[[np.ndarray], Talkers]
) -> Iterator[np.ndarray]:
    """Float32 blocks (S, samples, 2) of the talkers' images, from float32 blocks (samples, 2).

    The images are aligned with the input, as long as it, and sum to it; a lone talker is the input itself.
    Each segment starts afresh from the `talkers` in its directions, so no mistake outlives its segment.
    """
    if schedule.sources == 1:
        yield from (block[None] for block in blocks)
        return
    blocks, sound, first = iter(blocks), np.empty((0, 2), np.float32), 0
    held = np.empty((schedule.sources, 0, 2), np.float32)
    for _, end_s, crowded in schedule.segments():
        own = round(end_s * rate_hz) - first
        if not own:
            continue
        sound = _filled(sound, blocks, own + round(FADE_S * rate_hz))
        segment = sound[: own + round(FADE_S * rate_hz)]
        time_s = (first + np.arange(len(segment))) / rate_hz
        gates = schedule.gates(time_s)
        images = np.zeros((schedule.sources, *segment.shape), np.float32)
        gate, found = np.array(list(gates.values()))[..., None], np.float32(0)
        if crowded and len(gates) > 1:
            heard = talkers(schedule.toward(list(gates), time_s[0], end_s))
            found = gate * _separate_segment(np.ascontiguousarray(segment.T), rate_hz, heard, gate[..., 0]).mT
            segment = segment - found.sum(axis=0)
        # What a closed file would have got goes to the open ones.
        images[list(gates)] = found + gate / gate.sum(axis=0) * segment
        fade_out = np.cos(np.linspace(0, np.pi / 2, held.shape[1], dtype=np.float32))[:, None] ** 2
        images[:, : len(fade_out)] += fade_out * (held - images[:, : len(fade_out)])
        yield images[:, :own]
        held, sound, first = images[:, own:], sound[own:], first + own


def _filled(sound: np.ndarray, blocks: Iterator[np.ndarray], samples: int) -> np.ndarray:
    """Sound with further blocks, until it has this many samples or they end."""
    parts, samples = [sound], samples - len(sound)
    while samples > 0 and (block := next(blocks, None)) is not None:
        parts.append(block)
        samples -= len(block)
    return np.concatenate(parts)


def _separate_segment(sound: np.ndarray, rate_hz: int, talkers: Talkers, gates: np.ndarray) -> np.ndarray:
    """Images (S, 2, samples) that sum to the float32 `sound` (2, samples), given the `gates` (S, samples)."""
    level = np.sqrt(np.mean(np.square(sound, dtype=np.float64)))
    if level == 0:
        return np.zeros((len(talkers.delays_s), *sound.shape), np.float32)
    sound = (sound / level).astype(np.float32)
    rng = np.random.default_rng(0)
    drafts = (_LowBand(sound, rate_hz, frame_s, DRAFT_OVERLAP, talkers, gates) for frame_s in DRAFT_FRAMES_S)
    draft = np.mean([band.to_sound(band.from_directions(rng)) for band in drafts], axis=0)
    band = _LowBand(sound, rate_hz, FINAL_FRAME_S, FINAL_OVERLAP, talkers, gates)
    images = _with_high_band(band.from_draft(draft, rng), band.ears, band.frequencies_hz)
    return (band.to_sound(images) * level).astype(np.float32)


class _LowBand:
    """The mixture at one frame length, whitened, over the bins that the head model covers."""

    def __init__(
        self,
        sound: np.ndarray,
        rate_hz: int,
        frame_s: float,
        overlap: int,
        talkers: Talkers,
        gates: np.ndarray,
    ) -> None:
        self._hop = next_fast_len(round(frame_s * rate_hz / overlap), real=True)
        self._hop_s, self._samples, frame = self._hop / rate_hz, sound.shape[1], self._hop * overlap
        self._window = (np.sin(np.pi * np.arange(frame) / frame) * np.sqrt(2 / overlap)).astype(np.float32)
        self.frequencies_hz = np.fft.rfftfreq(frame, 1 / rate_hz)
        self._low_hz = self.frequencies_hz[self.frequencies_hz <= min(TOP_HZ, talkers.frequencies_hz[-1])]
        self._whitener, direct = _whitened(talkers, self._low_hz)
        self._expected = hermitian.with_coherence(direct, DIRECT_COHERENCE)
        self.ears = self._to_bins(sound)
        self._mixture = self._whitener @ self.ears[: len(self._low_hz)]
        self._observed = mnmf.observe(self._mixture)
        self._power = self._observed[:, None, :, 0]
        middles = (np.arange(self.ears.shape[2]) + 1) * self._hop - frame // 2
        self._open = gates.take(middles, axis=1, mode="clip") + CLOSED_SHARE

    def from_directions(self, rng: np.random.Generator) -> np.ndarray:
        """Images (F, S, 2, T), starting from the directions alone."""
        masks, covariances = cacgmm.fit(
            self._observed, PRIOR_FRAMES * self._expected, self._low_hz, allowed=self._open
        )
        return self._images(cacgmm.power_shares(masks) * self._power, covariances, DRAFT_BASES, rng)

    def from_draft(self, draft: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Images (F, S, 2, T), starting from a draft of them (S, 2, samples)."""
        whitened = (self._whitener @ self._to_bins(image, len(self._low_hz)) for image in draft)
        observed = np.stack([mnmf.observe(image).mT for image in whitened], axis=1)
        powers = observed[:, :, 0]
        # Bins in which a talker is faint say little about where it is.
        scatter = (observed @ (1 / (powers + LEAST_SHARE * self._power))[..., None])[..., 0]
        covariances = hermitian.unit_power(scatter + PRIOR_FRAMES * self._expected)
        return self._images(powers, covariances, FINAL_BASES, rng)

    def _images(
        self, powers: np.ndarray, covariances: np.ndarray, bases: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The talkers at the ears, fitted from a guess at their powers and covariances."""
        guess = (powers + LEAST_SHARE * self._power) * self._open
        parts = mnmf.fit(
            self._observed, guess, covariances, self._expected, hop_s=self._hop_s, rank=bases, rng=rng
        )
        images = mnmf.wiener(self._mixture, *parts, talkers=powers.shape[1])
        return np.linalg.inv(self._whitener)[:, None] @ images

    def _to_bins(self, sound: np.ndarray, bins: int | None = None) -> np.ndarray:
        """The lowest bins (F, 2, T) of sound (2, samples), padded so that all of it can be recovered."""
        margin = len(self._window) - self._hop
        padded = np.pad(sound, [(0, 0), (margin, margin + -self._samples % self._hop)])
        return np.ascontiguousarray(np.moveaxis(stft(padded, self._window, self._hop)[..., :bins], -1, 0))

    def to_sound(self, images: np.ndarray) -> np.ndarray:
        """Sound (S, 2, samples) from images (F, S, 2, T). Missing high bins count as silent."""
        return istft(np.moveaxis(images, 0, -1), self._window, self._hop)[..., : self._samples]


def _whitened(talkers: Talkers, frequencies_hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matrices (F, 2, 2) that leave diffuse sound no direction, and then the direct sounds (F, S, 4)."""

    def on_bins(spectra: np.ndarray) -> np.ndarray:
        return np.array([np.interp(frequencies_hz, talkers.frequencies_hz, row) for row in spectra])

    direct = np.array([on_bins(spectra) for spectra in talkers.cues])
    turn = np.exp(2j * np.pi * np.outer(talkers.delays_s, frequencies_hz))
    cross = (direct[:, 2] + 1j * direct[:, 3]) * turn
    direct[:, 2], direct[:, 3] = cross.real, cross.imag
    diffuse = hermitian.with_coherence(hermitian.from_spectra(on_bins(talkers.diffuse)), DIFFUSE_COHERENCE)
    boost = cues.whitening(cues.FROM_STOKES @ diffuse.T, (1 + DIFFUSE_COHERENCE) / (1 - DIFFUSE_COHERENCE))
    # The boost maps a covariance C to W C W, so the power that it gives is the trace of W^2 C.
    whitener = hermitian.geometric_mean(boost[0].T @ cues.FROM_STOKES, hermitian.IDENTITY)
    direct = hermitian.unit_power(np.einsum("ijf,sjf->fsi", boost, direct))
    return hermitian.to_complex(whitener).astype(np.complex64), np.ascontiguousarray(direct, np.float32)


def _with_high_band(below: np.ndarray, ears: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """The whole images (F, S, 2, T) of the `ears` (F, 2, T), given their lowest bins `below`.

    Each block of bins learns the talkers' directions from the frames that they hold in the bins beneath it.
    """
    talkers, guide_bins = below.shape[1], 1 + int(HIGH_GUIDE_SHARE * len(below))
    images = np.empty((len(ears), *below.shape[1:]), np.complex64)
    images[: len(below)] = below
    for start in range(len(below), len(ears), HIGH_BLOCK_BINS):
        block = slice(start, start + HIGH_BLOCK_BINS)
        guide = np.linalg.norm(images[start - guide_bins : start], axis=2) + mnmf.FLOOR
        observed = mnmf.observe(ears[block])
        prior = np.tile(HIGH_PRIOR_FRAMES * hermitian.IDENTITY, (len(observed), talkers, 1))
        masks, covariances = cacgmm.fit(
            observed, prior, frequencies_hz[block], cacgmm.power_shares(guide).mean(axis=0)
        )
        powers = (masks + HIGH_LEAST_SHARE) * observed[:, None, :, 0]
        images[block] = mnmf.wiener(ears[block], powers, covariances, talkers)
    return images
