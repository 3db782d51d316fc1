"""Score pyroomacoustics' SRP-PHAT, steered by a head's measured responses, as `binloc evaluate` would.

pyroomacoustics applies the phase transform and computes the steered response power of every candidate.
Ours are what it is given: steering vectors in place of its free-field ones, the candidates, the band, the
bins that hold direct sound, and binloc's STFT. We take the candidate with the most power.

The steering vectors are the interaural phases of the direct part of each training response, interpolated by
radial basis functions with a smooth ITD taken out and put back. Candidates lie about 2 degrees apart over the
trained region, then 0.25 degrees apart round the best.
"""

import argparse
import sys
from importlib.util import find_spec

import numpy as np
from scipy.interpolate import RBFInterpolator

from binloc.batch.inputs import find_inputs
from binloc.core.answers import metrics
from binloc.core.features import cues, itd, onsets
from binloc.core.features.stft import POWER_FLOOR, Settings
from binloc.core.simulation.responses import Responses
from binloc.core.space import spacing
from binloc.core.space.directions import normalize, unit
from binloc.core.space.region import Region
from binloc.core.training import takes
from binloc.errors import BinlocError
from binloc.io.labels import Label, label_inputs, read_labels
from binloc.io.recording import open_recording
from binloc.io.scores import Scored, write_scores
from binloc.io.tables import table_output
from binloc.steps.heads import read_responses

# Degrees between candidates: over the whole region, and then round the best of those.
COARSE_DEG, FINE_DEG = 2.0, 0.25
# The phase transform makes noise and echoes count as much as direct sound, so only bins with this much of
# binloc's weight for direct sound are passed on. More leaves too few bins in noise.
LEAST_WEIGHT = 1.0


class Steering:
    """The interaural phase of any direction, interpolated between measured responses."""

    def __init__(self, responses: Responses, settings: Settings) -> None:
        self.settings, self.band = settings, cues.usable_bins(settings)
        self._hertz = settings.frequencies_hz[self.band]
        measured = cues.rescale(cues.STOKES[1:] @ takes.direct_spectra(responses, settings)[..., self.band])
        # The phase wraps between neighbouring measurements, so a smooth law of delay is taken out first.
        itd_s = itd.measure(measured, np.ones_like(measured[:, 0]), self._hertz)
        self._law = itd.fit_model(responses.doa, itd_s, is_head=True)
        rest = (measured[:, 1] + 1j * measured[:, 2]) / self._delay(responses.doa)
        self._rest = RBFInterpolator(responses.doa, rest, kernel="linear", smoothing=1e-6)

    def _delay(self, doa: np.ndarray) -> np.ndarray:
        return np.exp(2j * np.pi * np.outer(itd.terms(doa) @ self._law, self._hertz))

    def vectors(self, doa: np.ndarray) -> np.ndarray:
        """Steering vectors (bins, ear, direction) of unit modulus, relative to the right ear."""
        vectors = np.ones((len(doa), self.settings.bins, 2), complex)
        vectors[:, self.band, 0] = np.exp(1j * np.angle(self._rest(doa))) * self._delay(doa)
        return vectors.transpose(1, 2, 0)


class Search:
    """pyroomacoustics' SRP over a list of candidates (N, 3)."""

    def __init__(self, steering: Steering, candidates: np.ndarray) -> None:
        from pyroomacoustics.doa import SRP

        settings = steering.settings
        self._candidates, self._bins = candidates, np.arange(settings.bins)[steering.band]
        # Its microphone positions and its grid's angles only make the steering vectors that we replace.
        self._srp = SRP(np.eye(2), settings.rate_hz, settings.frame_samples, n_grid=len(candidates))
        self._srp.mode_vec = steering.vectors(candidates)

    def best(self, stft: np.ndarray) -> np.ndarray:
        self._srp.locate_sources(stft, freq_bins=self._bins)
        return self._candidates[np.argmax(self._srp.grid.values)]


def direct_stft(label: Label, settings: Settings) -> np.ndarray:
    """The STFT (ear, bins, frames), up to a phase that both ears share, and zero without direct sound."""
    with open_recording(label.path, settings) as recording:
        spectra = np.concatenate(list(recording.spectra()), axis=1)
    time_s = np.arange(spectra.shape[1]) * settings.hop_s
    spectra = spectra[:, (label.span_s[0] <= time_s) & (time_s < label.span_s[1])]
    weight = onsets.OnsetWeigher(settings)(spectra).weight
    right = np.sqrt(spectra[1] + POWER_FLOOR)
    stft = np.stack([(spectra[2] + 1j * spectra[3]) / right, right])
    return (stft * (weight > LEAST_WEIGHT)).transpose(0, 2, 1)


def around(centre: np.ndarray, region: Region) -> np.ndarray:
    """Fine candidates that fill the gap between a coarse one and its neighbours."""
    steps = np.radians(np.arange(-COARSE_DEG, COARSE_DEG + FINE_DEG / 2, FINE_DEG))
    tangents = np.linalg.svd(centre[None])[2][1:]
    return region.clamp(normalize(centre + np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) @ tangents))


def scores(head: str, trained: str, tests: list[Label]) -> metrics.Scores:
    """Steer by those of the head's responses that the sheet `trained` lists, and by no others."""
    responses = read_responses(head)
    known = {spacing.nearest(responses.doa, unit(*label.direction)) for label in read_labels(trained)}
    responses = responses.select(np.array(sorted(known)))
    with open_recording(tests[0].path) as recording:
        settings = recording.settings
    steering, region = Steering(responses, settings), Region.spanning(responses.doa)
    # An arc is cheap to search finely. On a sphere, square degrees overstate the area by about a half.
    count = region.size / FINE_DEG if region.is_arc else region.size / 1.5 / COARSE_DEG**2
    coarse = Search(steering, region.scatter(round(count)))
    found = []
    for label in tests:
        stft = direct_stft(label, settings)
        found.append(Search(steering, around(coarse.best(stft), region)).best(stft))
    truth = np.array([unit(*label.direction) for label in tests])
    # SRP-PHAT always answers, and has no radius.
    return metrics.score(truth, np.array(found), np.full(len(tests), np.nan))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", help="test recordings or their features")
    parser.add_argument("--labels", required=True, help="their directions")
    parser.add_argument("--head", required=True, help="kemar, a SOFA file, or a folder of impulse responses")
    parser.add_argument("--trained", required=True, help="the labels that the other methods trained on")
    parser.add_argument("-o", "--output", help="a JSON file; by default stdout")
    given = parser.parse_args()
    if find_spec("pyroomacoustics") is None:
        sys.exit("error: the peer needs pyroomacoustics. Run: pip install pyroomacoustics")
    try:
        tests = label_inputs([found.path for found in find_inputs(given.inputs)], sheet=given.labels)
        result = scores(given.head, given.trained, tests)
        with table_output(given.output) as stream:
            write_scores(stream, [Scored({}, result._asdict() | {"extra": 0})], "json")
    except BinlocError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
