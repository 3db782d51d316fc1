"""The interaural time difference (ITD) of recordings, and one smooth model of it over direction."""

from functools import lru_cache

import numpy as np

from binloc.core.features.cues import MAX_DELAY_S

# Above this a head's phase wanders from that of a plain delay.
PLAIN_DELAY_HZ = 4000.0
_LAG_STEP_S = 5e-6
# Figure-of-eight microphones hear some directions in opposite polarity. Such a peak counts for this much.
_INVERTED_SHARE = 0.6
# The shapes that the model is built from, in `terms`, each as large as it is expected to be against the error
# of one delay. With few directions the model stays near the usual shape; with many it follows the data.
# Sound bends round a head, so its delay grows nearly with the lateral angle; a bare pair's is a projection.
_HEAD_SHAPES = np.array(
    [[10, 0, 0, 0, 0], [0, 0, 8, 0, 42], [0, 0, 5, 0, -5], [0, 2, 0, 0, 0], [0, 0, 0, 2, 0]]
)
_BARE_SHAPES = np.array(
    [[30, 0, 0, 0, 0], [0, 0, 200, 0, 0], [0, 0, 2, 0, -2], [0, 30, 0, 0, 0], [0, 0, 0, 30, 0]]
)
# People differ from their mean by about as much as one delay's error, most of all in size.
_PERSON_SHAPES = np.diag([0.5, 0.6, 0.6, 0.6, 1.2])
# Delays further from the model than this, or than three times the usual, lose their say.
_TOLERANCE_S = 20e-6
# Of the second shape, which makes 0.5 ms for each radian.
_USUAL_AMOUNT_S = 10e-6
_ROUNDS = 20


def measure(cues: np.ndarray, weights: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """By how many seconds the left ear leads, (N,), in raw cues (N, 3, bins) with weights (N, bins)."""
    low = frequencies_hz <= PLAIN_DELAY_HZ
    phasors = (
        cues[:, 1:, low] * (weights[:, low] / (np.hypot(cues[:, 1, low], cues[:, 2, low]) + 1e-6))[:, None]
    )
    lags, waves = _waves(tuple(frequencies_hz[low].tolist()), float(frequencies_hz[1] - frequencies_hz[0]))
    correlation = phasors.reshape(len(cues), -1) @ waves
    return lags[np.maximum(correlation, -_INVERTED_SHARE * correlation).argmax(axis=1)]


@lru_cache(1)
def _waves(hertz: tuple[float, ...], step_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """The lags that are tried, and the cosines and sines (2 * frequencies, lags) of their phases."""
    reach_s = min(MAX_DELAY_S, 0.5 / step_hz)
    lags = np.arange(-reach_s, reach_s, _LAG_STEP_S)
    phase = 2 * np.pi * np.outer(hertz, lags)
    return lags, np.concatenate([np.cos(phase), np.sin(phase)], dtype=np.float32)


def terms(doa: np.ndarray) -> np.ndarray:
    """(N, 5): a constant, the unit vector, and the lateral angle."""
    # The factor rounds off the corner that the lateral angle has at each ear.
    return np.column_stack([np.ones(len(doa)), doa, np.arcsin(0.99 * doa[:, 1])])


def fit_model(doa: np.ndarray, itd_s: np.ndarray, is_head: bool) -> np.ndarray:
    """The coefficients of `terms`, unswayed by a few wrong delays."""
    shapes = _HEAD_SHAPES if is_head else _BARE_SHAPES
    design = terms(doa) @ shapes.T
    # The median of the slopes starts near the truth even if a fifth of the labels are wrong.
    lateral = np.abs(design[:, 1]) >= np.median(np.abs(design[:, 1]))
    start = np.median(itd_s[lateral] * design[lateral, 1] / (design[lateral, 1] ** 2 + 1e-9))
    # Takes on the median plane alone say nothing of a head's size, so it is taken to be an adult's.
    usual = np.eye(len(shapes))[1] * _USUAL_AMOUNT_S * is_head
    return _robust(design, itd_s, itd_s - start * design[:, 1], usual) @ shapes


def adapted_model(doa: np.ndarray, itd_s: np.ndarray, mean_model: np.ndarray) -> np.ndarray:
    """The same for a person, who is taken to be like the mean of people until the delays show otherwise."""
    miss = itd_s - terms(doa) @ mean_model
    return mean_model + _robust(terms(doa) @ _PERSON_SHAPES, miss, miss, 0.0) @ _PERSON_SHAPES


def _robust(design: np.ndarray, itd_s: np.ndarray, miss: np.ndarray, usual: np.ndarray | float) -> np.ndarray:
    """Ridge regression toward the `usual` amounts, reweighted from a first `miss` on."""
    for _ in range(_ROUNDS):
        tolerance = max(_TOLERANCE_S, 3 * float(np.median(np.abs(miss))))
        weighted = design.T / (1 + (miss / tolerance) ** 2) ** 2
        amounts = np.linalg.solve(weighted @ design + np.eye(design.shape[1]), weighted @ itd_s + usual)
        miss = itd_s - design @ amounts
    return amounts
