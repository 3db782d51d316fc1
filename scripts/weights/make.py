"""Make the scorer's weights and the built-in models, from measured heads and dry speech.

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
from typing import Any, TypeVar

# The processes already fill the cores, and the thread count would change the last bits.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import soxr
from answers import model_answers, table
from builtin import crowd_model, scored
from examples import joined, model_rows
from heads import RATE_HZ, Person, Subject
from trials import Material

from binloc.batch.inputs import find_inputs
from binloc.core.models.scorer import Scorer
from binloc.io.audio import read_any
from binloc.io.model import save_model, save_scorer
from binloc.io.sofa import read_sofa

T = TypeVar("T")
HELD_OUT_EVERY = 8
KEMARS = 16
# Of the number of models that are learnt from, these shares more are tried on the heads kept out.
TEMPERING_SHARE, CALIBRATION_SHARE = 0.04, 0.1


def split(items: list[T]) -> tuple[list[T], list[T]]:
    """Those to learn from, and those kept out."""
    out = range(HELD_OUT_EVERY // 2, len(items), HELD_OUT_EVERY)
    return [item for n, item in enumerate(items) if n not in out], [items[n] for n in out]


def materials(heads: Path, speech: Path) -> tuple[Material, Material]:
    subjects = split([Subject.of(read_sofa(path)) for path in sorted(heads.rglob("*.sofa"))])
    read = (read_any(found.path) for found in find_inputs([speech], features=False))
    voices = split([soxr.resample(samples[:, 0], rate_hz, RATE_HZ) for samples, rate_hz in read])
    if not subjects[1] or not voices[1]:
        raise SystemExit(
            f"give at least {HELD_OUT_EVERY // 2 + 1} SOFA files and as many recordings of speech"
        )
    kemar, rng = [Subject.of(read_sofa("kemar"))], np.random.default_rng(0)
    crowds = (
        [each.head for each in subjects[0]],
        [Person.drawn(kemar, rng).responses() for _ in range(KEMARS)],
    )
    built_in = [crowd_model(crowd) for crowd in crowds]
    return Material(subjects[0], voices[0], built_in), Material(subjects[1], voices[1], built_in)


def for_seeds(work: Callable[[int], T], seeds: Iterable[int], jobs: int) -> list[T]:
    """In order. Each process is sent the work once, since it holds all the heads."""
    seeds = list(seeds)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        shares = [pool.submit(list, map(work, seeds[n::jobs])) for n in range(jobs)]
        done = [share.result() for share in shares]
    return [done[n % jobs][n // jobs] for n in range(len(seeds))]


def remembered(path: Path | None, make: Callable[[], Any]) -> Any:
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
    parser.add_argument("output", type=Path, help="the folder for scorer.h5, human.h5 and kemar.h5")
    parser.add_argument("--models", type=int, default=1000, help="how many, each tried on 200 scenes or so")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--rows", type=Path, help="keep the rows for learning in this file, or take them from it"
    )
    args, started = parser.parse_args(), time.monotonic()

    def say(done: str) -> None:
        print(f"{(time.monotonic() - started) / 60:4.1f} min: {done}", flush=True)

    taught, kept_out = materials(args.heads, args.speech)
    tempering, calibration = (
        range(1 << 20, (1 << 20) + 1 + int(share * args.models))
        for share in (TEMPERING_SHARE, CALIBRATION_SHARE)
    )
    (rows, directions), unmet = remembered(
        args.rows,
        lambda: [
            joined(for_seeds(partial(model_rows, own), seeds, args.jobs))
            for own, seeds in ((taught, range(args.models)), (kept_out, tempering))
        ],
    )
    say(f"made {len(rows['inputs'])} scenes")

    import learn  # Late, so that the processes above need not load JAX.

    weights = learn.tempered(learn.learn(rows, directions, args.steps), *unmet)
    say("learnt")
    each = for_seeds(partial(model_answers, kept_out, weights), calibration, args.jobs)
    answers = {key: np.concatenate([own[key] for own in each]) for key in each[0]}
    weights, answers = learn.calibrated(weights, answers)
    save_scorer(Scorer(weights), args.output / "scorer.h5")
    for name, model in zip(("human", "kemar"), taught.built_in, strict=True):
        save_model(
            scored(model, Scorer(weights), [each.head for each in kept_out.subjects]),
            args.output / f"{name}.h5",
        )
    say(f"calibrated\n\n{table(answers)}")


if __name__ == "__main__":
    main()
