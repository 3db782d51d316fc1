"""From a mixture and its talkers' directions to their images, in overlapping segments.

Where one talker is heard, the sound is theirs. Any other segment is drafted block by block, from the bass
up, by the cACGMM and multichannel NMF. Its low frequencies are then refined at other resolutions.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from binloc.core.features import cues
from binloc.core.models.head import HeadModel
from binloc.core.separation import cacgmm, hermitian, mnmf
from binloc.core.separation.schedule import Schedule
from binloc.core.separation.subbands import Subbands, tight_length

# Neighbouring segments share this much, which hides their edges and is separated twice.
FADE_S = 0.3
# Silence after a segment, which keeps its end from wrapping round into its start.
MARGIN_S = 0.1

# A block starts from the frames that each talker holds in this much below it: less is more alike, but noisy.
GUIDE_HZ = 1250.0
# How far a refinement moves the draft. Less averages more mistakes away, and corrects fewer.
REFINEMENT_SHARE = 0.7
# NMF bases for each talker. Few correct a poor guess; many keep the detail of a good one.
DRAFT_BASES = 10
REFINEMENT_BASES = 24
# Speech has too little above this to repay the full fit, however far the head model reaches.
TOP_HZ = 8000.0
# The share of a talker's early sound expected to match the head model. More trusts the direction found;
# less allows for reflections and for another head.
DIRECT_COHERENCE = 0.85
# How much that expectation counts in a first guess, in frames: more holds a quiet talker in place, fewer
# learns the room better.
PRIOR_FRAMES = 3.0
# Every talker starts with this share of each bin, since multiplicative updates never leave zero.
# More corrects a wrong guess sooner, and blurs a right one.
LEAST_SHARE = 0.005
# Above the head model, where no NMF follows, it keeps this share, which lets the filter steer a null where a
# mask would only choose. More suits dry sound, and leaks in a live room.
HIGH_LEAST_SHARE = 0.2
# Outside their turns, talkers start with this much of what they would within them.
CLOSED_SHARE = np.float32(1e-3)
# At low frequencies diffuse sound is nearly the same at both ears. Taking it as less coherent than it is
# keeps whitening from magnifying the head model's errors there, and leaves that band a little unwhitened.
DIFFUSE_COHERENCE = 0.96


@dataclass(frozen=True)
class Plan:
    """The fits that a segment gets.

    Narrow subbands hold more of the room's response. Wide ones have shorter frames, of which more hold a
    single talker. Fits at different spacings make different mistakes.
    """

    spacing_hz: float  # of the draft's subbands
    block_hz: float  # the most of them that are fitted together
    refinements_hz: tuple[tuple[float, float], ...]  # each one's spacing and top


# The bass repays more fits: it has most of the energy and the weakest cues, in few subbands.
FOR_SPEECH = Plan(13.0, 2500.0, ((8.5, 2500.0), (16.0, 1000.0), (10.5, 1000.0)))
# A room gives one held partial any cues at all. Only the timing of the note's other partials says whose it
# is, so they are fitted together, at nearly twice the cost.
FOR_HELD_NOTES = Plan(9.0, TOP_HZ, ((6.5, TOP_HZ), (11.0, 2500.0), (7.5, 2500.0)))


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
    blocks: Iterable[np.ndarray],
    rate_hz: int,
    schedule: Schedule,
    talkers: Callable[[np.ndarray], Talkers],
    plan: Plan = FOR_SPEECH,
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
            found = (
                gate
                * _separate_segment(np.ascontiguousarray(segment.T), rate_hz, heard, gate[..., 0], plan).mT
            )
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


def _separate_segment(
    sound: np.ndarray, rate_hz: int, talkers: Talkers, gates: np.ndarray, plan: Plan
) -> np.ndarray:
    """Images (S, 2, samples) that sum to the float32 `sound` (2, samples), given the `gates` (S, samples)."""
    level = np.sqrt(np.mean(np.square(sound, dtype=np.float64)))
    if level == 0:
        return np.zeros((len(gates), *sound.shape), np.float32)
    size = tight_length(sound.shape[1] + round(MARGIN_S * rate_hz))
    spectrum = np.fft.rfft((sound / level).astype(np.float32), size, norm="ortho")
    # Of all but the last talker, who has the rest.
    images = np.zeros((2, len(gates) - 1, spectrum.shape[1]), np.complex64)
    known_hz, rng = min(TOP_HZ, talkers.frequencies_hz[-1], rate_hz / 2), np.random.default_rng(0)

    def analysed(spacing_hz: float, top_hz: float) -> tuple[Subbands, _Mixture]:
        bank = Subbands(size / rate_hz, spacing_hz, top_hz)
        allowed = (
            gates.take((bank.times_s * rate_hz).astype(int), axis=1, mode="clip")[:, None] + CLOSED_SHARE
        )
        return bank, _Mixture(bank, bank.analysed(spectrum), allowed, talkers, rng)

    bank, mixture = analysed(plan.spacing_hz, rate_hz / 2)
    bank.add(mixture.drafted(known_hz, plan.block_hz), images)
    for spacing_hz, top_hz in plan.refinements_hz:
        bank, mixture = analysed(spacing_hz, min(top_hz, known_hz))
        draft = bank.analysed(images)
        bank.add(REFINEMENT_SHARE * (mixture.refined(draft) - draft), images)
    sounds = np.fft.irfft(images.swapaxes(0, 1), size, norm="ortho")[..., : sound.shape[1]] * np.float32(
        level
    )
    return np.concatenate([sounds, [sound - sounds.sum(axis=0)]])


class _Mixture:
    """A segment in the subbands of one bank, whitened."""

    def __init__(
        self,
        bank: Subbands,
        ears: np.ndarray,
        allowed: np.ndarray,
        talkers: Talkers,
        rng: np.random.Generator,
    ) -> None:
        """`ears` are the bins (2, F, T), and `allowed` (S, 1, T) is how far each talker's file is open."""
        self._bank, self._allowed, self._rng = bank, allowed, rng
        whitener, direct = _whitened(talkers, bank.frequencies_hz)
        self._whitener = whitener[..., None]
        self._expected = hermitian.with_coherence(direct, DIRECT_COHERENCE)
        self._channels = hermitian.times(self._whitener, ears)

    def drafted(self, known_hz: float, block_hz: float) -> np.ndarray:
        """Images (2, S - 1, F, T) from the talkers' directions, whose cues are known up to `known_hz`."""
        hertz, talkers = self._bank.frequencies_hz, len(self._allowed)
        known, guide_size = int(np.searchsorted(hertz, known_hz)), round(GUIDE_HZ / hertz[1])
        images = np.empty((2, talkers, *self._channels.shape[1:]), np.complex64)
        weights, block_size = np.ones_like(self._allowed), block_hz / hertz[1]
        for band in *_blocks(0, known, block_size), *_blocks(known, len(hertz), block_size):
            channels = self._channels[:, band]
            observed = mnmf.observe(channels)
            # Where the head model has no cues, the weights alone tell the talkers apart at first.
            prior = PRIOR_FRAMES * hermitian.with_coherence(self._expected[..., band], band.start < known)
            masks, covariances = cacgmm.fit(observed, prior, hertz[band], weights, self._allowed)
            if band.start < known:
                powers = cacgmm.power_shares(masks) * observed[0]
                parts = self._fitted(band, observed, powers, covariances, DRAFT_BASES)
            else:
                parts = (masks + HIGH_LEAST_SHARE) * observed[0], covariances
            images[:, :, band] = mnmf.wiener(channels, *parts, talkers)
            guide = np.abs(images[:, :, : band.stop][:, :, -guide_size:]).sum(axis=0) + mnmf.FLOOR
            weights = cacgmm.power_shares(guide).mean(axis=1, keepdims=True)
        return self._at_ears(images)

    def refined(self, draft: np.ndarray) -> np.ndarray:
        """Images (2, S - 1, F, T), starting from a draft of them."""
        draft = hermitian.times(self._whitener, draft)
        draft = np.concatenate([draft, (self._channels - draft.sum(axis=1))[:, None]], axis=1)
        observed, own = mnmf.observe(self._channels), mnmf.observe(draft)
        # Bins in which a talker is faint say little about where it is.
        scatter = np.einsum("isft,sft->isf", own, 1 / (own[0] + LEAST_SHARE * observed[0]))
        covariances = hermitian.unit_power(scatter + PRIOR_FRAMES * self._expected)
        parts = self._fitted(slice(None), observed, own[0], covariances, REFINEMENT_BASES)
        return self._at_ears(mnmf.wiener(self._channels, *parts, len(self._allowed)))

    def _fitted(
        self, band: slice, observed: np.ndarray, powers: np.ndarray, covariances: np.ndarray, bases: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The parts in some subbands, from a guess at the talkers' powers and covariances."""
        guess, expected = (powers + LEAST_SHARE * observed[0]) * self._allowed, self._expected[..., band]
        return mnmf.fit(
            observed, guess, covariances, expected, hop_s=self._bank.hop_s, rank=bases, rng=self._rng
        )

    def _at_ears(self, images: np.ndarray) -> np.ndarray:
        """All but the last of whitened images."""
        return hermitian.times(hermitian.adjugate(self._whitener), images[:, :-1])


def _blocks(start: int, stop: int, most: float) -> list[slice]:
    """Equal runs of at most so many subbands."""
    edges = np.linspace(start, stop, 1 + ceil((stop - start) / most), dtype=int)
    return [slice(*pair) for pair in pairwise(edges.tolist())]


def _whitened(talkers: Talkers, frequencies_hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matrices (4, F) of determinant 1 that whiten diffuse sound, and then the direct sounds (4, S, F)."""

    def on_subbands(spectra: np.ndarray) -> np.ndarray:
        return np.array([np.interp(frequencies_hz, talkers.frequencies_hz, row) for row in spectra])

    direct = hermitian.from_spectra(np.stack([on_subbands(spectra) for spectra in talkers.cues], axis=1))
    cross = (direct[2] + 1j * direct[3]) * np.exp(2j * np.pi * np.outer(talkers.delays_s, frequencies_hz))
    direct[2], direct[3] = cross.real, cross.imag
    diffuse = hermitian.with_coherence(
        hermitian.from_spectra(on_subbands(talkers.diffuse)), DIFFUSE_COHERENCE
    )
    # The square root of the inverse is its geometric mean with the identity.
    root = hermitian.geometric_mean(hermitian.adjugate(diffuse), hermitian.with_coherence(diffuse, 0))
    whitener = root / np.sqrt(hermitian.determinant(root))
    direct = hermitian.unit_power(hermitian.sandwich(whitener[:, None], hermitian.adjugate(direct)))
    return whitener.astype(np.float32), direct.astype(np.float32)
