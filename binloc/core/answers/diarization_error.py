"""Diarization error: the time that is missed, false or given to the wrong talker, per second of speech."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from binloc.core.answers.location import Location
from binloc.core.answers.metrics import Columns, stretches


class TurnErrors(NamedTuple):
    """One recording's seconds of true speech and of each error. Two talkers at once count twice."""

    speech_s: float
    missed_s: float
    false_s: float
    confused_s: float
    talkers: int
    talkers_found: int
    file: str = ""
    columns: Columns = {}  # noqa: RUF012


class TurnScores(NamedTuple):
    """Percentages of the true speech, which lasts `speech` seconds, and talkers summed over recordings."""

    speech: float
    diarization_error: float
    missed_speech: float
    false_speech: float
    confused_speech: float
    talkers: int
    talkers_found: int


def turn_errors(truth: Sequence[Location], found: Sequence[Location], collar_s: float = 0.0) -> TurnErrors:
    """The errors under the best one-to-one naming of the talkers found.

    A collar of `collar_s` in all, centred on each start and end of a true turn, is not scored.
    """
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    true_talkers, found_talkers = (list({turn.source for turn in turns}) for turns in (truth, found))
    # Each span, with the side that it is on and its talker's index there.
    spans = [
        *(("true", true_talkers.index(turn.source), turn[:2]) for turn in truth),
        *(("found", found_talkers.index(turn.source), turn[:2]) for turn in found),
        *(("collar", 0, (at - collar_s / 2, at + collar_s / 2)) for turn in truth for at in turn[:2]),
    ]
    together_s = np.zeros((len(true_talkers), len(found_talkers)))
    speech_s = found_s = paired_s = 0.0
    for start_s, end_s, active in stretches([span for _, _, span in spans]):
        speaking, heard, collared = (
            list({spans[n][1] for n in active if spans[n][0] == side}) for side in ("true", "found", "collar")
        )
        if not collared:
            together_s[np.ix_(speaking, heard)] += end_s - start_s
            speech_s += len(speaking) * (end_s - start_s)
            found_s += len(heard) * (end_s - start_s)
            paired_s += min(len(speaking), len(heard)) * (end_s - start_s)
    right_s = float(together_s[linear_sum_assignment(together_s, maximize=True)].sum())
    confused_s = max(paired_s - right_s, 0.0)
    return TurnErrors(speech_s, speech_s - paired_s, found_s - paired_s, confused_s, *together_s.shape)


def turn_scores(errors: np.ndarray) -> TurnScores:
    """The scores of recordings' `TurnErrors` (N, 6). With no true speech the percentages are NaN."""
    speech_s, *wrong_s, talkers, talkers_found = errors.sum(axis=0).tolist()
    missed, false, confused = (100 * each / speech_s if speech_s else nan for each in wrong_s)
    total = missed + false + confused
    return TurnScores(speech_s, total, missed, false, confused, int(talkers), int(talkers_found))
