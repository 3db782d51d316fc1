"""What users are told about a model and its labels, in terms of the options that they gave."""

from collections.abc import Iterable

from binloc.core.models.model import Model
from binloc.core.training.pipeline import Training
from binloc.io.audio import USUAL_CHANNELS, Channels, channel_option
from binloc.io.recording import first_extraction

# From this share of front-back confusions in cross-validation, the rig is said not to tell the two apart.
CONFUSED_PERCENT = 20
# Takes nearer than this to the ears' axis, in sines, are neither ahead nor behind.
_BESIDE = 0.2
# A hole is mentioned if it is this wide, and this many times the usual spacing.
HOLE_DEG, HOLE_SPACINGS = 40.0, 4.0
# Heads are seldom more lopsided than this.
SKEW_DEG = 7.0


def for_recordings(
    paths: Iterable[str], clockwise: bool, given: Channels | None, remembered: Channels | None = None
) -> str:
    """Both causes, and the test that tells them apart. `remembered` are the channels of a model."""
    extracted = first_extraction(paths)
    left, right = given or remembered or (extracted and extracted.channels) or USUAL_CHANNELS
    if extracted is None:
        swap = _swap(given, remembered or USUAL_CHANNELS)
    elif (right, left) == USUAL_CHANNELS and not remembered:
        swap = "extract the features again without --channels"
    else:
        swap = f"extract the features again with {channel_option((right, left))}"
    return (
        f"Either the ears are swapped, or the azimuths grow to the {'left' if clockwise else 'right'}. "
        f"Tap the left microphone: if the tap is in channel {right}, {swap}; "
        f"if it is in channel {left}, {_turn(clockwise)}. The wrong remedy mirrors every answer"
    )


def for_sofa(clockwise: bool, given: Channels | None) -> str:
    """Both causes, the likelier first, since there is no microphone to tap."""
    turning = f"run {'anticlockwise' if clockwise else 'clockwise'}"
    swap = _swap(given, USUAL_CHANNELS)
    if given and given[0] > given[1] and not clockwise:
        return (
            f"Its receivers are probably in order: {swap}. If instead its azimuths {turning}, add --clockwise"
        )
    return (
        f"Its azimuths probably {turning}: {_turn(clockwise)}. If instead its receivers are swapped, {swap}"
    )


def _turn(clockwise: bool) -> str:
    return "leave out --clockwise" if clockwise else "add --clockwise"


def _swap(given: Channels | None, default: Channels) -> str:
    left, right = given or default
    if (right, left) == default:
        return f"leave out {channel_option((left, right))}"
    return (
        f"give {channel_option((right, left))} instead" if given else f"add {channel_option((right, left))}"
    )


def summary(model: Model) -> list[str]:
    """What it covers, and how well it located the directions that were held out."""
    scores, gap_deg = model.validation, model.region.largest_gap_deg(model.directions)
    return [
        f"{model.method} model with {model.components} components, from {len(model.directions)} takes",
        *["started from other people's heads, which predicted the held-out takes better"]
        * model.from_population,
        f"covers {model.region}; largest gap {gap_deg:.0f} degrees",
        f"cross-validated error on {scores.sources} held-out takes: mean {scores.mean_error:.1f} degrees, "
        f"median {scores.median_error:.1f}, left-right {scores.lateral_error:.1f}; "
        f"front-back confusions {scores.front_back:.0f}%",
    ]


def coverage_notes(model: Model, is_head: bool) -> list[str]:
    """What the model will get wrong by its nature."""
    region, notes = model.region, []
    ahead = model.directions[:, 0]
    noted = ", and only some noted as outside" if is_head and model.head else ""
    if ahead.min() > -_BESIDE:
        notes.append("no take is behind the head, so sources behind will be reported in front" + noted)
    elif ahead.max() < _BESIDE:
        notes.append("no take is in front of the head, so sources in front will be reported behind" + noted)
    elif not is_head or model.validation.front_back >= CONFUSED_PERCENT:
        notes.append(
            "this rig may not tell front from back; then the posterior keeps both, and the radius is wide"
        )
    if region.is_arc:
        notes.append(
            f"every take is at elevation {region.elevation_low + 0:g}, so sources above or below will be too"
        )
    return notes


def doubts(trained: Training) -> list[str]:
    """What may be a mistake in the recordings, though a model can be made of them."""
    model, found = trained.model, []
    gap_deg = model.region.largest_gap_deg(model.directions)
    if not model.region.is_arc and gap_deg > max(HOLE_DEG, HOLE_SPACINGS * model.spacing_deg):
        found.append(
            f"the takes leave a hole {gap_deg:.0f} degrees wide. Answers there are guesses, "
            "with a wide radius; record some takes in it"
        )
    if trained.inverted:
        found.append(
            "one channel of the takes seems to be inverted. The model will expect that of every recording"
        )
    if abs(trained.skew_deg) > SKEW_DEG:
        side = "left" if trained.skew_deg > 0 else "right"
        found.append(
            f"what is labelled straight ahead has the delay of {abs(trained.skew_deg):.0f} degrees "
            f"to the {side}. Unless the rig is lopsided, the labels are off by that much, "
            "and so will the answers be"
        )
    return found
