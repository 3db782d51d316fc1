"""From a model's trials to rows for learning: the scorer's inputs, and the true direction among rivals.

Summing the posterior over every direction would be slow. The true one competes with a few that are drawn
where the fine term leaves doubt, each with its score corrected for how likely it was to be drawn.
"""

from collections.abc import Sequence

import numpy as np
from recordings import Scene
from trials import Group, Material, covered, log_prior, trials

from binloc.core.features import cues
from binloc.core.models import cones
from binloc.core.models.fine import MeanCues
from binloc.core.models.scorer import CLASSES
from binloc.core.models.views import View, Views
from binloc.core.space.directions import angles, unit, wrap_deg

CANDIDATES = 40
# Rivals come from anywhere, from the best direction's cone, by the fine term, and from right beside the best.
ANYWHERE, ON_CONE, BY_FIT, BESIDE = 0.12, 0.5, 0.18, 0.2
CONE_WIDTH, BESIDE_DEG = 0.09, np.array([0.6, 2.5])
# A source that moves less than this from left to right need not be told from a still one.
CLEAR_SWEEP_DEG = 15.0
type Rows = dict[str, np.ndarray]


def rows_of(group: Group, rng: np.random.Generator) -> list[Rows]:
    """Arrays with a row for each scene. A label of -1 is in doubt."""
    shares = group.views.background_share(group.stats.total, group.stats.frames)
    return [
        _rows(group, np.flatnonzero(shares == share), group.views.view(float(share)), rng)
        for share in set(shares)
    ]


def true_doa(view: View, heard: MeanCues, scenes: list[Scene]) -> np.ndarray:
    """(N, 3) of the source whose cues fit best, or NaN where there is none."""
    table, truth = view.fine.table, np.full((len(scenes), 3), np.nan)
    for n, scene in enumerate(scenes):
        if len(scene.doas) == 1:
            truth[n] = scene.doas[0]
        elif len(scene.doas):
            weighted = table.merge(heard.y[n] * heard.kappa[n])
            truth[n] = scene.doas[cues.agreement(table.at(scene.doas), weighted).sum(axis=1).argmax()]
    return truth


def _rows(group: Group, which: np.ndarray, view: View, rng: np.random.Generator) -> Rows:
    scenes, views = [group.scenes[n] for n in which], group.views
    heard, plain, window = view.measure(group.stats[which], group.divided)
    truth = true_doa(view, heard, scenes)
    present = ~np.isnan(truth[:, 0])
    truth[~present] = 1, 0, 0
    inside = covered(views, truth)
    azimuth, elevation, correction = _candidates(views, view, plain, truth, rng)

    table = view.fine.table
    mu = table.at(unit(azimuth, elevation).reshape(-1, 3)).reshape(len(scenes), CANDIDATES, -1)
    kappa = heard.kappa[:, None] * view.fine.bands.T
    parts = np.concatenate([heard.y[:, None] * kappa[:, :, None], heard.tones[:, None]], axis=1)
    fine = mu @ table.merge(parts).reshape(len(scenes), parts.shape[1], -1).mT
    return {
        "inputs": window.inputs,
        "cues": window.cues.astype(np.float16),
        "mirrored": window.mirrored,
        "direction": np.c_[view.inputs.nearest(azimuth, elevation), window.best].astype(np.int32),
        "cone": window.cone,
        "uncovered": cones.uncovered(views.region)[window.mirrored.astype(int), window.cone],
        "fine": fine - fine[:, :1],
        "correction": correction.astype(np.float32),
        "imbalance": np.array([each.imbalance for each in scenes], np.float32)
        * np.where(window.mirrored, -1, 1)[:, None].astype(np.float32),
        "located": present & inside,
        "sweep_deg": np.array([each.sweep_deg for each in scenes], np.float32),
    } | verdicts(views, scenes, np.where(present[:, None], truth, np.nan))


def verdicts(views: Views, scenes: list[Scene], truth: np.ndarray) -> Rows:
    """What the scorer should say of each scene, and its tags."""
    known = np.nan_to_num(truth)
    clearly = views.region.beyond_deg(known) > cones.CLEARLY_BEYOND_DEG
    outside = np.select(
        [np.isnan(truth[:, 0]) | (not views.tells_outside), covered(views, known), clearly], [-1, 0, 1], -1
    )
    sweep_deg = np.array([each.sweep_deg for each in scenes])
    return {
        "holds": np.array([CLASSES.index(each.holds) if each.holds else -1 for each in scenes]),
        "several": np.array([-1 if each.several is None else int(each.several) for each in scenes]),
        "moving": np.select(
            [np.isnan(truth[:, 0]), sweep_deg == 0, sweep_deg > CLEAR_SWEEP_DEG], [-1, 0, 1], -1
        ),
        "outside": outside,
        "tags": np.array([",".join(sorted(each.tags)) for each in scenes], object),
    }


