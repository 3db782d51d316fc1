"""What training is given: the statistics of takes or of impulse responses, with their directions."""

import logging
from typing import NamedTuple

import numpy as np

from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.simulation.responses import Responses
from binloc.core.space.directions import unit
from binloc.core.space.spacing import spaced
from binloc.core.training import takes
from binloc.errors import BinlocError
from binloc.io.audio import Channels
from binloc.steps.takes import (
    Takes,
    abridged,
)

# Training holds about 40 kB for each take.
MOST_TAKES = 50_000
# A denser set of responses is thinned to this spacing: some 10,000 directions, finer than a head needs.
THINNED_DEG = 2.0
# A set is taken for impulse responses when over this share of it looks so; a few such takes are mishaps.
RESPONSE_SHARE = 0.8
# In frames longer than this, an ordinary take can look as short and as sudden as an impulse response.
LONG_FRAME_S = 0.1

logger = logging.getLogger(__name__)


class Material(NamedTuple):
    """A row for each take. `names` are for messages."""

    stats: CueStats
    doa: np.ndarray
    names: list[str]
    channels: Channels | None


def check_count(count: int) -> None:
    if count > MOST_TAKES:
        raise BinlocError(
            f"there are {count} labelled takes, over the limit of {MOST_TAKES}. Use some of them"
        )


def of_responses(responses: Responses, settings: Settings, raw: bool) -> Material:
    used = np.arange(len(responses.ir))
    if len(used) > MOST_TAKES:
        used = spaced(responses.doa, THINNED_DEG)
        logger.info(
            "using %d of %d responses, about %g degrees apart", len(used), len(responses.ir), THINNED_DEG
        )
        responses = responses.select(used)
    stats = takes.response_stats(responses, settings, raw)
    return Material(stats, responses.doa, [f"measurement {n + 1}" for n in used], None)


def of_takes(read: Takes, source: str) -> Material:
    labelled, frame_s = read.labelled, read.settings.frame_s
    if sum(take is None or take.like_response for _, take in labelled) > RESPONSE_SHARE * len(labelled):
        if frame_s > LONG_FRAME_S:
            raise BinlocError(
                f"{source}: the frame of {frame_s:.3g} s is too long for these takes, whose sound fills only "
                "a few frames. Give a shorter --frame and --hop, here or when extracting"
            )
        brief = [take is None or take.stats.frames < takes.FEWEST_FRAMES for x, take in labelled if x.end_s]
        if sum(brief) > len(labelled) / 2:
            raise BinlocError(
                f"{source}: its spans are too short to be takes. If the head or the source turned steadily, "
                "give a log of time,yaw as --pose, in place of --labels"
            )
        raise BinlocError(
            f"{source}: the takes are very short, or start with a click, as impulse responses do. "
            "If they are such responses, add --impulse-responses"
        )
    for line in abridged([label.where for label, take in labelled if take is None]):
        logger.warning("%s: is shorter than one frame, and was left out", line)
    kept = [(label, take) for label, take in labelled if take is not None]
    doa = unit(*np.array([(label.azimuth_deg, label.elevation_deg) for label, _ in kept]).T)
    stats = CueStats.stack([take.stats for _, take in kept])
    return Material(stats, doa, [label.where for label, _ in kept], read.channels)
