"""Time binloc.gllim against Inria's xllim, and check that the two give the same posteriors.

Times are CPU seconds. Both libraries get the same data and start from the same parameters, with a full Gamma
and a diagonal Sigma for each component. xllim works in float64, so binloc is timed in both types.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from binloc.gllim import Gllim, Mixture, Observations, e_step, kmeans, m_step

COORDINATES = 2

# Runs of binloc to take the quickest of. xllim takes seconds, so one run of it is steady enough.
REPEATS = 3

# The iterations in one timed fit, over which each library's set-up is spread.
ITERATIONS = 3

# xllim inverts the model once for each call, so a batch is its best case, but each vector costs seconds.
VECTORS = 3


def measure(python: str, count: int, cues: int, components: int) -> dict[str, float]:
    """Seconds for an EM iteration and for inverting one vector, and the difference in posteriors."""
    x, y = _surface(count + VECTORS, cues)
    x, y, probes = x[:count], y[:count], y[count:]
    model = m_step(x, Observations(y), kmeans(x, components), noise="component")

    peer = _ask_xllim(python, model, x, y, probes)
    figures = {
        "xllim_iteration_s": float(peer["training_s"]) / ITERATIONS,
        "xllim_inversion_s": float(peer["inversion_s"]) / VECTORS,
    }
    theirs = peer["weights"], peer["means"], peer["covariances"]
    for dtype in ("float64", "float32"):
        seconds, _ = _timed(partial(_iterate, model, x, y.astype(dtype)), REPEATS)
        figures[f"{dtype}_iteration_s"] = seconds / ITERATIONS
        seconds, ours = _timed(partial(_invert_afresh, model, probes.astype(dtype)), REPEATS)
        figures[f"{dtype}_inversion_s"] = seconds / VECTORS
        parts = zip((np.exp(ours.log_weights), ours.means, ours.covariances), theirs, strict=True)
        gaps = (np.abs(mine - other).max() / np.abs(other).max() for mine, other in parts)
        figures[f"{dtype}_difference"] = float(max(gaps))
    return figures


def _surface(count: int, cues: int) -> tuple[np.ndarray, np.ndarray]:
    """Points, and noisy cues that curve smoothly over them."""
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (count, COORDINATES))
    phases = x @ random.normal(0, 2, (COORDINATES, cues)) + random.uniform(0, 2 * np.pi, cues)
    return x, np.sin(phases) + random.normal(0, 0.5, (count, cues))


def _ask_xllim(
    python: str, model: Gllim, x: np.ndarray, y: np.ndarray, probes: np.ndarray
) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        problem, answer = Path(folder, "problem.npz"), Path(folder, "answer.npz")
        np.savez(
            problem,
            Pi=np.exp(model.log_weights),
            C=model.centres,
            Gamma=model.covariances,
            A=model.slopes,
            B=model.intercepts,
            Sigma=model.noise,
            x=x.T,
            y=y.T,
            probes=probes.T,
        )
        script = Path(__file__).with_name("xllim_run.py")
        subprocess.run([python, script, problem, answer, str(ITERATIONS)], check=True, stdout=subprocess.PIPE)
        return dict(np.load(answer))


def _iterate(model: Gllim, x: np.ndarray, y: np.ndarray) -> None:
    """Drive the steps here, since `fit` could converge before it had done as many as xllim."""
    seen = Observations(y)
    for _ in range(ITERATIONS):
        model = m_step(x, seen, e_step(model, x, seen)[0], noise="component")


def _invert_afresh(model: Gllim, y: np.ndarray) -> Mixture:
    """Invert with a copy of the model, so that building its cached tables is timed too."""
    return replace(model).posterior(y)


def _timed[Result](job: Callable[[], Result], repeats: int) -> tuple[float, Result]:
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        result = job()
        seconds.append(time.process_time() - began)
    return min(seconds), result