def _candidates(
    views: Views, view: View, plain: np.ndarray, truth: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Azimuths and elevations (N, CANDIDATES), the true one first, and log(prior / density of drawing)."""
    lattice, count = view.fine.table.lattice, len(plain)
    fit, nodes = plain[:, lattice.centres], lattice.nodes[lattice.centres]
    best, area = fit.argmax(axis=1), np.hypot(nodes[:, 0], nodes[:, 1])
    peak = fit.max(axis=1, keepdims=True)
    cone = area * np.exp(-0.5 * ((nodes[:, 1] - nodes[best, 1:2]) / CONE_WIDTH) ** 2)
    fitting = area * np.exp(np.maximum(8 * (fit - peak) / (2 - peak), -30))
    by_cell = ANYWHERE * area / area.sum() + ON_CONE * _unit_sum(cone) + BY_FIT * _unit_sum(fitting)

    # Angles are (azimuth, elevation), of which an arc has only the first.
    middles = np.array(lattice.angles_deg(np.arange(len(nodes)))).T
    steps = np.array(
        [np.diff(axis.nodes_deg).max(initial=0) for axis in (lattice.azimuth, lattice.elevation)]
    )
    free = steps > 0
    summit = np.array(
        angles(lattice.points[best, lattice.maxima(plain, np.arange(count), best).argmax(axis=1)])
    ).T
    cells = np.array([rng.choice(len(nodes), CANDIDATES, p=row / row.sum()) for row in by_cell])
    drawn = middles[cells] + steps * rng.uniform(-0.5, 0.5, (count, CANDIDATES, 2))
    beside = summit[:, None] + free * rng.choice(BESIDE_DEG, (count, CANDIDATES, 1)) * rng.normal(
        size=drawn.shape
    )
    drawn = np.where(rng.random((count, CANDIDATES, 1)) < BESIDE, beside, drawn)
    drawn[:, 0] = np.where(free, np.array(angles(truth)).T, middles[0])

    apart = [
        np.abs(wrap_deg(drawn[..., n, None] - axis.points_deg.mean(axis=1)))
        for n, axis in enumerate((lattice.azimuth, lattice.elevation))
    ]
    cell = apart[1].argmin(axis=-1) * lattice.shape[1] + apart[0].argmin(axis=-1)
    within = np.all(
        [each.min(axis=-1) <= step / 2 + 0.5 for each, step in zip(apart, steps, strict=True)], axis=0
    )
    squares = np.sum((wrap_deg(drawn - summit[:, None]) * free) ** 2, axis=-1, keepdims=True)
    near = np.exp(-0.5 * squares / BESIDE_DEG**2) / (np.sqrt(2 * np.pi) * BESIDE_DEG) ** free.sum()
    density = np.take_along_axis(by_cell, cell, axis=1) / steps[free].prod() + BESIDE * near.mean(axis=-1)
    azimuth, elevation = drawn[..., 0], drawn[..., 1].clip(-89.5, 89.5)
    prior = log_prior(views, azimuth, elevation) + np.log(np.cos(np.radians(elevation)))
    within[:, 0] = True
    return azimuth, elevation, np.where(within, prior - np.log(density), -1e4)


def _unit_sum(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=1, keepdims=True)


def model_rows(material: Material, seed: int) -> tuple[Rows, np.ndarray]:
    """The rows of one model's trials, and the scorer's inputs for that model's directions."""
    rng, parts = np.random.default_rng(seed), []
    for group in trials(material, rng):
        parts += rows_of(group, rng)
    rows = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    for key, values in rows.items():
        # One NaN would spread to every weight.
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise FloatingPointError(f"the {key} of seed {seed} are not all finite")
    return rows, group.views.view(0.0).inputs.directions.astype(np.float16)


def joined(each: Sequence[tuple[Rows, np.ndarray]]) -> tuple[Rows, np.ndarray]:
    """The same for many models, with one table of all their directions."""
    rows = {key: np.concatenate([own[key] for own, _ in each]) for key in each[0][0]}
    starts = np.cumsum([0, *(len(directions) for _, directions in each)][:-1], dtype=np.int32)
    rows["direction"] += np.repeat(starts, [len(own["direction"]) for own, _ in each])[:, None]
    return rows, np.concatenate([directions for _, directions in each])
