"""Which seats are in a turn at each step: a Markov chain for each, coupled by the bins that they share.

A seat in a turn sounds in only some of its steps, and at most two sound in any one. Each chain is decoded
given the others' beliefs, in rounds, so the cost does not grow with the number of combinations.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from binloc.core.diarization.evidence import Steps
from binloc.core.diarization.seats import Head, Seat

# This share of a seat's bins is echo or noise. More is robust, and weakens the evidence.
STRAY_SHARE = 0.15
# The lesser of two seats that sound together has this share of the bins.
SECOND_SHARE = 0.3
# Neighbouring bins overlap and share their echoes, so each counts as this much of an independent one.
BIN_WORTH = 0.3
# A seat that sounds makes bins. This is the cost of claiming a step without any: more misses faint speech.
SOUNDING_NATS = 1.5
# No step is surer than this, so that one click makes no turn.
SUREST_NATS = 5.0
# The share of a turn's steps in which it is heard: less bridges longer pauses.
SOUNDING_SHARE = 0.5
# The same while another seat sounds, and may mask it.
UNMASKED_SHARE = 0.25
# What it costs to begin a turn, and to end one. More bridges longer pauses, and misses short words.
SWITCH_NATS = 4.0
_ROUNDS = 3
# A block is decoded with this many steps of its neighbours.
_CONTEXT_STEPS = 64


def densities(head: Head, seats: Sequence[Seat], steps: Steps, stray: np.ndarray) -> np.ndarray:
    """Of each bin (seats, N), were that seat alone to sound, over its `stray` density, were none to."""
    each = np.array([head.density(seat, steps) for seat in seats])
    return (1 - STRAY_SHARE) / stray * each + STRAY_SHARE


def alone_nats(density: np.ndarray, steps: Steps) -> np.ndarray:
    """The log odds (seats, T) that each seat sounds, against none."""
    return BIN_WORTH * steps.summed(np.log(density)) - SOUNDING_NATS


class Presence(NamedTuple):
    """What T steps say of each source."""

    steps: Steps
    present: np.ndarray  # (sources, T) whether it is in a turn
    own: list[np.ndarray]  # for each source (seats, T): whether the step's sound is mainly from that seat


def decode(head: Head, sources: Sequence[Sequence[Seat]], blocks: Iterable[Steps]) -> Iterator[Presence]:
    """The presence of sources, each of which has some seats, in each of a recording's blocks."""
    scored = ((steps, *_step_nats(head, sources, steps)) for steps in blocks)
    before = nothing = np.empty((2, len(sources), 0), np.float32)
    current = next(scored, None)
    while current:
        (steps, nats, own), current = current, next(scored, None)
        after = current[1][..., :_CONTEXT_STEPS] if current else nothing
        in_turn = in_turn_nats(np.concatenate([before, nats, after], axis=2))
        yield Presence(steps, in_turn[:, before.shape[2] :][:, : nats.shape[2]] > 0, own)
        before = nats[..., -_CONTEXT_STEPS:]


def _step_nats(
    head: Head, sources: Sequence[Sequence[Seat]], steps: Steps
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The log odds (2, sources, T) of each source alone, and beside the step's likeliest; and `own`."""
    density = densities(head, [seat for seats in sources for seat in seats], steps, head.stray_density(steps))
    alone = alone_nats(density, steps)
    best = alone.argmax(axis=0)
    first = np.take_along_axis(density, np.repeat(best, steps.bins)[None], axis=0)
    beside = alone_nats(SECOND_SHARE * density + (1 - SECOND_SHARE) * first, steps) - SOUNDING_NATS
    starts = np.cumsum([0, *map(len, sources[:-1])])
    own = (np.arange(len(alone))[:, None] == best) & (alone > 0)
    return np.maximum.reduceat(np.stack([alone, beside]), starts, axis=1), np.split(own, starts[1:])


def in_turn_nats(nats: np.ndarray) -> np.ndarray:
    """The log odds (seats, T) of being in a turn, from those of `_step_nats`."""
    seats = np.arange(nats.shape[1])[:, None]
    first = seats == nats[0].argmax(axis=0)
    best = np.maximum(nats.max(axis=(0, 1)), 0).astype(float)
    (alone, beside), nobody = np.exp(np.maximum(nats - best, -200)), np.exp(np.maximum(-best, -200))
    beside[first] = 0
    context = np.full(first.shape, -SWITCH_NATS / 2)
    for _ in range(_ROUNDS):
        sounding = SOUNDING_SHARE / (1 + np.exp(-context))
        odds = sounding / (1 - sounding)
        first_odds, pairs = (odds * first).sum(axis=0), odds * beside
        others = 1 - np.eye(len(seats))
        shared = np.where(first, pairs.sum(axis=0), first_odds * beside)
        masked = others @ (odds * alone) + ~first * first_odds * (others @ pairs)
        in_turn = (1 - SOUNDING_SHARE) * nobody + SOUNDING_SHARE * alone
        in_turn += (1 - UNMASKED_SHARE) * masked + UNMASKED_SHARE * shared
        heard = np.minimum(np.log(in_turn / (nobody + masked)), SUREST_NATS)
        context = _carried(heard) + _carried(heard[:, ::-1])[:, ::-1]
    return context + heard


def _carried(heard: np.ndarray) -> np.ndarray:
    """What all earlier steps say of each, by max-product: c[t + 1] = clip(c[t] + heard[t]), from absence.

    Clipped sums compose into clipped sums, so log2(T) doublings do the whole recursion.
    """
    shift = np.pad(heard[:, :-1], [(0, 0), (1, 0)], constant_values=-SWITCH_NATS)
    low, high = np.full_like(shift, -SWITCH_NATS), np.full_like(shift, SWITCH_NATS)
    for span in 1 << np.arange(shift.shape[1].bit_length()):
        earlier, later = np.s_[:, :-span], np.s_[:, span:]
        low[later], high[later] = (
            (end[earlier] + shift[later]).clip(low[later], high[later]) for end in (low, high)
        )
        shift[later] = shift[later] + shift[earlier]
    return shift.clip(low, high)
