"""Make the scorer's weights, the population and the built-in models, from measured heads and dry speech.

Every eighth head and voice is kept out of learning. The calibration and the printed table use only those.
"""

import argparse
import multiprocessing
import os
import pickle
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

# The processes already fill the cores, and the thread count would change the last bits.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import soxr
from answers import model_answers, table
from builtin import crowd, scored
from examples import joined, model_rows
from heads import RATE_HZ, Person, Subject
from trials import Material

from binloc.batch.inputs import find_inputs
from binloc.core.models.cones import CONES
from binloc.core.models.model import Model
from binloc.core.models.scorer import Scorer
from binloc.core.models.views import Views
from binloc.core.training.population import Population
from binloc.io.audio import read_any
from binloc.io.model import save_model
from binloc.io.population import save_population
from binloc.io.scorer import save_scorer
from binloc.io.sofa import read_sofa

HELD_OUT_EVERY = 8
# Each subject joins the population with this many made-up heads, and every head with this many directions.
VARIANTS, CROWD_DIRECTIONS = 2, 200
# Of the number of models that are learnt from, these shares more are tried on the heads kept out.
TEMPERING_SHARE, CALIBRATION_SHARE = 0.04, 0.1


def split[T](items: list[T]) -> tuple[list[T], list[T]]:
    """Those to learn from, and those kept out."""
    out = range(HELD_OUT_EVERY // 2, len(items), HELD_OUT_EVERY)
    return [item for n, item in enumerate(items) if n not in out], [items[n] for n in out]


def materials(heads: Path, speech: Path, fewest_heads: int, jobs: int) -> tuple[Material, Material]:
    subjects = split([Subject.of(read_sofa(path)) for path in sorted(heads.rglob("*.sofa"))])
    read = (read_any(found.path) for found in find_inputs([speech], features=False))
    voices = split([soxr.resample(samples[:, 0], rate_hz, RATE_HZ) for samples, rate_hz in read])
    if not subjects[1] or not voices[1]:
        raise SystemExit(
            f"give at least {HELD_OUT_EVERY // 2 + 1} SOFA files and as many recordings of speech"
        )
    taught, half = subjects[0], len(subjects[0]) // 2
    # Runs of subjects stay together, since a database may list one person twice.
    sides = np.arange(len(taught)) // min(HELD_OUT_EVERY, half) % 2
    halves = [[each for each, own in zip(taught, sides, strict=True) if own != side] for side in (0, 1)]
    crowds = [taught, *halves, [Subject.of(read_sofa("kemar"))]]
    (human, whole), *others, (kemar, _) = for_seeds(
        partial(_crowd, crowds, fewest_heads), range(len(crowds)), jobs
    )
    return (
        Material(taught, voices[0], [human, kemar], [others[side][1] for side in sides]),
        Material(subjects[1], voices[1], [human, kemar], [whole] * len(subjects[1])),
    )


def _crowd(crowds: list[list[Subject]], fewest_heads: int, seed: int) -> tuple[Model, Population]:
    subjects, rng = crowds[seed], np.random.default_rng(seed)
    made_up = [
        Person.drawn(subjects, rng).responses() for _ in range(max(fewest_heads, VARIANTS * len(subjects)))
    ]
    heads = [each.head for each in subjects] + made_up
    return crowd([head.select(rng.permutation(len(head.doa))[:CROWD_DIRECTIONS]) for head in heads])


def for_seeds[T](work: Callable[[int], T], seeds: Iterable[int], jobs: int) -> list[T]:
    """In order. Each process is sent the work once, since it holds all the heads."""
    seeds = list(seeds)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        shares = [pool.submit(list, map(work, seeds[n::jobs])) for n in range(jobs)]
        done = [share.result() for share in shares]
    return [done[n % jobs][n // jobs] for n in range(len(seeds))]


def remembered(folder: Path | None, name: str, make: Callable[[], Any]) -> Any:
    path = folder and folder / f"{name}.pickle"
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    made = make()
    if path:
        path.write_bytes(pickle.dumps(made))
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heads", type=Path, help="a folder of SOFA files")
    parser.add_argument("speech", type=Path, help="a folder with a recording of each voice")
    parser.add_argument("output", type=Path, help="the folder for the four files that are made")
    parser.add_argument("--models", type=int, default=1250, help="how many, each tried on 200 scenes or so")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--crowd", type=int, default=40, help="the fewest made-up heads in a built-in model")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--keep", type=Path, help="keep what each stage makes in this folder, or take it from there"
    )
    args, started = parser.parse_args(), time.monotonic()
    args.output.mkdir(parents=True, exist_ok=True)

    def say(done: str) -> None:
        print(f"{(time.monotonic() - started) / 60:4.1f} min: {done}", flush=True)

    taught, kept_out = remembered(
        args.keep, "materials", partial(materials, args.heads, args.speech, args.crowd, args.jobs)
    )
    say("fitted the population")
    tempering, calibration = (
        range(1 << 20, (1 << 20) + 1 + int(share * args.models))
        for share in (TEMPERING_SHARE, CALIBRATION_SHARE)
    )
    (rows, directions), unmet = remembered(
        args.keep,
        "rows",
        lambda: [
            joined(for_seeds(partial(model_rows, own), seeds, args.jobs))
            for own, seeds in ((taught, range(args.models)), (kept_out, tempering))
        ],
    )
    say(f"made {len(rows['inputs'])} scenes")

    import learn  # Late, so that the processes above need not load JAX.

    mean = Views(kept_out.populations[0].mean, taught.built_in[0].region).view(0.0).inputs
    cones = mean.described(CONES.reshape(-1, 3)).reshape(*CONES.shape[:2], -1)
    weights = remembered(args.keep, "weights", partial(learn.learn, rows, directions, cones, args.steps))
    weights = learn.tempered(weights, *unmet)
    say("learnt")
    each = for_seeds(partial(model_answers, kept_out, weights), calibration, args.jobs)
    answers = {key: np.concatenate([own[key] for own in each]) for key in each[0]}
    weights, answers = learn.calibrated(weights, answers)
    save_scorer(Scorer(weights), args.output / "scorer.npy")
    save_population(kept_out.populations[0], args.output / "population.h5")
    for name, model in zip(("human", "kemar"), taught.built_in, strict=True):
        save_model(
            scored(model, Scorer(weights), [each.head for each in kept_out.subjects]),
            args.output / f"{name}.h5",
        )
    say(f"calibrated\n\n{table(answers)}")


if __name__ == "__main__":
    main()
