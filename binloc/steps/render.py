"""Making recordings with known directions by playing a sound through a head."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from binloc.core.simulation.rendering import Dry, diffuse_field, play, white_noise
from binloc.core.simulation.responses import Responses
from binloc.core.space import spacing
from binloc.core.space.directions import angles, arc_deg, unit
from binloc.core.training.checks import responses_mirrored
from binloc.errors import BinlocError, UsageError
from binloc.io.audio import MAX_RATE_HZ, MIN_RATE_HZ, Channels
from binloc.io.labels import Label, read_labels, write_labels
from binloc.io.labels.label import in_convention
from binloc.io.ownership import refuse_file, refuse_overwrite
from binloc.io.source import PathLike
from binloc.io.wav_writer import writing_audio
from binloc.steps import remedies
from binloc.steps.dry import dry_files, loaded
from binloc.steps.heads import SHEET_NAME, head_files, is_folder, read_responses

log = logging.getLogger(__name__)

NOISE_DURATION_S = 1.0
MIN_DURATION_S, MAX_DURATION_S = 0.01, 24 * 3600
MIN_SNR_DB = -60
# File names give angles to a tenth of a degree, and must differ.
MIN_EVERY_DEG = 0.5
# Farther than this from what was asked for, the head was not measured thereabouts.
_FAR_DEG = 10


@dataclass(frozen=True)
class RenderOptions:
    """How to play the sound, and how to read the head (see `read_responses`).

    `duration_s` is the length of the noise, or of the most sounding part of a dry file. `snr_db` may be
    infinite. `rate_hz` is by default the head's.
    """

    snr_db: float = 40.0
    duration_s: float | None = None
    rate_hz: int | None = None
    seed: int = 0
    sheet: PathLike | None = None
    pattern: str | None = None
    clockwise: bool = False
    channels: Channels | None = None

    def __post_init__(self) -> None:
        _require("--snr", self.snr_db, MIN_SNR_DB, math.inf)
        _require("--duration", self.duration_s, MIN_DURATION_S, MAX_DURATION_S)
        _require("--rate", self.rate_hz, MIN_RATE_HZ, MAX_RATE_HZ)
        _require("--seed", self.seed, 0, math.inf)


@dataclass(frozen=True)
class Rendering:
    """Samples (samples, 2), the left ear first, and the measured direction that they came from."""

    samples: np.ndarray
    rate_hz: int
    azimuth_deg: float
    elevation_deg: float


def render(
    head: PathLike,
    dry: PathLike | None = None,
    *,
    azimuth_deg: float,
    elevation_deg: float = 0.0,
    options: RenderOptions | None = None,
) -> Rendering:
    """Play `dry`, by default white noise, from the head's measured direction nearest to this one."""
    options = options or RenderOptions()
    responses, index = _aimed(head, azimuth_deg, elevation_deg, options)
    (samples,) = (np.concatenate(list(x)) for _, x in _takes(responses, [index], dry_files(dry), options))
    return Rendering(samples, responses.rate_hz, *_direction(responses, index))


def render_file(
    head: PathLike,
    dry: PathLike | None = None,
    *,
    output: PathLike,
    azimuth_deg: float,
    elevation_deg: float = 0.0,
    options: RenderOptions | None = None,
) -> Label:
    """Like `render`, into a WAV file or "-", in memory that does not grow with the length."""
    options = options or RenderOptions()
    responses, index = _aimed(head, azimuth_deg, elevation_deg, options)
    files = dry_files(dry)
    refuse_overwrite([output], "sound", [*head_files(head, options.sheet), *files])
    if Path(output).suffix.lower() not in ("", ".wav"):
        raise UsageError(f"{output}: render writes WAV; give a name that ends in .wav")
    for _, blocks in _takes(responses, [index], files, options):
        _write(output, blocks, responses.rate_hz)
    return Label(os.fspath(output), *_direction(responses, index))


def render_folder(
    head: PathLike,
    dry: PathLike | None = None,
    *,
    output: PathLike,
    every_deg: float,
    offset_deg: float = 0.0,
    azimuth_range_deg: tuple[float, float] | None = None,
    elevation_range_deg: tuple[float, float] | None = None,
    avoid: PathLike | None = None,
    options: RenderOptions | None = None,
) -> list[Label]:
    """Write a WAV file for directions about `every_deg` apart, then labels.csv, and return their labels.

    `offset_deg` turns the grid to the left. `avoid` is a label sheet whose directions are not to be used.
    """
    options = options or RenderOptions()
    _require("--every", every_deg, MIN_EVERY_DEG, 360)
    _require("--offset", offset_deg, -360, 360)
    for end in azimuth_range_deg or ():
        _require("--azimuth-range", end, -360, 360)
    for end in elevation_range_deg or ():
        _require("--elevation-range", end, -90, 90)
    folder, sheet = Path(output), Path(output, SHEET_NAME)
    refuse_file(output)

    responses = _load(head, options)
    allowed = _allowed(head, responses, azimuth_range_deg, elevation_range_deg, avoid)
    picks = allowed[spacing.spaced(responses.toward[allowed], every_deg, offset_deg)].tolist()
    labels = {index: _named(*_direction(responses, index)) for index in picks}
    files = dry_files(dry)
    inputs = [*head_files(head, options.sheet), *files, avoid]
    refuse_overwrite([sheet], "labels", inputs)
    refuse_overwrite([folder / label.path for label in labels.values()], "sound", inputs)

    permissions = sheet.stat().st_mode if sheet.exists() else None
    for index, blocks in _takes(responses, picks, files, options):
        # From the first new take until the last, an earlier sheet would vouch for a mixture of two runs.
        _remove(sheet)
        _write(folder / labels[index].path, blocks, responses.rate_hz)
    write_labels(sheet, list(labels.values()))
    if permissions and permissions != sheet.stat().st_mode:
        sheet.chmod(permissions)
    log.info("%s: wrote %d directions and %s", output, len(labels), SHEET_NAME)
    return [replace(label, path=str(folder / label.path)) for label in labels.values()]


