"""What `locate` makes of a model's trials, beside the truth."""

import numpy as np
from examples import Rows, true_doa, verdicts
from trials import Material, covered, trials

from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.scorer import Scorer
from binloc.core.space.directions import arc_deg, lateral_deg
from binloc.core.space.pose import head_axes

# A rig that is moved to a room is turned a little, by this much about each axis. No cue reveals that.
TURNED_DEG = 1.6
NOTES = "several", "moving", "outside"


def model_answers(material: Material, weights: dict[str, np.ndarray], seed: int) -> Rows:
    """Arrays with a row for each scene. Errors are NaN where there was no source within the model's reach."""
    rng, scorer, parts = np.random.default_rng(seed), Scorer(weights), []
    for views, stats, scenes, divided in trials(material, rng):
        model, shares = AlignedLikelihood(views, scorer), views.background_share(stats.total, stats.frames)
        for share in set(shares):
            view, which = views.view(float(share)), np.flatnonzero(shares == share)
            own = [scenes[n] for n in which]
            heard, _, encoding = model.encode(view, stats[which], divided)
            truth = true_doa(view, heard, own)
            likelihood, detection = model.log_likelihood(stats[which], divided)
            found, labels = model.grid.posteriors(likelihood), verdicts(views, own, truth)
            truth[~covered(views, np.nan_to_num(truth))] = np.nan
            for doa, scene in zip(truth, own, strict=True):
                turn_deg = rng.normal(0, TURNED_DEG, 3) * ("room" in scene.tags)
                doa[:] = doa @ head_axes(*turn_deg * (np.array([1, 0, 0]) if views.region.is_arc else 1))
            parts.append(
                {
                    "hidden": encoding.hidden,
                    "classes": encoding.classes,
                    "several_nats": encoding.several,
                    "moving_nats": encoding.moving,
                    "outside_nats": detection.outside,
                    "error_deg": arc_deg(found.doa, truth),
                    "lateral_error_deg": np.abs(lateral_deg(found.doa) - lateral_deg(truth)),
                    "own_radius_deg": found.own_radius_deg,
                }
                | labels
            )
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def table(rows: Rows) -> str:
    """The errors and the radius for each kind of scene, in Markdown."""
    tags = [set(each.split(",")) for each in rows["tags"]]
    answered = rows["answered"]
    lines = [
        "| Scenes | Count | Heard | Mean error | Median | Left-right | Radius held |",
        "|---" + "|--:" * 6 + "|",
    ]
    for tag in sorted(set().union(*tags)):
        tagged = np.array([tag in each for each in tags])
        if (chosen := tagged & answered).any():
            error, radius, lateral = (
                rows[key][chosen] for key in ("error_deg", "radius_deg", "lateral_error_deg")
            )
            heard = chosen.sum() / np.count_nonzero(tagged & ~np.isnan(rows["error_deg"]))
            lines.append(
                f"| {tag} | {chosen.sum()} | {heard:.0%} | {error.mean():.1f} | {np.median(error):.1f} | "
                f"{lateral.mean():.1f} | {np.mean(error <= radius):.0%} |"
            )
    return "\n".join([*lines, "", *(f"Noted {name}: {rows[f'{name}_noted'].mean():.0%}" for name in NOTES)])
