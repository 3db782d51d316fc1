"""A model, and scenes to try it on: from the head that it was trained on, from one like it, or from any."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from heads import RATE_HZ, Person, Subject, bare_pair, robot
from recordings import (
    CONTENTS,
    Scene,
    add_fan,
    choose,
    convolved,
    scene,
    spectra_of,
)

from binloc.core.answers.grid import OUTSIDE_NATS
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.features.windows import SEGMENT_S
from binloc.core.localize.talkers import Bins, Talkers
from binloc.core.models.head import searched
from binloc.core.models.model import Model
from binloc.core.models.views import Views
from binloc.core.simulation.recorders import log_uniform
from binloc.core.simulation.responses import Responses
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import angles, normalize, unit
from binloc.core.space.region import Region
from binloc.core.space.spacing import farthest_first, within
from binloc.core.training.examples import diffuse_field, examples
from binloc.core.training.fit import HeadFitter
from binloc.core.training.population import Population
from binloc.core.training.takes import from_segments, response_stats
from binloc.core.training.validation import aligned_choices

MODELS = {"built-in": 0.29, "dense": 0.35, "sparse": 0.15, "arc": 0.17, "patch": 0.04}
# How often a model of each rig starts from the population, as cross-validation would have it.
FROM_POPULATION = {"person": 0.8, "robot": 0.1, "pair": 0.0}
RIGS = {"person": 0.84, "robot": 0.08, "pair": 0.08}
# Whose head a trained model is used on. Mixing them is what makes the radius honest on the wrong one.
WEARERS = {"own": 0.68, "sibling": 0.13, "stranger": 0.19}
SETTINGS = (
    Settings(),
    Settings(16000, 1024, 512),
    Settings(16000, 256, 128),
    Settings(16000, 512, 128),
    Settings(8000, 256, 128),
)
SETTINGS_SHARES = 0.88, 0.03, 0.03, 0.03, 0.03
# What is done with a group of scenes: each is one window; talkers are told apart; the background is known;
# or they are takes, as cross-validation locates them.
USES = {"windows": 0.72, "divided": 0.055, "background": 0.205, "takes": 0.02}
GROUPS, GROUP_SCENES = 14, 16
# The share of sources that are behind or above a model which does not reach there.
UNCOVERED_SHARE = 0.3
# Some fans stand anywhere. The rest stand where sources do, and this share of those is about this near them.
FAN_ANYWHERE_SHARE, NEAR_FAN_SHARE, NEAR_FAN_DEG = 0.25, 0.35, 15.0


@dataclass(frozen=True)
class Material:
    """What scenes are made from."""

    subjects: list[Subject]
    voices: list[np.ndarray]
    built_in: list[Model]
    # For each subject, one that was not learnt from them: it would fit better than it fits a stranger.
    populations: list[Population]


class Group(NamedTuple):
    """Windows that one model hears through one head."""

    views: Views
    stats: CueStats
    scenes: list[Scene]
    divided: bool


def trials(material: Material, rng: np.random.Generator) -> Iterator[Group]:
    """The groups of one model."""
    kind, rig = choose(MODELS, rng), choose(RIGS, rng)
    person = Person.drawn(material.subjects, rng)
    if kind == "built-in":
        model = material.built_in[rng.random() < 0.1]
        assert model.head is not None
        views, own, rig = Views(model.head, model.region), None, "person"
    else:
        person = replace(person, pose_deg=(0, 0, 0)) if kind == "arc" else person
        own = Listener(
            {"person": person.responses, "robot": lambda: robot(rng), "pair": lambda: bare_pair(rng)}[rig](),
            loop_s=8,
        )
        population = material.populations[material.subjects.index(person.subjects[0])]
        views, unseen = _trained(own, kind, population if rng.random() < FROM_POPULATION[rig] else None, rng)
    for _ in range(GROUPS):
        wearer = "stranger" if own is None else choose(WEARERS, rng) if rig == "person" else "own"
        if own is not None and wearer == "own":
            # A source is seldom just where a take was, but on a densely measured head it is as good as there.
            listener, odds = (
                own,
                _odds(own.head, views) * np.where(unseen, 1, 0.4 if kind == "dense" else 0.03),
            )
        else:
            other = Person.drawn(material.subjects, rng) if wearer == "stranger" else person.sibling(rng)
            if wearer == "stranger" and own is not None and rng.random() < 0.7:
                other = person.colleague(material.subjects, rng)
            other = replace(other, pose_deg=(other.pose_deg[0], 0, 0)) if kind == "arc" else other
            listener = Listener(other.responses(), int(rng.integers(1 << 30)))
            odds = _odds(listener.head, views)
        if group := _group(views, listener, odds / odds.sum(), material.voices, rng):
            for each in group.scenes:
                each.tags |= {kind, rig, wearer}
            yield group


def _trained(
    listener: Listener, kind: str, population: Population | None, rng: np.random.Generator
) -> tuple[Views, np.ndarray]:
    """A head fitted to some directions, from responses or from takes in a room; and the other directions."""
    head, settings = listener.head, SETTINGS[rng.choice(len(SETTINGS), p=SETTINGS_SHARES)]
    picks = _layout(head.doa, kind, rng)
    if len(picks) < 120 and rng.random() < 0.6:
        room = Room.drawn(rng, log_uniform(rng, 0.2, 0.8))
        stats = CueStats.stack([_take(listener, room, doa, settings, rng) for doa in head.doa[picks]])
    else:
        stats = response_stats(head.select(picks), settings)
    doa = head.doa[picks]
    diffuse = diffuse_field(stats, doa)
    fitter = HeadFitter(
        examples(stats, doa, diffuse, settings), diffuse, settings, Region.spanning(doa), population
    )
    choices = aligned_choices(fitter)
    fitted = fitter.fit(choices[min(int(rng.integers(1, 4)), len(choices) - 1)])
    return Views(fitted, fitter.region), ~np.isin(np.arange(len(head.doa)), picks) | (
        len(picks) > 0.8 * len(head.doa)
    )


def _layout(doa: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    """The indices of the directions that someone might record."""
    if kind == "arc":
        reach = rng.choice([90, 180, rng.uniform(40, 90)], p=[0.65, 0.2, 0.15])
        among, count = within(doa, (-reach, reach), (0, 0)), rng.choice([int(rng.integers(5, 12)), 99])
    elif kind == "patch":
        middle, reach = rng.choice([0, rng.uniform(-180, 180)], p=[0.8, 0.2]), rng.uniform(35, 95)
        among = within(doa, (middle - reach, middle + reach), (rng.uniform(-40, -10), rng.uniform(20, 60)))
        count = round(log_uniform(rng, 12, 150))
    else:
        among = within(doa, None, (rng.choice([-90, -45, -30]), 90))
        count = round(log_uniform(rng, 6, 100) if kind == "sparse" else rng.uniform(150, 520))
    among = rng.permutation(np.flatnonzero(among))
    if kind == "sparse" and rng.random() < 0.4:
        # A ring and a few more, which leaves holes.
        ring = among[np.abs(doa[among, 2]) < 0.1]
        return np.union1d(
            ring[farthest_first(doa[ring], int(rng.integers(8, 25)))[0]], among[: rng.integers(1, 6)]
        )
    return among[farthest_first(doa[among], count)[0]]


def _take(
    listener: Listener, room: Room | None, doa: np.ndarray, settings: Settings, rng: np.random.Generator
) -> CueStats:
    noise = rng.standard_normal(RATE_HZ * 3 // 4, np.float32)
    ears = convolved(noise, listener.brir(room, doa, 1.2), 0) + np.float32(0.01) * listener.noise(
        len(noise), rng
    )
    take = from_segments([spectra_of(ears, settings)], settings)
    assert take is not None
    return take.stats


def covered(views: Views, doa: np.ndarray) -> np.ndarray:
    """Whether directions lie within the lattice."""
    region, (azimuth, elevation) = searched(views.region), angles(doa)
    return np.maximum(region.azimuth_beyond(azimuth), region.elevation_beyond(elevation)) < 0.5


def log_prior(views: Views, azimuth_deg: np.ndarray, elevation_deg: np.ndarray) -> np.ndarray:
    """Nearly the model's own, for each unit of solid angle."""
    beyond = np.maximum(
        views.region.azimuth_beyond(azimuth_deg), views.region.elevation_beyond(elevation_deg)
    )
    doa = unit(azimuth_deg, elevation_deg)
    # The median plane is small, and is where sources often are and where the cues are most like a fault's.
    median = np.log1p(1.5 * np.exp(-0.5 * (doa[..., 1] / 0.05) ** 2))
    return (
        views.head.log_prior(doa.reshape(-1, 3)).reshape(beyond.shape)
        + median
        - OUTSIDE_NATS / 2 * (beyond > 2)
    )