def _require(option: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise UsageError(f"{option} is {value:g}; give a number {span}")


def _load(head: PathLike, options: RenderOptions) -> Responses:
    responses = read_responses(head, options.sheet, options.pattern, options.clockwise, options.channels)
    if responses_mirrored(responses):
        how = options.clockwise, options.channels
        remedy = remedies.for_recordings([], *how) if is_folder(head) else remedies.for_sofa(*how)
        raise BinlocError(
            f"{head}: its directions mirror its sound: sources said to be on the left are louder or earlier "
            f"in the right ear. {remedy}."
        )
    return responses.resampled(options.rate_hz or responses.rate_hz)


def _aimed(
    head: PathLike, azimuth_deg: float, elevation_deg: float, options: RenderOptions
) -> tuple[Responses, int]:
    """The head, and its measurement nearest to this direction, which is reported."""
    _require("--azimuth", azimuth_deg, -360, 360)
    _require("--elevation", elevation_deg, -90, 90)
    responses, wanted = _load(head, options), unit(azimuth_deg, elevation_deg)
    index = spacing.nearest(responses.toward, wanted)
    miss_deg = float(arc_deg(responses.toward[index], wanted))
    log.log(
        logging.WARNING if miss_deg > _FAR_DEG else logging.INFO,
        "%s: the nearest measured direction is azimuth %g, elevation %g (%.1f degrees away)",
        *(head, *_direction(responses, index), miss_deg),
    )
    return responses, index


def _allowed(
    head: PathLike,
    responses: Responses,
    azimuth_range_deg: tuple[float, float] | None,
    elevation_range_deg: tuple[float, float] | None,
    avoid: PathLike | None,
) -> np.ndarray:
    allowed = spacing.within(responses.toward, azimuth_range_deg, elevation_range_deg)
    if not allowed.any():
        raise BinlocError(f"{head}: has no measured direction within these ranges; widen them, low end first")
    if avoid is not None:
        used = np.array([label.direction for label in read_labels(avoid, several=True)])
        allowed &= spacing.apart_from(responses.toward, unit(*used.T))
        if not allowed.any():
            raise BinlocError(
                f"{avoid}: already has every direction of {head} here; make it with a larger --every"
            )
    return np.flatnonzero(allowed)


def _direction(responses: Responses, index: int) -> tuple[float, float]:
    azimuth, elevation = (round(float(angle), 3) + 0.0 for angle in angles(responses.toward[index]))
    return in_convention(azimuth, clockwise=False), elevation


def _named(azimuth_deg: float, elevation_deg: float) -> Label:
    return Label(f"az{azimuth_deg:+06.1f}_el{elevation_deg:+05.1f}.wav", azimuth_deg, elevation_deg)


def _takes(
    responses: Responses, picks: Sequence[int], files: Sequence[str], options: RenderOptions
) -> Iterator[tuple[int, Iterator[np.ndarray]]]:
    """Each pick with its blocks of sound, which must be used before the next is asked for."""
    field = diffuse_field(responses)

    def take(index: int, dry: Dry | None) -> tuple[int, Iterator[np.ndarray]]:
        # Seeded by direction, so that a test set shares no noise with a training set.
        source_seed, noise_seed = np.random.SeedSequence([options.seed, index]).spawn(2)
        samples = round((options.duration_s or NOISE_DURATION_S) * responses.rate_hz)
        dry = dry or white_noise(samples, source_seed)
        return index, play(dry, responses.ir[index], field, options.snr_db, noise_seed)

    if not files:
        yield from (take(index, None) for index in picks)
    for turn, path in enumerate(files[: len(picks)]):
        with loaded(path, responses.rate_hz, options.duration_s) as dry:
            yield from (take(index, dry) for index in picks[turn :: len(files)])


def _write(path: PathLike, blocks: Iterable[np.ndarray], rate_hz: int) -> None:
    with writing_audio(path, rate_hz) as writer:
        for block in blocks:
            writer.write(block)


def _remove(sheet: Path) -> None:
    try:
        sheet.unlink(missing_ok=True)
    except OSError as error:
        raise BinlocError(
            f"{sheet}: cannot be replaced ({error.strerror}). Choose another folder."
        ) from error
