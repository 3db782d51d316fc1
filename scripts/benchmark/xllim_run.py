"""xllim's side of `gllim_peer`: PROBLEM.npz ANSWER.npz ITERATIONS. It runs in xllim's own, older Python."""

import os
import sys
import time

import numpy as np
import xllim

problem_path, answer_path, iterations = sys.argv[1:]
# xllim may free the arrays that it is given, so these are never released.
given = {name: np.array(values, order="F") for name, values in np.load(problem_path).items()}

peer = xllim.GLLiM(*given["A"].shape, "full", "diag")
for name in ("Pi", "C", "Gamma", "A", "B", "Sigma"):
    getattr(peer, f"setParam{name}")(given[name])

began = time.process_time()
posterior = peer.inverseDensities(given["probes"]).fullGMM
answer = {
    "inversion_s": time.process_time() - began,
    "weights": posterior.weights.copy(),
    "means": posterior.means.transpose(1, 2, 0).copy(),
    "covariances": posterior.covs.T.copy(),
}

began = time.process_time()
# A required gain of minus infinity stops it from converging early.
peer.train(given["x"], given["y"], int(iterations), -np.inf, 1e-12, 0)
np.savez(answer_path, training_s=time.process_time() - began, **answer)
os._exit(0)  # An orderly exit would release `given`.