def _odds(head: Responses, views: Views) -> np.ndarray:
    """For each measured direction, so that sources follow the prior however the head was sampled."""
    doa, inside = head.doa, covered(views, head.doa)
    odds = np.exp(log_prior(views, *angles(doa)))
    odds /= np.exp(60 * (doa @ doa.T - 1)).sum(axis=1)
    # On the median plane of a symmetric head a source is nearly mono, and must be told from it.
    odds[np.abs(head.ir[:, 0] - head.ir[:, 1]).max(axis=1) < 0.01 * np.abs(head.ir).max()] *= 3
    uncovered = odds * (~inside & (doa[:, 2] > -0.6) & views.tells_outside)
    return odds * inside / odds[inside].sum() + uncovered * UNCOVERED_SHARE / (uncovered.sum() + 1e-9)


def _beside_fan(doa: np.ndarray, odds: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A fan's direction, and the odds of sources. Those near it are hard to hear, so more are drawn."""
    if rng.random() < FAN_ANYWHERE_SHARE:
        return normalize(rng.normal(size=3)), odds
    fan_doa = doa[rng.choice(len(doa), p=odds)]
    near = odds * np.exp((doa @ fan_doa - 1) / np.radians(NEAR_FAN_DEG) ** 2)
    return fan_doa, (1 - NEAR_FAN_SHARE) * odds + NEAR_FAN_SHARE * near / near.sum()


def _group(
    views: Views, listener: Listener, odds: np.ndarray, voices: list[np.ndarray], rng: np.random.Generator
) -> Group | None:
    use, settings = choose(USES, rng), views.head.settings
    if use == "takes":
        picks = rng.choice(len(odds), GROUP_SCENES, p=odds)
        doas, room = listener.head.doa[picks], Room.drawn(rng) if rng.random() < 0.5 else None
        scenes = [Scene(np.empty(0), 0, doa[None], None, tags={use}) for doa in doas]
        if rng.random() < 0.5:
            return Group(views, response_stats(listener.head.select(picks), settings), scenes, False)
        return Group(
            views, CueStats.stack([_take(listener, room, doa, settings, rng) for doa in doas]), scenes, False
        )

    contents = [
        "several" if use == "divided" else choose(CONTENTS, rng)
        for _ in range(GROUP_SCENES // (1 + (use == "divided")))
    ]
    if use == "background":
        fan_doa, odds = _beside_fan(listener.head.doa, odds, rng)
    scenes = [scene(listener, odds, voices, content, rng) for content in contents]
    if use == "background":
        views = replace(views, background=add_fan(scenes, listener, fan_doa, settings, voices, rng))
    heard = []
    for each in scenes:
        spectra, weigh = spectra_of(each.ears, settings), views.weigher()
        first = min(round(each.start / RATE_HZ / settings.hop_s), spectra.shape[1] - 1)
        if first:
            weigh(spectra[:, :first])
        edges = range(first, spectra.shape[1], round(SEGMENT_S / settings.hop_s))
        segments = [(at, spectra[:, at : at + edges.step]) for at in edges]
        weights = [weigh(segment) for _, segment in segments]
        stats, *rest = (
            CueStats.of(segment, own) for (_, segment), own in zip(segments, weights, strict=True)
        )
        stats, each.ears = sum(rest, stats), np.empty(0)
        each.tags.add(use)
        if use != "divided":
            heard.append((stats, each))
        elif len(each.doas):
            bins, *more = (
                Bins.of(segment, own, at) for (at, segment), own in zip(segments, weights, strict=True)
            )
            for later in more:
                bins = bins.joined(later)
            anywhere, stats = (
                np.ones(len(views.view(0.0).fine.table.lattice.centres), bool),
                CueStats.stack([stats])[0],
            )
            search = Talkers(views, anywhere, bins, stats)
            members = search.find(len(each.doas), len(each.doas))
            talkers = search.split(members, stats) if members else []
            heard += [(own, replace(each, holds=None, several=None)) for own in talkers]
    if not heard:
        return None
    return Group(
        views, CueStats.stack([stats for stats, _ in heard]), [each for _, each in heard], use == "divided"
    )
